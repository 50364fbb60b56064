//! Global against shared memory: a transpose. A block of 32 x 8 threads writes a square of 32 x 32.

use cuda_std::prelude::*;

/// A warp writes along a row, but reads down a column: 32 sectors of memory where 4 would do.
#[kernel(block = [32, 8])]
pub fn transpose_directly(a: InputMatrix<f32>, mut b: OutputMatrix<f32, 4>) {
    b.fill(|row, column| a[[column, row]]);
}

/// The square is read along its rows into shared memory, and turned there.
///
/// Shared memory has 32 banks, and a column of a 32-wide tile lies in one of them, so its lanes
/// take turns. A `PADDING` of one element moves each row on by a bank.
#[kernel(block = [32, 8], instances(PADDING = [0, 1]))]
pub fn transpose_in_tiles<const PADDING: usize>(
    a: InputMatrix<f32>,
    mut b: OutputMatrix<f32, 4>,
    tiles: &mut Tiles<f32, 32, 32, 1, PADDING>,
) {
    let patch = b.patch();
    let [top, left] = patch.corner();
    let [square] = tiles.load(|i, j| [a.get_or_zero(left + i, top + j)]);
    patch.fill(|i, j| square[[j, i]]);
}
