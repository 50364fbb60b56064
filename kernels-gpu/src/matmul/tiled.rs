//! The tiled product: register tiles, and on Hopper the tensor cores for f64.

use super::{
    Fragment, PADDING, Schedule, pipeline,
    staging::{Loader, prefetch},
};
use cuda_std::{Hopper, Portable, prelude::*};

/// Two by two warps.
const THREADS: usize = 128;

/// The tile of the product that one block computes, and how it steps through the depth.
#[derive(Clone, Copy, Debug)]
pub struct TileShape {
    /// The rows of a tile.
    pub rows: usize,
    /// The columns of a tile.
    pub columns: usize,
    /// The blocks that share a multiprocessor of an H100.
    pub resident: usize,
    depth: usize,
    stages: usize,
}

impl TileShape {
    /// The shape of [`matmul`] with these generic arguments.
    pub const fn of<T: Real, H: Tier, const ROWS: usize, const HELD: usize>() -> Self {
        let (rows, columns) = (2 * ROWS, 2 * Fragment::<T, ROWS, HELD>::COLUMNS);
        let resident = match HELD * size_of::<T>() {
            ..=128 => 4,
            129..=256 => 3,
            _ => 2,
        };
        // A small tile is done with a step sooner, so it takes deeper ones.
        let depth = if HELD * size_of::<T>() <= 64 { 32 } else { 16 };
        let stages = if H::HOPPER { 3 } else { 2 };
        Self { rows, columns, resident, depth, stages }
    }

    const fn shared_bytes<T>(self) -> usize {
        let stage = self.rows * (self.depth + PADDING) + self.depth * (self.columns + PADDING);
        shared::bytes::<T>(self.stages * stage)
    }
}

/// The product, for any strides. Where there is a `wanted` flag, nothing happens unless it is set.
///
/// A warp computes `ROWS` rows of its block's tile, and a lane `HELD` elements of those.
///
/// # Safety
/// The shapes agree, `c` overlaps neither operand nor itself, and `partials` suits `schedule`,
/// whose tile is that of [`TileShape`].
#[kernel(
    threads = THREADS,
    resident = TileShape::of::<T, H, ROWS, HELD>().resident,
    tier = H,
    shared = TileShape::of::<T, H, ROWS, HELD>().shared_bytes::<T>(),
    instances(T = [f32, f64], H = [Portable, Hopper], ROWS = [32], HELD = [16]),
    instances(T = [f32], H = [Portable, Hopper], ROWS = [64], HELD = [128]),
    instances(T = [f32, f64], H = [Portable, Hopper], ROWS = [64], HELD = [64]),
    instances(T = [f32, f64], H = [Hopper], ROWS = [16], HELD = [8, 32]),
    instances(T = [f32, f64], H = [Hopper], ROWS = [32, 64], HELD = [32]),
)]
pub unsafe fn matmul<T: Real, H: Tier, const ROWS: usize, const HELD: usize>(
    factors: [T; 2],
    a: Matrix<T>,
    b: Matrix<T>,
    c: Matrix<T>,
    schedule: Schedule,
    partials: Matrix<T>,
    wanted: Global<u32>,
) {
    if !wanted.is_empty() && wanted.read(0) == 0 {
        return;
    }
    let TileShape { rows, columns, depth, stages, .. } =
        const { TileShape::of::<T, H, ROWS, HELD>() };
    let (top, left) = (warp::rank() / 2 % 2 * ROWS, warp::rank() % 2 * (columns / 2));

    // SAFETY: the attribute asks for these tiles, and the pipeline orders their accesses.
    let mut arena = unsafe { shared::Arena::new() };
    let a_tiles = arena.tile(stages * rows, depth, depth + PADDING);
    let b_tiles = arena.tile(stages * depth, columns, columns + PADDING);

    for job in schedule.own_jobs(1) {
        let [a, b] = job.operands(a, b);
        let (own, [_, beta]) = job.target(factors, c, partials);
        if beta != T::ZERO {
            prefetch(own, [rows, columns], thread::rank(), THREADS);
        }
        let mut a = Loader::new(a.clip(0, 0, rows, usize::MAX), [rows, depth], THREADS);
        let mut b = Loader::new(b.clip(0, 0, usize::MAX, columns), [depth, columns], THREADS);
        let mut sums = Fragment::<T, ROWS, HELD>::zeros();
        pipeline::<H>(
            stages,
            job.depth.div_ceil(depth),
            |_, stage| {
                a.load::<H>(a_tiles.block(stage * rows, 0, rows, depth), THREADS);
                a.advance(0, depth);
                b.load::<H>(b_tiles.block(stage * depth, 0, depth, columns), THREADS);
                b.advance(depth, 0);
            },
            |_, stage| {
                sums.add_product::<H>(
                    a_tiles.block(stage * rows + top, 0, ROWS, depth),
                    b_tiles.block(stage * depth, left, depth, columns / 2),
                );
            },
        );
        let (c, factors) = job.target(factors, c, partials);
        sums.update(c.corner(top, left), factors);
        // The next job loads into stages that a slower warp may still be reading.
        thread::sync_threads();
    }
}
