//! LU with partial pivoting. A pivot counts rows from the top of the view that it was found in.

use super::matmul::dot;
use cuda_std::{Space, prelude::*};

const THREADS: usize = 256;

/// Swaps the row with the largest entry in column `k` up to row `k`, and divides the entries below
/// by it. The whole block calls this, and gets the row that was chosen.
fn pivot_and_divide<S: Space>(a: Matrix<f32, S>, k: usize) -> u32 {
    // Every warp makes the whole search. In a key the magnitude counts first, then the upper row.
    let key = |row| u64::from(a.read(row, k).abs().to_bits()) << 32 | u64::from(!(row as u32));
    let own = thread::stride(k + warp::lane(), a.rows(), warp::SIZE).map(key).fold(0, u64::max);
    let pivot = !(warp::reduce(own, u64::max) as u32);
    thread::sync_threads();
    for j in thread::block_stride(a.columns()) {
        swap(a, k, pivot as usize, j);
    }
    thread::sync_threads();
    for i in thread::stride(k + 1 + thread::rank(), a.rows(), THREADS) {
        a.write(i, k, a.read(i, k) / a.read(k, k));
    }
    pivot
}

fn swap<S: Space>(a: Matrix<f32, S>, upper: usize, lower: usize, column: usize) {
    let held = a.read(upper, column);
    a.write(upper, column, a.read(lower, column));
    a.write(lower, column, held);
}

/// The first half of step `k`, in global memory. [`subtract_product`] is the second.
///
/// # Safety
/// One block runs it, and `a` and `pivots` reach past `k`.
#[kernel(block = [THREADS])]
pub unsafe fn pivot_one_column(a: Matrix<f32>, k: usize, pivots: Global<u32>) {
    let pivot = pivot_and_divide(a, k);
    if thread::rank() == 0 {
        pivots.write(k, pivot);
    }
}

/// `rest -= l * u`: with one column in `l` a step of the elimination, with many a block of steps.
#[kernel(block = [32, 8])]
pub fn subtract_product(l: InputMatrix<f32>, u: InputMatrix<f32>, mut rest: OutputMatrix<f32>) {
    rest.update(|row, column, old| old - dot(l, u, row, column));
}

/// The shared memory of [`factor_in_shared`].
pub const fn factor_bytes(rows: usize, columns: usize) -> usize {
    shared::bytes::<f32>(rows * (columns + 1))
}

/// All steps in one launch, on a copy in shared memory. A barrier replaces each launch.
///
/// # Safety
/// One block runs it, with [`factor_bytes`] of shared memory. `a` is at least as tall as it is
/// wide, and there is a pivot for each column.
#[kernel(block = [THREADS])]
pub unsafe fn factor_in_shared(a: Matrix<f32>, pivots: Global<u32>) {
    let (rows, columns) = (a.rows(), a.columns());
    // SAFETY: the launch gives the room, and barriers part the steps.
    let tile = unsafe { shared::Arena::new() }.tile(rows, columns, columns + 1);
    each_element(a, |i, j| tile.write(i, j, a.read(i, j)));
    for k in 0..columns {
        thread::sync_threads();
        let pivot = pivot_and_divide(tile, k);
        if thread::rank() == 0 {
            pivots.write(k, pivot);
        }
        thread::sync_threads();
        let (l, u, rest) =
            (tile.corner(k + 1, k), tile.corner(k, k + 1), tile.corner(k + 1, k + 1));
        each_element(rest, |i, j| rest.write(i, j, rest.read(i, j) - l.read(i, 0) * u.read(0, j)));
    }
    thread::sync_threads();
    each_element(a, |i, j| a.write(i, j, tile.read(i, j)));
}

/// Shares out the elements of `a` among the block, in runs of 16 along a row.
fn each_element<S: Space>(a: Matrix<f32, S>, mut visit: impl FnMut(usize, usize)) {
    for i in thread::stride(thread::rank() / 16, a.rows(), THREADS / 16) {
        thread::stride(thread::rank() % 16, a.columns(), 16).for_each(|j| visit(i, j));
    }
}

/// Makes a panel's row swaps in the columns to its `left` and `right`, and turns the top of those
/// on the right into rows of U. A thread takes one column.
///
/// # Safety
/// The three are side by side in one matrix, `pivots` are the panel's, and there is a thread for
/// every column outside it.
#[kernel(threads = 64)]
pub unsafe fn swap_and_substitute(
    left: Matrix<f32>,
    panel: Matrix<f32>,
    right: Matrix<f32>,
    pivots: &[u32],
) {
    let (side, j) = match thread::grid_rank().checked_sub(right.columns()) {
        None => (right, thread::grid_rank()),
        Some(j) if j < left.columns() => (left, j),
        Some(_) => return,
    };
    for (k, &pivot) in pivots.iter().enumerate() {
        swap(side, k, pivot as usize, j);
    }
    if thread::grid_rank() < right.columns() {
        for i in 1..pivots.len() {
            let known: f32 = (0..i).map(|k| panel.read(i, k) * right.read(k, j)).sum();
            right.write(i, j, right.read(i, j) - known);
        }
    }
}
