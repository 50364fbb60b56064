//! Copying to and from `bf16`.

use cuda_std::{
    hopper::{Bf16, Element},
    prelude::*,
};

/// The rows and columns that a block copies.
pub const CONVERT_TILE: [usize; 2] = [16, 256];

/// `target = source`, rounded, for any strides. It is fastest where both have contiguous rows.
///
/// # Safety
/// The two have one shape and do not overlap, and there is a block for every tile begun.
#[kernel(
    threads = CONVERT_TILE[1],
    instances(S = [Bf16], T = [Bf16, f32]),
    instances(S = [f32], T = [Bf16]),
)]
pub unsafe fn convert<S: Element<Sum = f32>, T: Element<Sum = f32>>(
    source: Matrix<S>,
    target: Matrix<T>,
) {
    let [rows, columns] = CONVERT_TILE;
    let across = target.columns().div_ceil(columns) as u32;
    let row = (thread::block_idx_x() / across) as usize * rows;
    let column = (thread::block_idx_x() % across) as usize * columns + thread::rank();
    let (source, target) = (source.corner(row, column), target.corner(row, column));
    let values: [S; CONVERT_TILE[0]] = core::array::from_fn(|i| source.read_or_zero(i, 0));
    for i in 0..rows {
        if target.contains(i, 0) {
            target.write(i, 0, T::narrow(values[i].widen()));
        }
    }
}
