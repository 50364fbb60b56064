//! Files that appear whole or not at all.

use super::{
    Format,
    error::{Error, Fault, Outcome, Result, refuse},
};
use atomic_write_file::AtomicWriteFile;
use cuda_std::Real;
use ndarray::{ArrayRef, ArrayViewD, Dimension};
use ndarray_npy::{WritableElement, WriteNpyExt};
use std::{
    fs::{self, File},
    io::{self, BufWriter, ErrorKind, Write},
    path::{Path, PathBuf},
};
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

const BUFFER: usize = 256 << 10;

/// A path that is known to be writable. Make one before long work, and write to it after.
///
/// ```
/// use ferrowarp::io::Output;
/// use ndarray::array;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("both.npz");
/// let mut npz = Output::new(&path)?.npz()?;
/// npz.add("a", &array![[1.0, 2.0], [3.0, 4.0]])?;
/// npz.add("order", &array![1_i64, 0])?;
/// assert!(!path.exists());
/// npz.commit()?;
/// assert!(path.exists());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Output {
    path: PathBuf,
    /// Where `path` leads, if it is a link.
    target: PathBuf,
}

impl Output {
    /// Checks that a file can be written at `path`, and changes nothing there.
    pub fn new(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let target = writable_target(path).map_err(|fault| fault.in_file(path))?;
        Ok(Self { path: path.into(), target })
    }

    /// As [`Output::new`], and checks that the extension names a format for one array.
    pub fn for_array(path: impl AsRef<Path>) -> Result<Self> {
        let output = Self::new(path)?;
        output.format(&[1])?;
        Ok(output)
    }

    /// The file's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Checks that the format can hold an array of `shape`.
    pub fn check_shape(&self, shape: &[usize]) -> Result<()> {
        self.format(shape).map(drop)
    }

    fn format(&self, shape: &[usize]) -> Result<Format> {
        let fitting = |format| match (format, shape) {
            (Format::Npy, _) | (Format::Market, [_] | [_, _]) => Ok(format),
            (Format::Table(_), [_] | [_, _]) if !shape.contains(&0) => Ok(format),
            _ => refuse!("this format cannot hold an array of shape {shape:?}: write a .npy file"),
        };
        Format::of(&self.path).and_then(fitting).map_err(|fault| fault.in_file(&self.path))
    }

    /// Writes an array in the format that the extension names.
    pub fn write<T: Real + WritableElement, D: Dimension>(
        &self,
        array: &ArrayRef<T, D>,
    ) -> Result<()> {
        let (format, array) = (self.format(array.shape())?, array.view().into_dyn());
        self.draft(|file| match format {
            Format::Npy => array.write_npy(file).map_err(io::Error::other),
            Format::Table(separator) => write_table(file, array, separator),
            Format::Market => {
                let (rows, columns) = (array.shape()[0], array.shape().get(1).unwrap_or(&1));
                writeln!(file, "%%MatrixMarket matrix array real general\n{rows} {columns}")?;
                array.t().iter().try_for_each(|&value| write_number(file, value, b'\n'))
            }
        })?
        .commit()
    }

    /// Starts an archive of arrays for `numpy.load`.
    pub fn npz(&self) -> Result<Npz> {
        let draft = self.draft(|_| Ok(()))?;
        let file = draft.file.try_clone().map_err(failed(&self.path))?;
        Ok(Npz { archive: ZipWriter::new(file), draft })
    }

    /// Writes whatever `fill` does to a file with no name yet.
    pub fn draft(
        &self,
        fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
    ) -> Result<Draft> {
        let written = AtomicWriteFile::open(&self.target).and_then(|file| {
            let mut writer = BufWriter::with_capacity(BUFFER, file.as_file());
            fill(&mut writer)?;
            writer.into_inner()?;
            Ok(Draft { file, path: self.path.clone() })
        });
        written.map_err(failed(&self.path))
    }
}

fn writable_target(path: &Path) -> Outcome<PathBuf> {
    let target = match fs::metadata(path) {
        Ok(existing) if existing.is_dir() => refuse!("this is a folder: name a file"),
        Ok(existing) if !existing.is_file() => refuse!("this is not an ordinary file"),
        Ok(existing) if existing.permissions().readonly() => refuse!("the file is read-only"),
        Ok(_) => fs::canonicalize(path)?,
        Err(_) if path.is_symlink() => refuse!("this is a link that leads nowhere"),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
        Err(_) => path.into(),
    };
    match AtomicWriteFile::open(&target).and_then(AtomicWriteFile::discard) {
        Err(error) if error.kind() == ErrorKind::NotFound => refuse!("its folder does not exist"),
        probe => Ok(probe.map(|()| target)?),
    }
}

/// A file that is written and not yet in place. Dropped, it leaves nothing behind; nor does a
/// killed process, on the file systems of Linux that have `O_TMPFILE`.
#[derive(Debug)]
#[must_use = "the file appears only on `commit`"]
pub struct Draft {
    file: AtomicWriteFile,
    path: PathBuf,
}

impl Draft {
    /// Puts the file in place, in one step. It keeps the permissions of one that it replaces.
    pub fn commit(self) -> Result<()> {
        self.file.commit().map_err(failed(&self.path))
    }
}

/// A `.npz` archive that is being written, as a [`Draft`].
#[must_use = "the file appears only on `commit`"]
pub struct Npz {
    archive: ZipWriter<File>,
    draft: Draft,
}

impl Npz {
    /// Adds an array, uncompressed.
    pub fn add<T: WritableElement, D: Dimension>(
        &mut self,
        name: &str,
        array: &ArrayRef<T, D>,
    ) -> Result<()> {
        let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        let started = self.archive.start_file(format!("{name}.npy"), stored.large_file(true));
        started.map_err(failed(&self.draft.path))?;
        let writer = BufWriter::with_capacity(BUFFER, &mut self.archive);
        array.write_npy(writer).map_err(io::Error::other).map_err(failed(&self.draft.path))
    }

    /// Ends the archive and puts it in place.
    pub fn commit(self) -> Result<()> {
        self.archive.finish().map_err(failed(&self.draft.path))?;
        self.draft.commit()
    }
}

fn failed<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Error {
    |error| Fault::from(error.into()).in_file(path)
}

/// Writes an array as CSV: a vector as a column, and the matrices of a batch with an empty line
/// between them.
///
/// ```
/// let mut text = Vec::new();
/// ferrowarp::io::write_csv(&mut text, &ndarray::array![[0.1_f32, 2.0], [-3.0, 4e-30]])?;
/// assert_eq!(text, b"0.1,2.0\n-3.0,4e-30\n");
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn write_csv<T: Real, D: Dimension>(
    writer: impl Write,
    array: &ArrayRef<T, D>,
) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(BUFFER, writer);
    write_table(&mut writer, array.view().into_dyn(), b',')?;
    writer.flush()
}

fn write_table<T: Real>(
    writer: &mut impl Write,
    array: ArrayViewD<T>,
    separator: u8,
) -> io::Result<()> {
    match *array.shape() {
        [] | [_] => array.iter().try_for_each(|&value| write_number(writer, value, b'\n')),
        _ if array.is_empty() => Ok(()),
        [_, columns] => array.rows().into_iter().try_for_each(|row| {
            row.iter().zip(1..).try_for_each(|(&value, column)| {
                write_number(writer, value, if column < columns { separator } else { b'\n' })
            })
        }),
        _ => array.outer_iter().enumerate().try_for_each(|(index, matrix)| {
            writer.write_all(if index > 0 { b"\n" } else { b"" })?;
            write_table(writer, matrix, separator)
        }),
    }
}

/// The fewest digits that read back as the same `T`, and then `end`.
fn write_number<T: Real>(writer: &mut impl Write, value: T, end: u8) -> io::Result<()> {
    let (mut digits, value) = (zmij::Buffer::new(), value.to_f64());
    let text = if T::DOUBLE { digits.format(value) } else { digits.format(value as f32) };
    writer.write_all(text.as_bytes())?;
    writer.write_all(&[end])
}
