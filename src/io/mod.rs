//! Arrays in files: NumPy's `.npy`, Matrix Market and delimited text.
//!
//! The extension chooses the format. A reader refuses whatever is ambiguous, with the file, the
//! line and the cause. A writer replaces its file whole or not at all, and loses no digit.
//!
//! ```
//! use ferrowarp::io;
//! use ndarray::array;
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("a.csv");
//! let a = array![[0.1, 2.0], [3.0, 4.0]];
//! io::write(&path, &a)?;
//! assert_eq!(io::read::<f64>(&path)?, a.into_dyn());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod input;
mod lines;
mod market;
mod memory;
mod npy;
mod number;
mod output;
mod table;

pub use error::{Cause, Error, Result};
pub use input::{Input, Loaded};
pub(crate) use memory::has_room;
pub use output::{Draft, Npz, Output, write_csv};

use cuda_std::Real;
use error::{Fault, Outcome};
use ndarray::{ArrayD, ArrayRef, Dimension};
use ndarray_npy::WritableElement;
use std::path::Path;

/// Reads an array. Text always gives two dimensions. [`Input`] also tells which lines were
/// skipped as titles or headers.
pub fn read<T: Real>(path: impl AsRef<Path>) -> Result<ArrayD<T>> {
    Ok(Input::open(path)?.read()?.array)
}

/// Writes an array, atomically. Text holds one or two dimensions, a vector as a column.
pub fn write<T: Real + WritableElement, D: Dimension>(
    path: impl AsRef<Path>,
    array: &ArrayRef<T, D>,
) -> Result<()> {
    Output::for_array(path)?.write(array)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Npy,
    Market,
    /// Delimited text, and the separator that it is written with.
    Table(u8),
}

impl Format {
    fn of(path: &Path) -> Outcome<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let advice = match extension.to_str().unwrap_or_default() {
            "npy" => return Ok(Self::Npy),
            "mtx" => return Ok(Self::Market),
            "csv" => return Ok(Self::Table(b',')),
            "tsv" => return Ok(Self::Table(b'\t')),
            "txt" => return Ok(Self::Table(b' ')),
            "gz" | "bz2" | "xz" | "zst" | "zip" | "npz" => "an archive is not one array",
            "xlsx" | "xls" | "ods" | "mat" => "workbooks and MAT-files are not supported",
            _ => "the extension chooses the format",
        };
        Err(Fault::new(format!("{advice}: use a .npy, .mtx, .csv, .tsv or .txt file")))
    }
}
