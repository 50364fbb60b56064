//! Scaling rows and columns by powers of two, which rounds nothing.
//!
//! Pivoting, the backward error and the condition number all compare elements of different rows,
//! and mean little where those are in different units. Scaling also keeps every intermediate
//! result far from overflow and underflow.

use super::{
    coefficients::Coefficients,
    passes::{Folded, largest},
};
use crate::{Error, Real, Result, queue::Queue};
use ferrowarp_host::MatrixView;
use ferrowarp_kernels::solve::Exponent;
use std::ops::RangeInclusive;

/// A matrix whose rows, and whose columns, differ by no more binary orders than this is left alone.
pub(crate) const SPREAD: f64 = 3.0;

/// The exponents at which a matrix needs no scaling. Those of `f64` fit `f32` too.
pub(crate) fn matrix_exponents<T: Real>() -> RangeInclusive<f64> {
    if T::DOUBLE { -64.0..=64.0 } else { -32.0..=32.0 }
}

/// The exponents at which a right-hand side leaves room for the solution and its residual. The
/// range is wide, because scaling down flushes the small elements.
pub(crate) fn side_exponents<T: Real>() -> RangeInclusive<f64> {
    if T::DOUBLE { -512.0..=832.0 } else { -48.0..=48.0 }
}

/// The magnitudes in a finite system `A X = B`.
pub(super) struct Sizes {
    rows: Vec<Folded>,
    columns: Vec<Folded>,
    sides: Vec<Folded>,
}

impl Sizes {
    pub fn measure<T: Real>(queue: Queue, a: Coefficients<T>, b: MatrixView<T>) -> Result<Self> {
        let [rows, columns, sides] = a.magnitudes(queue, b)?;
        for (lines, what) in [(&rows, "the matrix"), (&sides, "the right-hand side")] {
            if !lines.iter().all(Folded::is_finite) {
                return Err(Error::NotFinite { what });
            }
        }
        Ok(Self { rows, columns, sides })
    }

    /// ‖A‖₁
    pub fn one_norm(&self) -> f64 {
        largest(self.columns.iter().map(|column| column.sum))
    }

    /// ‖A‖∞
    pub fn infinity_norm(&self) -> f64 {
        largest(self.rows.iter().map(|row| row.sum))
    }

    fn is_balanced<T: Real>(&self) -> bool {
        let even = |lines: &[Folded]| {
            let most = exponents(lines).fold(f64::NEG_INFINITY, f64::max);
            exponents(lines).all(|e| most - e <= SPREAD && matrix_exponents::<T>().contains(&e))
        };
        even(&self.rows)
            && even(&self.columns)
            && exponents(&self.sides).all(|e| side_exponents::<T>().contains(&e))
    }
}

/// The exponent of the largest element of each line that is not zero.
fn exponents(lines: &[Folded]) -> impl Iterator<Item = f64> {
    lines.iter().filter(|line| line.largest > 0.0).map(|line| Exponent::floor(line.largest))
}

/// The exponents of the diagonal matrices in `(R A C) (C⁻¹ X S) = R B S`.
pub(super) struct Scaling {
    rows: Vec<f64>,
    columns: Vec<f64>,
    sides: Vec<f64>,
}

impl Scaling {
    /// The scaling that brings the largest element of each row, and then of each column, to
    /// between one and two; `None` for a system that needs none.
    pub fn find<T: Real>(
        queue: Queue,
        a: Coefficients<T>,
        b: MatrixView<T>,
        sizes: &Sizes,
    ) -> Result<Option<Self>> {
        if sizes.is_balanced::<T>() {
            return Ok(None);
        }
        // A line of zeros has the exponent minus infinity, and stays as it is.
        let shift = |exponent: f64, into: &RangeInclusive<f64>| match exponent.is_finite() {
            true => exponent.clamp(*into.start(), *into.end()) - exponent,
            false => 0.0,
        };
        let rows = sizes.rows.iter().map(|row| shift(Exponent::floor(row.largest), &(0.0..=0.0)));
        let rows: Vec<_> = rows.collect();
        let shifts = |columns: Vec<Folded>, into| {
            columns.iter().map(|column| shift(column.largest, &into)).collect()
        };
        let columns = shifts(a.column_exponents(queue, &rows)?, 0.0..=0.0);
        let sides = shifts(queue.fold::<T, Exponent>(b.t(), &rows)?, side_exponents::<T>());
        Ok(Some(Self { rows, columns, sides }))
    }

    /// `R A C`, which is made as it is read.
    pub fn matrix<'a, T>(&'a self, a: Coefficients<'a, T>) -> Coefficients<'a, T> {
        Coefficients { exponents: Some([&self.rows, &self.columns]), ..a }
    }

    /// `target = R B S`.
    pub fn sides<T: Real>(
        &self,
        queue: Queue,
        b: MatrixView<T>,
        target: MatrixView<T>,
    ) -> Result<()> {
        queue.rescale(b, &self.rows, &self.sides, target)
    }

    /// `target = X`, from the solution `x` of the scaled system.
    pub fn restore<T: Real>(
        &self,
        queue: Queue,
        x: MatrixView<T>,
        target: MatrixView<T>,
    ) -> Result<()> {
        let sides: Vec<_> = self.sides.iter().map(|exponent| -exponent).collect();
        queue.rescale(x, &self.columns, &sides, target)?;
        let [columns] = queue.magnitudes([target.t()])?;
        let finite = columns.iter().all(Folded::is_finite);
        finite.then_some(()).ok_or(Error::NotFinite { what: "the answer" })
    }

    /// The exponent of `det(R) det(C)`.
    pub fn determinant_exponent(&self) -> f64 {
        self.rows.iter().chain(&self.columns).sum()
    }
}
