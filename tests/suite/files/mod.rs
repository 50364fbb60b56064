//! Reading and writing files.

mod binary;
mod mangled;
mod market;
mod output;
mod text;

use crate::harness::Test;
use cuda_std::Real;
use ferrowarp::io::{self, Input, Loaded};
use std::fs;

pub fn tests() -> Vec<Test> {
    let groups = [binary::tests, mangled::tests, market::tests, output::tests, text::tests];
    groups.into_iter().flat_map(|tests| tests()).collect()
}

/// Reads `contents` from a file called `name`.
fn load<T: Real>(name: &str, contents: impl AsRef<[u8]>) -> io::Result<Loaded<T>> {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let path = folder.path().join(name);
    fs::write(&path, contents).expect("a temporary file");
    Input::open(path)?.read()
}

/// Asserts that the file is refused by name, on `line`, with `cause` in the message.
#[track_caller]
fn assert_refused<T: Real>(name: &str, contents: impl AsRef<[u8]>, line: Option<u64>, cause: &str) {
    let shown = contents.as_ref().escape_ascii().to_string();
    let error = load::<T>(name, contents).expect_err(&shown);
    let message = error.to_string();
    assert!(message.contains(name) && message.contains(cause), "{shown}: {message}");
    assert_eq!(error.line, line, "{shown}: {message}");
}

/// A `.npy` file with any header.
pub fn npy(descriptor: &str, fortran_order: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran_order { "True" } else { "False" };
    let header = format!("{{'descr': {descriptor}, 'fortran_order': {order}, 'shape': {shape}}}\n");
    let length = (header.len() as u16).to_le_bytes();
    [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), data].concat()
}
