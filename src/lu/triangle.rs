//! Row swaps, and triangular solves with many right-hand sides.

use crate::{
    Real, Result,
    queue::{Queue, with_tier},
};
use ferrowarp_host::{Grid, MatrixView, Slice};
use ferrowarp_kernels::lu::{largest_triangle, most_strips, strip_columns, swap_and_solve};

/// What stands on the diagonal of a triangle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Diagonal {
    /// Ones, whatever is stored there.
    Unit,
    Stored,
}

/// Row swaps to make before a solve: row k with row `pivots[k] - first`, for each k in turn.
#[derive(Clone, Copy)]
pub(crate) struct Swaps<'a, T> {
    pub pivots: Slice<'a, u32>,
    pub first: usize,
    /// More columns whose rows are swapped.
    pub also: MatrixView<'a, T>,
}

impl Queue<'_> {
    /// Overwrites `b` with its solution by the lower triangle of the square `l`. Any strides do:
    /// an upper triangle is a lower one with its rows and columns reversed, and those of `b`.
    pub(crate) fn solve_lower<T: Real>(
        self,
        l: MatrixView<T>,
        diagonal: Diagonal,
        b: MatrixView<T>,
    ) -> Result<()> {
        let swaps = Swaps { pivots: Slice::empty(), first: 0, also: b.split_columns(0).0 };
        self.swap_and_solve(swaps, l, diagonal, b)
    }

    /// Makes the swaps in their `also` alone.
    pub(super) fn swap<T: Real>(self, swaps: Swaps<T>) -> Result<()> {
        let nothing = swaps.also.block(0, 0, 0, 0);
        self.swap_and_solve(swaps, nothing, Diagonal::Unit, nothing)
    }

    /// Swaps the rows of `b`, and then solves as [`Queue::solve_lower`] for its first rows. Swaps
    /// need a unit diagonal, and aligned rows of whole chunks.
    pub(crate) fn swap_and_solve<T: Real>(
        self,
        swaps: Swaps<T>,
        l: MatrixView<T>,
        diagonal: Diagonal,
        b: MatrixView<T>,
    ) -> Result<()> {
        let n = if b.is_empty() { 0 } else { l.rows() };
        let (largest, most_strips, kernel) = with_tier!(self.device, H => {
            let kernel = match diagonal {
                Diagonal::Unit => swap_and_solve::<T, H, true>(),
                Diagonal::Stored => swap_and_solve::<T, H, false>(),
            };
            (largest_triangle::<H>(), most_strips::<H>(), kernel)
        });
        if n > largest {
            let half = (n / 2).next_multiple_of(largest);
            let (x1, b2) = b.split_rows(n).0.split_rows(half);
            self.swap_and_solve(swaps, l.block(0, 0, half, half), diagonal, b)?;
            self.gemm(-T::ONE, l.block(half, 0, n - half, half), x1, T::ONE, b2)?;
            return self.solve_lower(l.block(half, half, n - half, n - half), diagonal, b2);
        }
        // More strips to a block share its triangle, and fewer finish sooner.
        let [right, left] = [b, swaps.also].map(|m| m.columns().div_ceil(strip_columns::<T>()));
        let each =
            (right + left).div_ceil(self.device.properties().multiprocessors).clamp(1, most_strips);
        let grid = Grid::blocks(right.div_ceil(each) + left.div_ceil(each));
        let arguments =
            (swaps.pivots, swaps.first as u32, swaps.also, b, l.block(0, 0, n, n), each as u32);
        // SAFETY: the triangle is small enough, and the grid covers the strips.
        unsafe { self.launch(kernel, grid, arguments) }
    }
}
