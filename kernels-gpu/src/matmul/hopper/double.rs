//! The product of `f64` matrices.

use super::{Ring, THREADS, TILE, shared_bytes, specialise};
use crate::matmul::{
    Fragment, Schedule,
    staging::{Layout, Loader, prefetch},
};
use cuda_std::{Hopper, hopper::warpgroup, prelude::*};

const DEPTH: usize = 16;

/// The room for `width` rows of A or columns of B in a stage.
const fn room(width: usize) -> usize {
    Loader::<f64, true>::room([DEPTH, width])
}

/// The lengths of a stage and of a warp's scratch.
const fn lengths<const ROWS: usize>() -> [usize; 2] {
    [room(2 * ROWS) + room(TILE), Sums::<ROWS>::SCRATCH]
}

/// A warp's part of a tile: `ROWS` x 32.
type Sums<const ROWS: usize> = Fragment<f64, ROWS, ROWS>;

/// The product, for any strides.
///
/// # Safety
/// The shapes agree, `c` overlaps neither operand nor itself, and `partials` suits `schedule`,
/// whose tile is `2 * ROWS` x [`TILE`].
#[kernel(
    threads = THREADS,
    resident = 1,
    tier = Hopper,
    shared = shared_bytes::<f64, f64>(lengths::<ROWS>()),
    instances(ROWS = [32, 64]),
)]
pub unsafe fn matmul_double<const ROWS: usize>(
    factors: [f64; 2],
    a: Matrix<f64>,
    b: Matrix<f64>,
    c: Matrix<f64>,
    schedule: Schedule,
    partials: Matrix<f64>,
) {
    // Both operands are seen with k down their columns.
    let loaders = |[a, b]: [Matrix<f64>; 2]| {
        let loader = |source: Matrix<f64>, width| {
            let source = source.clip(0, 0, usize::MAX, width);
            Loader::<f64, true>::new(source, [DEPTH, width], warpgroup::SIZE)
        };
        [loader(a.t(), 2 * ROWS), loader(b, TILE)]
    };
    let rooms = |stage: Shared<f64>| {
        [stage.part(0, room(2 * ROWS)), stage.part(room(2 * ROWS), room(TILE))]
    };
    let produce = |mut ring: Ring<f64>| {
        for job in schedule.own_jobs(1) {
            let mut loaders = loaders(job.operands(a, b));
            for _ in 0..job.depth.div_ceil(DEPTH) as u32 {
                ring.fill(|stage| {
                    for index in 0..2 {
                        loaders[index].load::<Hopper>(rooms(stage)[index]);
                        loaders[index].advance();
                    }
                });
            }
            if factors[1] != 0.0 && job.partial.is_none() {
                let (c, _) = schedule.again(job).target(factors, c, partials);
                prefetch(c, [2 * ROWS, TILE], thread::rank(), warpgroup::SIZE);
            }
        }
    };
    let consume = |mut ring: Ring<f64>, group, scratch| {
        // Two warps share a tensor core. They lie apart both ways, so that in a tile of half the
        // rows or half the columns each has it to itself.
        let (top, left) = (ROWS * group, (warpgroup::warp_rank() + 2 * group) % 4 * 32);
        for job in schedule.own_jobs(1) {
            let idle = !c.contains(job.row + top, job.column + left);
            let (mut sums, lane) = (Sums::<ROWS>::zeros(), warp::lane());
            let mut multiply = |layouts: [Layout; 2]| {
                for _ in 0..job.depth.div_ceil(DEPTH) as u32 {
                    let rooms = rooms(ring.take());
                    if !idle {
                        let a = layouts[0].tile(rooms[0]).block(0, top, DEPTH, ROWS);
                        let b = layouts[1].tile(rooms[1]).block(0, left, DEPTH, 32);
                        sums.add_product_as::<Hopper>(lane, a.t(), b);
                    }
                    ring.release::<0>(lane);
                }
            };
            let [a, b] = loaders([a, b]);
            a.with_layout(|a| b.with_layout(|b| multiply([a, b])));
            let (c, factors) = schedule.again(job).target(factors, c, partials);
            sums.update(c.corner(top, left), factors, 1, scratch);
        }
    };
    // SAFETY: the attribute asks for these threads and this ring.
    unsafe {
        match ROWS {
            64 => {
                specialise::<_, _, 1, 72, 216>(lengths::<ROWS>(), warpgroup::SIZE, produce, consume)
            }
            _ => specialise::<_, _, 1, 104, 200>(
                lengths::<ROWS>(),
                warpgroup::SIZE,
                produce,
                consume,
            ),
        }
    }
}
