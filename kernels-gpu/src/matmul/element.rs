//! Writing a product one element at a time.

use cuda_std::{hopper::Element, prelude::*};

/// Sets element (`row`, `column`) of `c`, if it has one, to `alpha * sum + beta * c`.
#[inline]
pub(super) fn update<T: Element>(
    c: Matrix<T>,
    [row, column]: [usize; 2],
    [alpha, beta]: [T::Sum; 2],
    sum: T::Sum,
) {
    if c.contains(row, column) {
        let zero = T::Sum::ZERO;
        let old = if beta == zero { zero } else { beta * c.read(row, column).widen() };
        c.write(row, column, T::narrow(sum.mul_add(alpha, old)));
    }
}
