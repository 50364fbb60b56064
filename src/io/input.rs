//! A file that is about to be read.

use super::{
    Format,
    error::{Outcome, Result, refuse},
    market, npy, table,
};
use cuda_std::Real;
use ndarray::ArrayD;
use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

/// An open file, of which at most the header has been read.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("a.csv");
/// std::fs::write(&path, "x;y\n1,5;2\n")?;
/// let loaded = ferrowarp::io::Input::open(&path)?.read::<f32>()?;
/// assert_eq!(loaded.array, ndarray::array![[1.5, 2.0]].into_dyn());
/// assert_eq!(loaded.notes, ["skipped line 1, a title or header: `x;y`"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Input {
    path: PathBuf,
    file: File,
    /// `None` for a pipe.
    length: Option<u64>,
    contents: Contents,
}

#[derive(Debug)]
enum Contents {
    Npy(npy::Header),
    Market,
    Table { decimal_comma: bool },
}

/// An array from a file, and how the file was understood.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loaded<T> {
    /// The values, in the file's own order in memory.
    pub array: ArrayD<T>,
    /// The lines and columns that were skipped, in words for the user.
    pub notes: Vec<String>,
    /// Whether the file is text with semicolons or decimal commas.
    pub decimal_comma: bool,
    /// Whether the file is text with commas between its cells.
    pub comma_separated: bool,
    /// The line of the first row, if every row is like `1,5` and nothing says which that is: two
    /// cells, as they were read, or one number with a decimal comma.
    pub may_be_one_column: Option<u64>,
}

impl<T> Loaded<T> {
    fn plain(array: ArrayD<T>) -> Self {
        Self {
            array,
            notes: Vec::new(),
            decimal_comma: false,
            comma_separated: false,
            may_be_one_column: None,
        }
    }
}

impl Input {
    /// Opens a file, in the format that its extension names.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::inspect(path).map_err(|fault| fault.in_file(path))
    }

    fn inspect(path: &Path) -> Outcome<Self> {
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            refuse!("this is a folder, not a file");
        }
        let length = metadata.is_file().then_some(metadata.len());
        let contents = match Format::of(path)? {
            Format::Npy => Contents::Npy(npy::Header::read(&mut file, length)?),
            Format::Market => Contents::Market,
            Format::Table(separator) => Contents::Table { decimal_comma: separator == b'\t' },
        };
        Ok(Self { path: path.into(), file, length, contents })
    }

    /// The file's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file's size in bytes, unless it is a pipe.
    pub fn bytes(&self) -> Option<u64> {
        self.length
    }

    /// The array's shape, where a header tells it before the reading: in a `.npy` file.
    pub fn shape(&self) -> Option<&[usize]> {
        if let Contents::Npy(header) = &self.contents { Some(&header.shape) } else { None }
    }

    /// Whether this is a `.npy` file of 32-bit or 16-bit floats.
    pub fn is_f32(&self) -> bool {
        matches!(&self.contents, Contents::Npy(header) if header.is_f32())
    }

    /// Whether this is delimited text, in which a vector and a single column look the same.
    pub fn is_table(&self) -> bool {
        matches!(self.contents, Contents::Table { .. })
    }

    /// Reads a line such as `1,5` as one number and not as two. A single column has no separator
    /// to tell by, so pass on the [`Loaded::decimal_comma`] of a file from the same source.
    pub fn expect_decimal_comma(&mut self) {
        if let Contents::Table { decimal_comma } = &mut self.contents {
            *decimal_comma = true;
        }
    }

    /// Reads the array. A value that overflows `T`, or underflows to zero, is an error.
    pub fn read<T: Real>(self) -> Result<Loaded<T>> {
        self.read_with_progress(&mut |_| {})
    }

    /// Reads the array, and calls `advance` with the size of each piece of the file.
    pub fn read_with_progress<T: Real>(self, advance: &mut dyn FnMut(u64)) -> Result<Loaded<T>> {
        let source = Watched { file: self.file, advance };
        match self.contents {
            Contents::Npy(header) => header.read_array(source).map(Loaded::plain),
            Contents::Market => {
                market::read(source, self.length).map(|matrix| Loaded::plain(matrix.into_dyn()))
            }
            Contents::Table { decimal_comma } => table::read(source, decimal_comma),
        }
        .map_err(|fault| fault.in_file(&self.path))
    }
}

struct Watched<'a> {
    file: File,
    advance: &'a mut dyn FnMut(u64),
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer).inspect(|&bytes| (self.advance)(bytes as u64))
    }
}
