//! Writing a product a few elements at a time.

use cuda_std::{hopper::Element, prelude::*};

/// For each of up to four pairs `entry(0..count)` of a place and a sum, sets that element of `c`, if
/// it has one, to `alpha * sum + beta * c`.
#[inline]
pub(super) fn update<T: Element>(
    c: Matrix<T>,
    [alpha, beta]: [T::Sum; 2],
    count: usize,
    entry: impl Fn(usize) -> ([usize; 2], T::Sum),
) {
    // All reads come before the first write, so that they wait together.
    let mut old = [T::Sum::ZERO; 4];
    if beta != T::Sum::ZERO {
        for index in 0..count {
            let ([row, column], _) = entry(index);
            old[index] = beta * c.read_or_zero(row, column).widen();
        }
    }
    for index in 0..count {
        let ([row, column], sum) = entry(index);
        if c.contains(row, column) {
            c.write(row, column, T::narrow(sum.mul_add(alpha, old[index])));
        }
    }
}
