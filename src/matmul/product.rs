//! A product that is yet to be made, and the ways to cut it in two.

use super::estimate::Task;
use crate::Real;
use cuda_std::hopper::Element;
use ferrowarp_host::MatrixView;

/// Cuts fall on multiples of this, so that the halves keep whole tiles and their alignment.
const CUT: usize = 256;

/// `c = alpha * a * b + beta * c`, where `c` lies by rows.
#[derive(Clone, Copy)]
pub(super) struct Product<'a, T: Element> {
    /// Alpha and beta.
    pub factors: [T::Sum; 2],
    pub a: MatrixView<'a, T>,
    pub b: MatrixView<'a, T>,
    pub c: MatrixView<'a, T>,
}

impl<'a, T: Element> Product<'a, T> {
    /// The product, or its transpose. Where alpha is zero it has no depth, and the other way round.
    pub fn new([alpha, beta]: [T::Sum; 2], [a, b, c]: [MatrixView<'a, T>; 3]) -> Self {
        assert_eq!([a.rows(), a.columns(), b.columns()], [c.rows(), b.rows(), c.columns()]);
        let depth = if alpha == T::Sum::ZERO { 0 } else { a.columns() };
        let factors = [if depth == 0 { T::Sum::ZERO } else { alpha }, beta];
        let product = Self { factors, a: a.split_columns(depth).0, b: b.split_rows(depth).0, c };
        if c.is_row_major() { product } else { product.t() }
    }

    /// The same product, as `cᵀ = bᵀ aᵀ`.
    pub fn t(self) -> Self {
        Self { a: self.b.t(), b: self.a.t(), c: self.c.t(), ..self }
    }

    /// The rows, the columns and the depth.
    pub fn shape(self) -> [usize; 3] {
        [self.c.rows(), self.c.columns(), self.a.columns()]
    }

    /// What the time of the product depends on.
    pub fn task(self) -> Task {
        let ragged = !self.c.has_aligned_rows();
        Task { shape: self.shape(), size: size_of::<T>(), ragged, turned: false }
    }

    /// Two products that make this one, cut across the longest of the first `axes` of its shape,
    /// unless that is too short to cut.
    pub fn halves(self, axes: usize) -> Option<[Self; 2]> {
        let (len, axis) = self.shape().into_iter().zip(0..axes).max()?;
        let cut = (len > CUT).then_some((len / 2).next_multiple_of(CUT))?;
        let by_rows = |whole: Self| {
            let (a, c) = (whole.a.split_rows(cut), whole.c.split_rows(cut));
            [Self { a: a.0, c: c.0, ..whole }, Self { a: a.1, c: c.1, ..whole }]
        };
        Some(match axis {
            0 => by_rows(self),
            1 => by_rows(self.t()).map(Self::t),
            _ => {
                let (a, b) = (self.a.split_columns(cut), self.b.split_rows(cut));
                let factors = [self.factors[0], T::Sum::ONE];
                [Self { a: a.0, b: b.0, ..self }, Self { a: a.1, b: b.1, factors, ..self }]
            }
        })
    }
}

impl<'a, T: Real> Product<'a, T> {
    /// Whether tensor maps can describe the operands, and the result is whole chunks.
    pub fn can_be_mapped(self) -> bool {
        [self.a, self.b, self.c].into_iter().all(MatrixView::can_be_mapped)
            && self.c.columns().is_multiple_of(T::CHUNK)
    }

    /// The same product, where generic code knows `T` to be `U`.
    pub fn cast<U: Real>(self) -> Product<'a, U> {
        let [a, b, c] = [self.a, self.b, self.c].map(MatrixView::cast);
        Product { factors: self.factors.map(bytemuck::cast), a, b, c }
    }
}
