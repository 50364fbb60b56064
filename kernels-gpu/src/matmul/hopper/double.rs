//! The product of `f64` matrices of any strides.

use super::{
    THREADS, TILE, shared_bytes, specialise,
    sums::{DEPTH, Sums},
};
use crate::matmul::{
    Fragment, Schedule,
    staging::{Layout, Loader, prefetch},
};
use core::array::from_fn;
use cuda_std::{
    Hopper,
    hopper::{Pipeline, warpgroup},
    prelude::*,
};

const STAGES: usize = 5;
type Ring = Pipeline<f64, STAGES, 1>;

/// The room for `width` rows of A or columns of B in a stage.
const fn room(width: usize) -> usize {
    Loader::<f64, true>::room([DEPTH, width])
}

/// The lengths of a stage and of a warp's scratch.
const fn lengths<const ROWS: usize>() -> [usize; 2] {
    [room(2 * ROWS) + room(TILE), Part::<ROWS>::SCRATCH]
}

/// A warp's part of a tile: `ROWS` x 32.
type Part<const ROWS: usize> = Fragment<f64, ROWS, ROWS>;

/// The product, for any strides.
///
/// # Safety
/// The shapes agree, `c` overlaps neither operand nor itself, and `partials` suits `schedule`,
/// whose tile is `2 * ROWS` x [`TILE`].
#[kernel(
    threads = THREADS,
    resident = 1,
    tier = Hopper,
    shared = shared_bytes::<f64, f64, STAGES>(lengths::<ROWS>()),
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
    let produce = |mut ring: Ring| {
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
    let consume = |mut ring: Ring, group, scratch| {
        let (top, left) = (ROWS * group, 32 * warpgroup::warp_rank());
        for job in schedule.own_jobs(1) {
            let (mut sums, lane) = (Part::<ROWS>::zeros(), warp::lane());
            let mut multiply = |[a, b]: [Layout; 2]| {
                let (g, t) = (lane / 4, lane % 4);
                let a = |stage, band: usize| {
                    let a = a.tile(rooms(stage)[0]).corner(t, top + g);
                    from_fn(|i| a.read(i / 2 * 4, 16 * band + i % 2 * 8))
                };
                let b = |stage, strip: usize| {
                    let b = b.tile(rooms(stage)[1]).corner(t, left + g);
                    from_fn(|i| b.read(4 * i, 8 * strip))
                };
                let Sums(pieces) = Sums::of_job(&mut ring, lane, job.depth, ROWS / 16, a, b);
                sums =
                    Part::from_own_chunks(|i, j| f64::chunk(|e| pieces[i / 2][j][i % 2 * 2 + e]));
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
            64 => specialise::<_, _, _, _, 72, 216>(
                lengths::<ROWS>(),
                warpgroup::SIZE,
                produce,
                consume,
            ),
            _ => specialise::<_, _, _, _, 104, 200>(
                lengths::<ROWS>(),
                warpgroup::SIZE,
                produce,
                consume,
            ),
        }
    }
}
