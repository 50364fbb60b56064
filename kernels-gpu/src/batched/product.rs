//! The products of many pairs of matrices.

use super::{answer::stack, team::every};
use crate::matmul::{Fragment, PADDING, load_tile, pipeline};
use cuda_std::{Hopper, Portable, prelude::*};

/// The threads of a block: for [`multiply_tiles`], two by two warps.
pub const THREADS: usize = 128;

const DEPTH: usize = 16;
const STAGES: usize = 2;

/// The members that a block of [`multiply_elements`] takes, whose products have `elements`.
#[inline]
pub fn members_of_block(elements: u32) -> u32 {
    (4 * THREADS as u32 / elements).max(1)
}

/// Sets each member of `c` to the product of those of `a`, `m` x `k`, and `b`, `k` x `n`. A thread
/// sums an element at a time, which suits small and thin products.
///
/// # Safety
/// The arrays hold `count` members, `c` is apart, and `m * n` is from one to 2^31.
/// There is a block for every [`members_of_block`] begun.
#[kernel(threads = THREADS, instances(T = [f32, f64]))]
pub unsafe fn multiply_elements<T: Real>(
    shape: [u32; 3],
    count: usize,
    a: Global<T>,
    b: Global<T>,
    c: Global<T>,
) {
    let [m, n, k] = shape;
    let room = members_of_block(m * n) as usize;
    let first = thread::block_rank() * room;
    let members = room.min(count - first);
    let (a, c) = (stack(a, [m, k], first, members), stack(c, [m, n], first, members));
    for index in every(thread::thread_idx_x(), members as u32 * m * n, THREADS as u32) {
        let (row, j) = (index as u32 / n, index as u32 % n);
        let b = stack(b, [k, n], first + (row / m) as usize, 1);
        let (row, j) = (row as usize, j as usize);
        let terms = every(0, k, 1).map(|l| (a.read(row, l), b.read(l, j)));
        c.write(row, j, terms.fold(T::ZERO, |sum, (x, y)| x.mul_add(y, sum)));
    }
}

const fn shared_bytes<T>(tile: usize) -> usize {
    shared::bytes::<T>(STAGES * (tile * (DEPTH + PADDING) + DEPTH * (tile + PADDING)))
}

/// As [`multiply_elements`], where a block computes a square of `2 * HALF` rows, and a lane
/// `HELD` elements of that.
///
/// # Safety
/// The arrays hold as many members, and `c` is apart. There is a block for every square begun of
/// each member.
#[kernel(
    threads = THREADS,
    tier = H,
    shared = shared_bytes::<T>(2 * HALF),
    instances(T = [f32, f64], H = [Portable, Hopper], HALF = [16], HELD = [8]),
    instances(T = [f32, f64], H = [Hopper], HALF = [32], HELD = [32]),
)]
pub unsafe fn multiply_tiles<T: Real, H: Tier, const HALF: usize, const HELD: usize>(
    shape: [u32; 3],
    a: Global<T>,
    b: Global<T>,
    c: Global<T>,
) {
    let ([m, n, k], tile) = (shape, 2 * HALF);
    let [down, across] = [m, n].map(|side| side.div_ceil(tile as u32));
    let (band, column) = (thread::block_idx_x() / across, thread::block_idx_x() % across);
    let (member, row, column) =
        ((band / down) as usize, (band % down) as usize * tile, column as usize * tile);
    let a = stack(a, [m, k], member, 1).corner(row, 0);
    let b = stack(b, [k, n], member, 1).corner(0, column);
    let (top, left) = (warp::rank() / 2 % 2 * HALF, warp::rank() % 2 * HALF);

    // SAFETY: the attribute asks for these tiles, and the pipeline orders their accesses.
    let mut arena = unsafe { shared::Arena::new() };
    let a_tiles = arena.tile(STAGES * tile, DEPTH, DEPTH + PADDING);
    let b_tiles = arena.tile(STAGES * DEPTH, tile, tile + PADDING);
    let tiles = |stage| {
        (a_tiles.block(stage * tile, 0, tile, DEPTH), b_tiles.block(stage * DEPTH, 0, DEPTH, tile))
    };
    let mut sums = Fragment::<T, HALF, HELD>::zeros();
    pipeline::<H>(
        STAGES,
        (k as usize).div_ceil(DEPTH),
        |step, stage| {
            load_tile::<H, T>(tiles(stage).0, a.corner(0, step * DEPTH), THREADS);
            load_tile::<H, T>(tiles(stage).1, b.corner(step * DEPTH, 0), THREADS);
        },
        |_, stage| {
            let (a, b) = tiles(stage);
            sums.add_product::<H>(a.block(top, 0, HALF, DEPTH), b.block(0, left, DEPTH, HALF));
        },
    );
    sums.store(stack(c, [m, n], member, 1).corner(row + top, column + left));
}
