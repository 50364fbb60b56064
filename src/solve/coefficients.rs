//! The matrix of a system, and the few things that a solve does with it as a whole.

use super::passes::Folded;
use crate::{Lu, Real, Result, queue::Queue, spread::Anywhere};
use ferrowarp_host::MatrixView;
use ferrowarp_kernels::solve::Exponent;
use std::cell::OnceCell;

/// A square matrix on the device or on the host, which is factored at most once.
#[derive(Clone, Copy)]
pub(super) struct Coefficients<'a, T> {
    pub stored: Anywhere<'a, T>,
    /// The powers of two by which its rows and its columns are scaled as they are read.
    pub exponents: Option<[&'a [f64]; 2]>,
    pub factors: &'a OnceCell<Lu<T>>,
}

impl<'a, T: Real> Coefficients<'a, T> {
    /// The matrix as it is stored.
    pub fn new(stored: Anywhere<'a, T>, factors: &'a OnceCell<Lu<T>>) -> Self {
        Self { stored, exponents: None, factors }
    }

    pub fn order(self) -> usize {
        self.stored.rows()
    }

    /// The matrix, where kernels can read it as it is.
    pub fn on_device(self) -> Option<MatrixView<'a, T>> {
        self.stored.on_device().filter(|_| self.exponents.is_none())
    }

    /// The magnitudes in each row, in each column, and in each column of `b`.
    pub fn magnitudes(self, queue: Queue, b: MatrixView<T>) -> Result<[Vec<Folded>; 3]> {
        let [mut rows, mut columns, mut sides] = [const { Vec::new() }; 3];
        self.bands(queue, |first, band| {
            let b = if first == 0 { b } else { b.split_columns(0).0 };
            let [own_rows, own_columns, own_sides] = queue.magnitudes([band, band.t(), b.t()])?;
            rows.extend(own_rows);
            merge(&mut columns, own_columns);
            sides.extend(own_sides);
            Ok(())
        })?;
        Ok([rows, columns, sides])
    }

    /// The exponents in each column, once those of the rows are shifted by `shifts`.
    pub fn column_exponents(self, queue: Queue, shifts: &[f64]) -> Result<Vec<Folded>> {
        let mut columns = Vec::new();
        self.bands(queue, |first, band| {
            let own = queue.fold::<T, Exponent>(band.t(), &shifts[first..][..band.rows()])?;
            merge(&mut columns, own);
            Ok(())
        })?;
        Ok(columns)
    }

    /// `residual -= A x`.
    pub fn subtract_product(
        self,
        queue: Queue,
        x: MatrixView<T>,
        residual: MatrixView<T>,
    ) -> Result<()> {
        self.bands(queue, |first, band| {
            let residual = residual.block(first, 0, band.rows(), residual.columns());
            queue.gemm(-T::ONE, band, x, T::ONE, residual)
        })
    }

    pub fn factor(self, queue: Queue) -> Result<&'a Lu<T>> {
        if let Some(lu) = self.factors.get() {
            return Ok(lu);
        }
        let place = |queue: Queue, part: MatrixView<T>, column, target: MatrixView<T>| {
            self.place(queue, part, [0, column], target)
        };
        let lu = match self.stored {
            Anywhere::Device(a) => Lu::of_copy(queue.device, a, &place),
            Anywhere::Host(a) => Lu::in_slabs(queue.device, a, &place),
        }?;
        Ok(self.factors.get_or_init(|| lu))
    }

    /// Writes the part that starts at (`row`, `column`) to `target`, with zeros where that is larger.
    pub fn place(
        self,
        queue: Queue,
        part: MatrixView<T>,
        [row, column]: [usize; 2],
        target: MatrixView<T>,
    ) -> Result<()> {
        let Some([rows, columns]) = self.exponents else { return queue.copy(part, target) };
        let (rows, columns) = (&rows[row..][..part.rows()], &columns[column..][..part.columns()]);
        queue.rescale(part, rows, columns, target)
    }

    fn bands(
        self,
        queue: Queue,
        mut visit: impl FnMut(usize, MatrixView<T>) -> Result<()>,
    ) -> Result<()> {
        self.stored.bands(queue, |first, band| {
            if self.exponents.is_none() {
                return visit(first, band);
            }
            let scaled = queue.device.allocate((band.rows(), band.columns()))?;
            self.place(queue, band, [first, 0], scaled.matrix())?;
            visit(first, scaled.matrix())
        })
    }
}

/// Adds to each column's figures those of one more band.
fn merge(columns: &mut Vec<Folded>, band: Vec<Folded>) {
    if columns.is_empty() {
        return *columns = band;
    }
    for (column, more) in columns.iter_mut().zip(band) {
        *column = Folded { largest: column.largest.max(more.largest), sum: column.sum + more.sum };
    }
}
