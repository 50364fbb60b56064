//! Copying parts of a batch's factors.

use bytemuck::{Pod, Zeroable};
use cuda_std::prelude::*;

/// A part of packed factors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Part(u32);

impl Part {
    /// L below the diagonal, and U on and above it.
    pub const PACKED: Self = Self(0);
    /// L, with its ones.
    pub const LOWER: Self = Self(1);
    /// U.
    pub const UPPER: Self = Self(2);
    /// The diagonal of U, as one column.
    pub const DIAGONAL: Self = Self(3);
}

// SAFETY: it is one word, and any bits are valid.
unsafe impl Zeroable for Part {}
unsafe impl Pod for Part {}

/// Fills `target` with that `part` of each member of `factors`, which have the order `n` and are
/// padded to `side`.
///
/// # Safety
/// The two are apart, and have as many members.
#[kernel(instances(T = [f32, f64]))]
pub unsafe fn unpack<T: Real>(part: Part, n: usize, side: usize, factors: &[T], target: Global<T>) {
    for index in thread::grid_stride(target.len()) {
        let row = if part == Part::DIAGONAL { index } else { index / n };
        let (member, i) = (row / n, row % n);
        let j = if part == Part::DIAGONAL { i } else { index - row * n };
        let value = match part {
            Part::LOWER if j >= i => T::from_f64(f64::from(j == i)),
            Part::UPPER if j < i => T::ZERO,
            _ => factors[(member * side + i) * side + j],
        };
        target.write(index, value);
    }
}
