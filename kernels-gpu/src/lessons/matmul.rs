//! `c = a * b`, four times. The arithmetic is the same in each; only the traffic changes.

use cuda_std::prelude::*;

/// A thread makes one element of `c`. The lanes of a warp run down a column of it, so they read
/// 32 different rows of `a` at once.
#[kernel(block = [32, 8])]
pub fn matmul_naive(a: InputMatrix<f32>, b: InputMatrix<f32>, mut c_transposed: OutputMatrix<f32>) {
    c_transposed.fill(|column, row| dot(a, b, row, column));
}

/// The lanes run along a row of `c`. They all read one element of `a`, and neighbours in `b`.
#[kernel(block = [32, 8])]
pub fn matmul_coalesced(a: InputMatrix<f32>, b: InputMatrix<f32>, mut c: OutputMatrix<f32>) {
    c.fill(|row, column| dot(a, b, row, column));
}

/// A row of `a` times a column of `b`.
pub(super) fn dot(a: InputMatrix<f32>, b: InputMatrix<f32>, row: usize, column: usize) -> f32 {
    (0..a.columns()).fold(0.0, |sum, k| a[[row, k]].mul_add(b[[k, column]], sum))
}

/// A block brings a square of `a` and one of `b` into shared memory, and uses each element `SIDE`
/// times from there. A thread makes `HELD` x `HELD` elements of `c` in its registers, and so uses
/// each element that it reads from shared memory `HELD` times. `SIDE` is `16 * HELD`.
#[kernel(block = [16, 16], instances(SIDE = [16], HELD = [1]), instances(SIDE = [64], HELD = [4]))]
pub fn matmul_in_tiles<const SIDE: usize, const HELD: usize>(
    a: InputMatrix<f32>,
    b: InputMatrix<f32>,
    mut c: OutputMatrix<f32, HELD, HELD>,
    tiles: &mut Tiles<f32, SIDE, SIDE, 2>,
) {
    let patch = c.patch();
    let ([top, left], rows, columns) = (patch.corner(), patch.rows(), patch.columns());
    let mut sums = [[0.0; HELD]; HELD];
    for depth in thread::stride(0, a.columns(), SIDE) {
        let [a, b] = tiles
            .load(|i, j| [a.get_or_zero(top + i, depth + j), b.get_or_zero(depth + i, left + j)]);
        for k in 0..SIDE {
            let (a, b) = (rows.map(|i| a[[i, k]]), columns.map(|j| b[[k, j]]));
            for m in 0..HELD {
                for n in 0..HELD {
                    sums[m][n] = a[m].mul_add(b[n], sums[m][n]);
                }
            }
        }
    }
    patch.store(sums);
}
