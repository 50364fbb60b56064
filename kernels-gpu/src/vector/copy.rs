//! Copying a matrix from one layout to another.

use cuda_std::prelude::*;

/// The side of the square that a block copies.
pub const COPY_TILE: usize = 64;

const THREADS: usize = 256;
const PASSES: usize = COPY_TILE * COPY_TILE / THREADS;
const PITCH: usize = COPY_TILE + 1;

/// `target = source`, for any strides, with zeros where `target` is larger.
///
/// A warp writes along a row of `target`. Where `source` runs the other way, the square turns in
/// shared memory, so that the reads are coalesced too.
///
/// # Safety
/// The two do not overlap, and there is a block for every square of `target` begun.
#[kernel(threads = THREADS, shared = shared::bytes::<T>(COPY_TILE * PITCH), instances(T = [f32, f64]))]
pub unsafe fn copy<T: Real>(source: Matrix<T>, target: Matrix<T>) {
    let across = target.columns().div_ceil(COPY_TILE) as u32;
    let [row, column] = [thread::block_idx_x() / across, thread::block_idx_x() % across];
    let [source, target] = [source, target].map(|m| {
        m.clip(row as usize * COPY_TILE, column as usize * COPY_TILE, COPY_TILE, COPY_TILE)
    });
    let j = thread::rank() % COPY_TILE;
    let i = |pass| thread::rank() / COPY_TILE + pass * (THREADS / COPY_TILE);

    let turned = source.strides()[0].abs() < source.strides()[1].abs();
    let source = if turned { source.t() } else { source };
    let mut values: [T; PASSES] = core::array::from_fn(|pass| source.read_or_zero(i(pass), j));
    if turned {
        // SAFETY: the attribute asks for this tile, and the barrier parts its writes and reads.
        let tile = unsafe { shared::Arena::new() }.tile(COPY_TILE, COPY_TILE, PITCH);
        for pass in 0..PASSES {
            tile.write(i(pass), j, values[pass]);
        }
        thread::sync_threads();
        values = core::array::from_fn(|pass| tile.read(j, i(pass)));
    }
    for pass in 0..PASSES {
        if target.contains(i(pass), j) {
            target.write(i(pass), j, values[pass]);
        }
    }
}
