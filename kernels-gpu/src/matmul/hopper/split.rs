//! The product of `f32` matrices, each the sum of three in `bf16`.

use super::{
    Ring, THREADS, TILE,
    pack::{DEPTH, PIECE_LEN, Piece, packed_len},
    specialise,
};
use crate::matmul::{Fragment, Schedule, staging::prefetch};
use cuda_std::{
    Hopper,
    hopper::{Accumulator, Bf16, bulk, warpgroup},
    prelude::*,
};

/// The parts of A and of B whose products matter, smallest first. Part 0 is the high one.
const TERMS: [[usize; 2]; 6] = [[2, 0], [0, 2], [1, 1], [1, 0], [0, 1], [0, 0]];

/// The product of the operands that [`pack`](super::pack()) wrote, unless it refused them.
///
/// Tensor cores round towards zero, so they sum only one step at a time. The steps are added up in
/// ordinary arithmetic, by one warpgroup while the other has the tensor cores.
///
/// # Safety
/// `packed` holds operands of this `depth` whose product has the shape of `c`, which does not
/// overlap itself. `partials` suits `schedule`, whose tile is [`TILE`] square.
#[kernel(threads = THREADS, resident = 1, tier = Hopper, shared = Ring::<Bf16>::bytes(2 * PIECE_LEN))]
pub unsafe fn matmul_split(
    factors: [f32; 2],
    packed: Global<Bf16>,
    depth: usize,
    c: Matrix<f32>,
    schedule: Schedule,
    partials: Matrix<f32>,
    refused: Global<u32>,
) {
    if refused.read(0) != 0 {
        return;
    }
    let produce = |mut ring: Ring<Bf16>| {
        for job in schedule.own_jobs(1) {
            let b_start = packed_len(c.rows(), depth) + packed_len(job.column, depth);
            let starts = [packed_len(job.row, depth), b_start];
            for step in job.k / DEPTH..(job.k + job.depth).div_ceil(DEPTH) {
                let (stage, full) = ring.fill_in_bulk();
                for index in 0..2 {
                    let piece = packed.part(starts[index] + step * PIECE_LEN, PIECE_LEN);
                    bulk::copy(stage.part(index * PIECE_LEN, PIECE_LEN), piece, full);
                }
            }
        }
    };
    let consume = |mut ring: Ring<Bf16>, group: usize| {
        let mut products = Accumulator::<64>::zeros();
        for job in schedule.own_jobs(1) {
            let (c, factors) = job.target(factors, c, partials);
            let (mut sums, steps) = ([0.0; 64], job.depth.div_ceil(DEPTH));
            for left in (0..steps).rev() {
                let stage = ring.take();
                let [a, b] = [0, 1].map(|i| Piece::new(stage.part(i * PIECE_LEN, PIECE_LEN)));
                products.begin();
                for index in 0..TERMS.len() {
                    let [i, j] = TERMS[index];
                    for k in (0..DEPTH / 16).map(|i| 16 * i) {
                        products.multiply(
                            a.slabs(2 * i + group, 1),
                            b.slabs(2 * j, 2),
                            k,
                            index + k > 0,
                        );
                    }
                }
                products.commit();
                if factors[1] != 0.0 && left == (steps - 1).min(3) {
                    let rank = thread::rank() - warpgroup::SIZE;
                    prefetch(c, [TILE; 2], rank, 2 * warpgroup::SIZE);
                }
                products.wait::<0>();
                ring.release();
                for (sum, product) in sums.iter_mut().zip(products.values()) {
                    *sum += product;
                }
            }
            let chunk = |i, j| f32::chunk(|e| sums[8 * j + 2 * i + e / 2 * 4 + e % 2]);
            let top = 64 * group + warp::rank() % 4 * 16;
            Fragment::<f32, 16, 64>::from_own_chunks(chunk).update(c.corner(top, 0), factors);
        }
    };
    // SAFETY: the attribute asks for these threads and this ring.
    unsafe { specialise::<_, 1, 40, 232>(2 * PIECE_LEN, 1, produce, consume) }
}
