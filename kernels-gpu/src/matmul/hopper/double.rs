//! The product of `f64` matrices.

use super::{Ring, THREADS, TILE, specialise};
use crate::matmul::{
    Fragment, PADDING, Schedule,
    staging::{Loader, prefetch, runs_along_rows},
};
use cuda_std::{Hopper, Shared, hopper::warpgroup, prelude::*};

const DEPTH: usize = 16;
/// The room for one operand in a stage.
const ROOM: usize = TILE * (DEPTH + PADDING);

/// A warp's part of a tile.
type Sums = Fragment<f64, 64, 64>;

/// The product, for any strides.
///
/// # Safety
/// The shapes agree, `c` overlaps neither operand nor itself, and `partials` suits `schedule`,
/// whose tile is [`TILE`] square.
#[kernel(threads = THREADS, resident = 1, tier = Hopper, shared = Ring::<f64>::bytes(2 * ROOM))]
pub unsafe fn matmul_double(
    factors: [f64; 2],
    a: Matrix<f64>,
    b: Matrix<f64>,
    c: Matrix<f64>,
    schedule: Schedule,
    partials: Matrix<f64>,
) {
    let k_major = [a, b.t()].map(runs_along_rows);
    let produce = |mut ring: Ring<f64>| {
        for job in schedule.own_jobs(1) {
            let [a, b] = job.operands(a, b);
            let mut loaders = [(a, k_major[0]), (b.t(), k_major[1])].map(|(source, k_major)| {
                let source = source.clip(0, 0, TILE, usize::MAX);
                let (source, shape) =
                    if k_major { (source, [TILE, DEPTH]) } else { (source.t(), [DEPTH, TILE]) };
                Loader::new(source, shape, warpgroup::SIZE)
            });
            for _ in 0..job.depth.div_ceil(DEPTH) {
                ring.fill(|stage| {
                    for (index, loader) in loaders.iter_mut().enumerate() {
                        if k_major[index] {
                            loader.load::<Hopper>(tile(stage, index, true), warpgroup::SIZE);
                            loader.advance(0, DEPTH);
                        } else {
                            loader.load::<Hopper>(tile(stage, index, false).t(), warpgroup::SIZE);
                            loader.advance(DEPTH, 0);
                        }
                    }
                });
            }
            let (c, [_, beta]) = job.target(factors, c, partials);
            if beta != 0.0 {
                prefetch(c, [TILE; 2], thread::rank(), warpgroup::SIZE);
            }
        }
    };
    let consume = |mut ring: Ring<f64>, group| {
        // Two warps share a tensor core. They lie apart both ways, so that in a tile of half the
        // rows or half the columns each has it to itself.
        let (top, left) = (64 * group, (warp::rank() + 2 * group) % 4 * Sums::COLUMNS);
        for job in schedule.own_jobs(1) {
            let idle = !c.contains(job.row + top, job.column + left);
            let mut sums = Sums::zeros();
            for _ in 0..job.depth.div_ceil(DEPTH) {
                let stage = ring.take();
                if !idle {
                    let a = tile(stage, 0, k_major[0]).block(top, 0, 64, DEPTH);
                    let b = tile(stage, 1, k_major[1]).block(left, 0, Sums::COLUMNS, DEPTH);
                    sums.add_product::<Hopper>(a, b.t());
                }
                ring.release();
            }
            let (c, factors) = job.target(factors, c, partials);
            sums.update(c.corner(top, left), factors);
        }
    };
    // SAFETY: the attribute asks for these threads and this ring.
    unsafe { specialise::<_, 1, 88, 208>(2 * ROOM, warpgroup::SIZE, produce, consume) }
}

/// The [`TILE`] x [`DEPTH`] part of operand `index` in a stage. It lies the way its source does.
#[inline]
fn tile(stage: Shared<f64>, index: usize, k_major: bool) -> Tile<f64> {
    let room = stage.part(index * ROOM, ROOM);
    match k_major {
        true => room.matrix(TILE, DEPTH, DEPTH + PADDING),
        false => room.matrix(DEPTH, TILE, TILE + PADDING).t(),
    }
}
