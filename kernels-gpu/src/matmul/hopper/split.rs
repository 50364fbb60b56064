//! The product of `f32` matrices, each the sum of three in `bf16`, or roughly of two in `f16`.

use super::{
    THREADS, TILE,
    pack::{DEPTH, Piece, notes, piece_len, pieces, refused},
    shared_bytes, specialise,
};
use crate::matmul::{Fragment, Schedule, TileShape, schedule::Job, staging::prefetch, tiled};
use cuda_std::{
    Hopper,
    hopper::{Accumulator, Bf16, F16, Half, Pipeline, bulk, warpgroup},
    prelude::*,
};

/// The parts of A and of B whose products matter, smallest first. Part 0 is the high one.
const TERMS: [[usize; 2]; 6] = [[2, 0], [0, 2], [1, 1], [1, 0], [0, 1], [0, 0]];

/// Of two parts, the terms from this one on matter.
const FIRST_ROUGH_TERM: usize = 3;

/// A warp's part of a tile.
type Sums = Fragment<f32, 16, 64>;

/// The lengths of a stage and of a warp's scratch.
const fn lengths<T: Half>() -> [usize; 2] {
    [2 * piece_len::<T>(), Sums::SCRATCH]
}

/// The bytes that a block needs to learn whether the operands were refused.
const BOARD: usize = 64;

/// The product of the operands that [`pack`](super::pack()) wrote, unless it refused them.
///
/// Tensor cores round towards zero, so they sum only one step at a time. The steps are added up in
/// ordinary arithmetic, by one warpgroup while the other has the tensor cores.
///
/// # Safety
/// `packed` holds operands of this `depth` whose product has the shape of `c`, which does not
/// overlap itself. `partials` suits `schedule`, whose tile is [`TILE`] square.
#[kernel(
    threads = THREADS,
    resident = 1,
    tier = Hopper,
    shared = shared_bytes::<T, f32, STAGES>(lengths::<T>()) + BOARD,
    instances(T = [Bf16], STAGES = [4]),
    instances(T = [F16], STAGES = [6]),
)]
pub unsafe fn matmul_split<T: Half, const STAGES: usize>(
    factors: [f32; 2],
    packed: Global<T>,
    depth: usize,
    c: Matrix<f32>,
    schedule: Schedule,
    partials: Matrix<f32>,
) {
    let (len, taken) = (piece_len::<T>(), shared_bytes::<T, f32, STAGES>(lengths::<T>()));
    // SAFETY: the attribute asks for the board.
    if T::BRAIN && refused(packed.cast(), unsafe { board(taken) }) {
        return;
    }
    // The first pieces of A and of B in a job.
    let firsts = |job: Job| {
        [pieces(job.row, depth), pieces(c.rows(), depth) + pieces(job.column, depth)]
            .map(|tile| tile + job.k / DEPTH)
    };
    let produce = |mut ring: Pipeline<T, STAGES, 1>| {
        for job in schedule.own_jobs(1) {
            let firsts = firsts(job);
            for step in 0..job.depth.div_ceil(DEPTH) {
                let (stage, full) = ring.fill_in_bulk();
                for index in 0..2 {
                    let piece = packed.part((firsts[index] + step) * len, len);
                    bulk::copy(stage.part(index * len, len), piece, full);
                }
            }
        }
    };
    let consume = |mut ring: Pipeline<T, STAGES, 1>, group: usize, scratch| {
        let (lane, mut products) = (warp::lane(), Accumulator::<64>::zeros());
        let first_term = if T::BRAIN { 0 } else { FIRST_ROUGH_TERM };
        for job in schedule.own_jobs(1) {
            let (c, factors) = job.target(factors, c, partials);
            let (mut sums, steps) = ([0.0; 64], job.depth.div_ceil(DEPTH));
            let scales = firsts(job).map(|first| notes(packed).part(first, steps).cast::<f32>());
            for left in (0..steps).rev() {
                let stage = ring.take();
                let [a, b] = [0, 1].map(|i| Piece::new(stage.part(i * len, len)));
                products.begin();
                for index in first_term..TERMS.len() {
                    let [i, j] = TERMS[index];
                    for k in (0..DEPTH / 16).map(|i| 16 * i) {
                        products.multiply(
                            a.slabs(2 * i + group, 1),
                            b.slabs(2 * j, 2),
                            k,
                            index + k > first_term,
                        );
                    }
                }
                products.commit();
                let [a, b] =
                    scales.map(|all| if T::BRAIN { 1.0 } else { all.read(steps - 1 - left) });
                if factors[1] != 0.0 && left == (steps - 1).min(3) {
                    let rank = thread::rank() - warpgroup::SIZE;
                    prefetch(c, [TILE; 2], rank, 2 * warpgroup::SIZE);
                }
                products.wait::<0>();
                ring.release::<0>(lane);
                for (sum, product) in sums.iter_mut().zip(products.values()) {
                    *sum = product.mul_add(a * b, *sum);
                }
            }
            let chunk = |i, j| f32::chunk(|e| sums[8 * j + 2 * i + e / 2 * 4 + e % 2]);
            let top = 64 * group + warp::rank() % 4 * 16;
            Sums::from_own_chunks(chunk).update(c.corner(top, 0), factors, 1, scratch);
        }
    };
    // SAFETY: the attribute asks for these threads and this ring.
    unsafe { specialise::<_, _, _, _, 40, 232>(lengths::<T>(), 1, produce, consume) }
}

const PLAIN: usize = TileShape::of::<f32, Hopper, 64, 64>().shared_bytes::<f32>();

/// Stands in for [`matmul_split`] where that does nothing, with the arithmetic of
/// [`matmul`](crate::matmul::matmul), half a tile at a time.
///
/// # Safety
/// As for `matmul_split`. `packed` was made from `a` and `b`, which `c` does not overlap.
#[kernel(threads = tiled::THREADS, resident = 2, tier = Hopper, shared = PLAIN + BOARD)]
pub unsafe fn matmul_refused(
    factors: [f32; 2],
    a: Matrix<f32>,
    b: Matrix<f32>,
    c: Matrix<f32>,
    schedule: Schedule,
    partials: Matrix<f32>,
    packed: Global<Bf16>,
) {
    // SAFETY: the attribute asks for these threads and this memory.
    unsafe {
        if refused(packed, board(PLAIN)) {
            for job in schedule.own_jobs(1) {
                for left in thread::stride(0, thread::opaque(TILE), TILE / 2) {
                    let (half, partials) =
                        (Job { column: job.column + left, ..job }, partials.corner(0, left));
                    let matrices = [a, b, c, partials];
                    tiled::multiply::<f32, Hopper, 64, 64>(half, false, factors, matrices);
                    // The next half loads into what a slower warp may still be using.
                    thread::sync_threads();
                }
            }
        }
    }
}

/// # Safety
/// The block has [`BOARD`] bytes of shared memory beyond the first `taken`.
#[inline]
unsafe fn board(taken: usize) -> Shared<u32> {
    unsafe { shared::Arena::new() }.take::<u8>(taken + BOARD).part(taken, BOARD).cast()
}
