//! The tiled product: register tiles, and on Hopper the tensor cores for f64.

use super::{Fragment, PADDING, load_tile, pipeline};
use cuda_std::{Hopper, Portable, prelude::*};

/// Two by two warps.
const THREADS: usize = 128;

/// Rows of tiles that run side by side, so that they share their operands in the L2 cache.
const BAND: u32 = 8;

/// The tile of the product that one block computes, and how it steps through the depth.
#[derive(Clone, Copy, Debug)]
pub struct TileShape {
    /// The rows of a tile.
    pub rows: usize,
    /// The columns of a tile.
    pub columns: usize,
    depth: usize,
    stages: usize,
}

impl TileShape {
    /// The shape of [`matmul`] with these generic arguments.
    pub const fn of<T: Real, H: Tier, const ROWS: usize, const HELD: usize>() -> Self {
        // A small tile is done with a step sooner, so it must look further ahead.
        let (depth, stages) = match (H::HOPPER, ROWS < 64) {
            (true, true) => (32, 4),
            (true, false) => (16, 3),
            (false, small) => (if small { 32 } else { 16 }, 2),
        };
        Self { rows: 2 * ROWS, columns: 2 * Fragment::<T, ROWS, HELD>::COLUMNS, depth, stages }
    }

    const fn shared_bytes<T>(self) -> usize {
        let stage = self.rows * (self.depth + PADDING) + self.depth * (self.columns + PADDING);
        shared::bytes::<T>(self.stages * stage)
    }
}

/// `c = alpha * a * b + beta * c`, for any strides. Where `beta` is zero, `c` is not read.
///
/// A warp computes `ROWS` rows of its block's tile, and a lane `HELD` elements of those.
///
/// # Safety
/// The shapes agree, `c` overlaps neither operand nor itself, and there is a block for every tile
/// of [`TileShape`] begun.
#[kernel(
    threads = THREADS,
    resident = 2,
    tier = H,
    shared = TileShape::of::<T, H, ROWS, HELD>().shared_bytes::<T>(),
    instances(T = [f32, f64], H = [Portable, Hopper], ROWS = [32], HELD = [16]),
    instances(T = [f32], H = [Portable, Hopper], ROWS = [64], HELD = [128]),
    instances(T = [f64], H = [Portable, Hopper], ROWS = [64], HELD = [64]),
)]
pub unsafe fn matmul<T: Real, H: Tier, const ROWS: usize, const HELD: usize>(
    alpha: T,
    a: Matrix<T>,
    b: Matrix<T>,
    beta: T,
    c: Matrix<T>,
) {
    let TileShape { rows, columns, depth, stages } = const { TileShape::of::<T, H, ROWS, HELD>() };
    let [row, column] = tile_of_block(c.rows().div_ceil(rows), c.columns().div_ceil(columns));
    let (a, b) = (a.corner(row * rows, 0), b.corner(0, column * columns));
    let (top, left) = (warp::rank() / 2 % 2 * ROWS, warp::rank() % 2 * (columns / 2));
    let c = c.corner(row * rows + top, column * columns + left);

    // SAFETY: the attribute asks for these tiles, and the pipeline orders their accesses.
    let mut arena = unsafe { shared::Arena::new() };
    let a_tiles = arena.tile(stages * rows, depth, depth + PADDING);
    let b_tiles = arena.tile(stages * depth, columns, columns + PADDING);

    // Where alpha is its own inverse the sums can start from c, whose latency is then hidden.
    let from_c = beta != T::ZERO && alpha.abs() == T::ONE;
    let mut sums = Fragment::<T, ROWS, HELD>::zeros();
    if from_c {
        sums = Fragment::load(c);
    }
    pipeline::<H>(
        stages,
        a.columns().div_ceil(depth),
        |step, stage| {
            let a_tile = a_tiles.block(stage * rows, 0, rows, depth);
            load_tile::<H, T>(a_tile, a.corner(0, step * depth), THREADS);
            let b_tile = b_tiles.block(stage * depth, 0, depth, columns);
            load_tile::<H, T>(b_tile, b.corner(step * depth, 0), THREADS);
        },
        |step, stage| {
            if step == 0 && from_c {
                sums.scale(alpha * beta);
            }
            sums.add_product::<H>(
                a_tiles.block(stage * rows + top, 0, ROWS, depth),
                b_tiles.block(stage * depth, left, depth, columns / 2),
            );
        },
    );
    sums.scale(if from_c && a.columns() == 0 { beta } else { alpha });
    if beta == T::ZERO || from_c {
        return sums.store(c);
    }
    sums.for_each(|row, column, chunk| {
        for e in 0..T::CHUNK {
            if c.contains(row, column + e) {
                c.write(row, column + e, c.read(row, column + e).mul_add(beta, chunk[e]));
            }
        }
    });
}

/// Blocks go down a band of tiles, then across it.
fn tile_of_block(down: usize, across: usize) -> [usize; 2] {
    let (block, band_tiles) = (thread::block_idx_x(), BAND * across as u32);
    let (first, within) = (block / band_tiles * BAND, block % band_tiles);
    let height = BAND.min(down as u32 - first);
    [(first + within % height) as usize, (within / height) as usize]
}
