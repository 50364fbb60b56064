//! What can go wrong in a build.

use std::{
    io,
    path::{Path, PathBuf},
};

/// A failed build.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or program could not be used.
    #[error("{path}: {1}", path = .0.display())]
    Io(PathBuf, #[source] io::Error),
    /// `OUT_DIR` is not set.
    #[error("OUT_DIR is not set: call the builder from a build script, or give it a `work_dir`")]
    NoBuildScript,
    /// The source of `core` is missing and could not be fetched.
    #[error(
        "kernels need the source of Rust {0}'s standard library: run `rustup component add \
         rust-src`, or install conda-forge's rust-src={0} beside the compiler"
    )]
    NoRustSource(String),
    /// The compiler has no LLVM library that the link step can use.
    #[error("this Rust compiler cannot build kernels ({0}): use Rust 1.95 from rustup")]
    Compiler(String),
    /// The kernel crate does not compile; cargo has printed why.
    #[error("{} does not compile for the GPU: see the errors above", .0.display())]
    Compile(PathBuf),
    /// An argument for cargo that does not choose features.
    #[error("`build_args` takes only --features and --no-default-features, not `{0}`")]
    Argument(String),
    /// LLVM refused the code.
    #[error("cannot turn the kernels into PTX: {0}")]
    Link(String),
}

pub(crate) trait Context<T> {
    /// Names the file that an I/O error is about.
    fn at(self, path: impl AsRef<Path>) -> Result<T, Error>;
}

impl<T> Context<T> for io::Result<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, Error> {
        self.map_err(|error| Error::Io(path.as_ref().into(), error))
    }
}
