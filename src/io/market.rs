//! Reads Matrix Market: a banner, a size line, and one entry a line.

use super::{
    error::{Fault, Outcome, excerpt, refuse},
    lines, memory, number,
};
use cuda_std::Real;
use ndarray::{Array2, ShapeBuilder};
use std::{cmp::Ordering, io::Read};

/// Reads a file of `length` bytes into a matrix in column-major order.
pub fn read<T: Real>(source: impl Read, length: Option<u64>) -> Outcome<Array2<T>> {
    let mut banner = None;
    let mut body: Option<Body<T>> = None;
    let last = lines::for_each(source, |_, line| {
        let line = line.trim_ascii();
        match (banner, &mut body) {
            _ if line.is_empty() => {}
            (None, _) => banner = Some(Banner::parse(line)?),
            _ if line.starts_with('%') => {}
            (Some(banner), None) => body = Some(Body::new(banner, line, length)?),
            (_, Some(body)) => body.push(line)?,
        }
        Ok(())
    })?;
    match body {
        None if banner.is_none() => refuse!("the file is empty"),
        None => refuse!(at last, "the file ends before its size line"),
        Some(Body { read, promised, .. }) if read < promised => {
            refuse!(at last, "the file ends after {read} of its {promised} entries")
        }
        Some(body) => Ok(body.matrix),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Storage {
    /// Every value, down the columns.
    Array,
    /// A row, a column and a value.
    Coordinate,
    /// A row and a column; the value is one.
    Pattern,
}

#[derive(Clone, Copy, PartialEq)]
enum Symmetry {
    General,
    Symmetric,
    Skew,
}

#[derive(Clone, Copy)]
struct Banner {
    storage: Storage,
    symmetry: Symmetry,
}

impl Banner {
    fn parse(line: &str) -> Outcome<Self> {
        let lower = line.trim_start_matches('%').to_ascii_lowercase();
        let Some(["matrixmarket", "matrix", storage, field, symmetry]) = words(&lower) else {
            refuse!(
                "expected a banner such as `%%MatrixMarket matrix array real general`, not {}",
                excerpt(line)
            );
        };
        let storage = match (storage, field) {
            (_, "complex") => refuse!("complex values are not supported"),
            ("coordinate", "pattern") => Storage::Pattern,
            ("coordinate", "real" | "double" | "integer" | "unsigned-integer") => {
                Storage::Coordinate
            }
            ("array", "real" | "double" | "integer" | "unsigned-integer") => Storage::Array,
            _ => refuse!(
                "expected `array` or `coordinate` with `real` or `integer`, or `coordinate \
                 pattern`, not {}",
                excerpt(&format!("{storage} {field}"))
            ),
        };
        let symmetry = match symmetry {
            "general" => Symmetry::General,
            "symmetric" | "hermitian" => Symmetry::Symmetric,
            "skew-symmetric" => Symmetry::Skew,
            _ => refuse!(
                "expected `general`, `symmetric` or `skew-symmetric`, not {}",
                excerpt(symmetry)
            ),
        };
        Ok(Self { storage, symmetry })
    }

    /// The row at which an array's values for `column` begin.
    fn first_row(self, column: usize) -> usize {
        match self.symmetry {
            Symmetry::General => 0,
            Symmetry::Symmetric => column,
            Symmetry::Skew => column + 1,
        }
    }
}

/// The entries so far.
struct Body<T> {
    banner: Banner,
    matrix: Array2<T>,
    promised: u128,
    read: u128,
    /// Where an array's next value goes.
    next: (usize, usize),
    /// The side of the diagonal that a symmetric file uses, as row against column.
    triangle: Option<Ordering>,
}

impl<T: Real> Body<T> {
    fn new(banner: Banner, line: &str, length: Option<u64>) -> Outcome<Self> {
        let sizes: Option<Vec<usize>> =
            line.split_ascii_whitespace().take(4).map(|word| word.parse().ok()).collect();
        let (rows, columns, promised) = match (banner.storage, sizes.as_deref()) {
            (Storage::Array, Some(&[rows, columns])) => {
                let all = memory::product(&[rows, columns]);
                let stored = match banner.symmetry {
                    Symmetry::General => all,
                    Symmetry::Symmetric => (all + rows as u128) / 2,
                    Symmetry::Skew => all.saturating_sub(rows as u128) / 2,
                };
                (rows, columns, stored)
            }
            (Storage::Array, _) => refuse!("expected `ROWS COLUMNS`, not {}", excerpt(line)),
            (_, Some(&[rows, columns, entries])) => (rows, columns, entries as u128),
            _ => refuse!("expected `ROWS COLUMNS ENTRIES`, not {}", excerpt(line)),
        };
        if banner.symmetry != Symmetry::General && rows != columns {
            refuse!("a matrix with a symmetry is square, and this one is {rows} x {columns}");
        }
        // No entry is shorter than a digit and a line end.
        if let Some(length) = length.filter(|&length| promised > u128::from(length) / 2) {
            refuse!("the file is cut short: its {length} bytes cannot hold {promised} entries");
        }
        let matrix = Array2::from_shape_vec((rows, columns).f(), memory::zeros(&[rows, columns])?)
            .expect("the values were made for this shape");
        let next = (banner.first_row(0), 0);
        Ok(Self { banner, matrix, promised, read: 0, next, triangle: None })
    }

    fn push(&mut self, line: &str) -> Outcome<()> {
        if self.read == self.promised {
            let stored = match (self.banner.storage, self.banner.symmetry) {
                (Storage::Array, Symmetry::Symmetric) => ", the lower triangle",
                (Storage::Array, Symmetry::Skew) => ", those below the diagonal",
                _ => "",
            };
            refuse!("one entry too many: the size line calls for {}{stored}", self.promised);
        }
        self.read += 1;
        let unlike = |form| Fault::new(format!("expected {form}, not {}", excerpt(line)));
        let ((row, column), value) = match self.banner.storage {
            Storage::Array => {
                let value = number::parse(line, false).map_err(|fault| match words(line) {
                    Some([_]) => fault,
                    None => unlike("one value a line, going down each column"),
                })?;
                (self.advance(), value)
            }
            Storage::Coordinate => {
                let [row, column, value] =
                    words(line).ok_or_else(|| unlike("`ROW COLUMN VALUE`"))?;
                self.sum(row, column, number::parse(value, false)?)?
            }
            Storage::Pattern => {
                let [row, column] = words(line).ok_or_else(|| unlike("`ROW COLUMN`"))?;
                self.sum(row, column, T::ONE)?
            }
        };
        match self.banner.symmetry {
            Symmetry::General => {}
            Symmetry::Symmetric => self.matrix[(column, row)] = value,
            Symmetry::Skew if row == column && value != T::ZERO => {
                refuse!("a skew-symmetric matrix has only zeros on its diagonal")
            }
            Symmetry::Skew => self.matrix[(column, row)] = -value,
        }
        self.matrix[(row, column)] = value;
        Ok(())
    }

    /// The place of an array's next value.
    fn advance(&mut self) -> (usize, usize) {
        let (row, column) = self.next;
        self.next = match row + 1 < self.matrix.nrows() {
            true => (row + 1, column),
            false => (self.banner.first_row(column + 1), column + 1),
        };
        (row, column)
    }

    /// The place of an entry, and its value together with earlier entries for that place.
    fn sum(&mut self, row: &str, column: &str, value: T) -> Outcome<((usize, usize), T)> {
        let index = |name: &str, text: &str, extent: usize| match text.parse::<usize>() {
            Ok(index) if (1..=extent).contains(&index) => Ok(index - 1),
            _ => refuse!("{name}s are numbered 1 to {extent}, not {}", excerpt(text)),
        };
        let (rows, columns) = self.matrix.dim();
        let (row, column) = (index("row", row, rows)?, index("column", column, columns)?);
        let side = row.cmp(&column);
        if self.banner.symmetry != Symmetry::General
            && side.is_ne()
            && *self.triangle.get_or_insert(side) != side
        {
            refuse!(
                "entries lie on both sides of the diagonal: list one triangle, or write `general` \
                 in the banner"
            );
        }
        let earlier = self.matrix[(row, column)];
        let finite = |value: T| value.to_f64().is_finite();
        if !finite(earlier + value) && finite(earlier) && finite(value) {
            return Err(number::out_of_range::<T>("the sum of the repeated entries"));
        }
        Ok(((row, column), earlier + value))
    }
}

/// The words of a line that has exactly `N`.
#[inline]
fn words<const N: usize>(line: &str) -> Option<[&str; N]> {
    let mut words = line.split_ascii_whitespace();
    let mut found = [""; N];
    for word in &mut found {
        *word = words.next()?;
    }
    words.next().is_none().then_some(found)
}
