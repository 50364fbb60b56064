//! The product of `bf16` matrices, summed in `f32`.

use super::{CLUSTER, THREADS, shared_bytes, specialise};
use crate::matmul::Schedule;
use core::{array::from_fn, hint::select_unpredictable as select};
use cuda_std::{
    Hopper, Shared,
    hopper::{
        Accumulator, Bf16, Half, LINE, Pipeline, Swizzled,
        bulk::{TensorMap, copy_square},
    },
    prelude::*,
};

/// The side of a tile of [`matmul_half`].
pub const HALF_TILE: usize = 256;

/// The slabs of A and of B in a stage.
const A_SLABS: usize = HALF_TILE / CLUSTER / LINE;
const B_SLABS: usize = HALF_TILE / LINE;
const STAGE_LEN: usize = (A_SLABS + B_SLABS) * LINE * LINE;

const STAGES: usize = 4;
type Ring = Pipeline<Bf16, STAGES, CLUSTER>;

/// The steps over which the result of one job is written during the next.
const INSTALMENTS: usize = 8;

/// The product of the matrices that two tensor maps describe. `A` says whether the rows of the
/// first map run along k, and `B` the same of the second.
///
/// # Safety
/// The shapes agree and have some depth, `c` has contiguous rows and overlaps neither operand nor
/// itself, and `partials` suits `schedule`, whose tile is [`HALF_TILE`] square. The grid
/// is of clusters of [`CLUSTER`].
#[kernel(
    threads = THREADS,
    resident = 1,
    tier = Hopper,
    shared = shared_bytes::<Bf16, u8, STAGES>([STAGE_LEN, 0]),
    instances(A = [true, false], B = [true, false]),
)]
pub unsafe fn matmul_half<const A: bool, const B: bool>(
    factors: [f32; 2],
    #[grid_constant] a: &TensorMap,
    #[grid_constant] b: &TensorMap,
    c: Matrix<Bf16>,
    schedule: Schedule,
    partials: Matrix<f32>,
) {
    let block = thread::block_rank() % CLUSTER;
    let produce = |mut ring: Ring| {
        for job in schedule.own_jobs(CLUSTER) {
            for k in thread::stride(job.k, job.k + job.depth, LINE) {
                let (stage, full) = ring.fill_in_bulk();
                let (a_tile, b_tile) = tiles::<A, B>(stage);
                let corner = |k_major, first| if k_major { [first, k] } else { [k, first] };
                for slab in 0..A_SLABS {
                    let row = job.row + (block * A_SLABS + slab) * LINE;
                    copy_square::<_, 1>(a_tile.slabs(slab, 1).elements(), a, corner(A, row), full);
                }
                for own in 0..B_SLABS / CLUSTER {
                    let slab = own * CLUSTER + block;
                    let corner = corner(B, job.column + slab * LINE);
                    let target = b_tile.slabs(slab, 1).elements();
                    copy_square::<_, CLUSTER>(target, b, corner, full);
                }
            }
        }
    };
    let consume = |mut ring: Ring, group: usize, _| {
        let top = (block * A_SLABS + group) * LINE + warp::rank() % 4 * 16;
        let lane = warp::lane();
        // The lane's first element in a tile.
        let (row, column) = (top + lane / 4, lane % 4 * 2);
        let (mut sums, mut rounded) = (Accumulator::<128>::zeros(), Rounded::nothing(c));
        for job in schedule.own_jobs(CLUSTER) {
            let steps = job.depth.div_ceil(LINE);
            let mut multiply = |step: usize| {
                let (a, b) = tiles::<A, B>(ring.take());
                sums.begin();
                for k in (0..LINE / 16).map(|i| 16 * i) {
                    sums.multiply(a.slabs(group, 1), b, k, step + k > 0);
                }
                sums.commit();
                sums.wait::<1>();
                if step > 0 {
                    ring.release::<1>(lane);
                }
            };
            for step in 0..INSTALMENTS {
                if step == 0 || step < steps {
                    multiply(step);
                }
                rounded.write(step);
            }
            (INSTALMENTS..steps).for_each(multiply);
            sums.wait::<0>();
            ring.release::<0>(lane);

            rounded = match job.partial {
                None => Rounded::new(
                    sums.values(),
                    factors,
                    c.corner(job.row + row, job.column + column),
                ),
                Some(first) => {
                    let own = partials.row_major().corner(first + row, column);
                    for pair in 0..64 {
                        let [row, column] = place(pair);
                        let [low, high] =
                            [0, 1].map(|e| u64::from(sums.values()[2 * pair + e].to_bits()));
                        own.run(row, column, 2).cast().write(0, high << 32 | low);
                    }
                    Rounded::nothing(c)
                }
            };
        }
        (0..INSTALMENTS).for_each(|instalment| rounded.write(instalment));
    };
    // SAFETY: the attribute asks for these threads and this ring.
    unsafe { specialise::<_, u8, _, _, 40, 232>([STAGE_LEN, 0], 1, produce, consume) }
}

#[inline]
fn tiles<const A: bool, const B: bool>(
    stage: Shared<Bf16>,
) -> (Swizzled<Bf16, A, LINE>, Swizzled<Bf16, B, LINE>) {
    (Swizzled::new(stage).slabs(0, A_SLABS), Swizzled::new(stage).slabs(A_SLABS, B_SLABS))
}

/// Where a lane's pair of sums lies, from its first.
#[inline]
fn place(pair: usize) -> [usize; 2] {
    [pair % 2 * 8, pair / 2 * 8]
}

/// A lane's part of a result, which waits in registers while the tensor cores go on.
struct Rounded {
    pairs: [u32; 64],
    /// From the lane's first element on.
    target: Matrix<Bf16>,
    /// How far the target reaches in each of the lane's two rows.
    reach: [u32; 2],
    /// Whether the whole warp's part lies inside aligned rows.
    regular: bool,
}

impl Rounded {
    #[inline]
    fn nothing(target: Matrix<Bf16>) -> Self {
        Self { pairs: [0; 64], target: target.row_major(), reach: [0; 2], regular: false }
    }

    /// `alpha * sums + beta * target`.
    #[inline]
    fn new(sums: &[f32; 128], [alpha, beta]: [f32; 2], target: Matrix<Bf16>) -> Self {
        let target = target.row_major();
        let reach = [0, 8].map(|row| if row < target.rows() { target.columns() as u32 } else { 0 });
        let inside = reach[1] as usize > place(63)[1] + 1;
        let start = target.as_ptr().addr() - 4 * (warp::lane() % 4);
        let regular = warp::ballot(inside && start.is_multiple_of(8)) == warp::ALL;
        let round = |pair: usize, old: [f32; 2]| {
            bytemuck::cast(Bf16::pair::<Hopper>(
                [0, 1].map(|e| sums[2 * pair + e].mul_add(alpha, old[e])),
            ))
        };
        let old = |pair: usize| {
            let [row, column] = place(pair);
            [column, column + 1].map(|column| match (column as u32) < reach[pair % 2] {
                true => beta * target.read(row, column).to_f32(),
                false => 0.0,
            })
        };
        let pairs = match beta {
            0.0 => from_fn(|pair| round(pair, [0.0; 2])),
            _ => from_fn(|pair| round(pair, old(pair))),
        };
        Self { pairs, target, reach, regular }
    }

    /// Writes one of the [`INSTALMENTS`].
    #[inline]
    fn write(&self, instalment: usize) {
        let first = instalment * 64 / INSTALMENTS;
        if self.regular {
            // Neighbouring lanes trade pairs. One gets four columns, the other four of the next 8.
            let odd = warp::lane() % 2;
            for pair in (0..32 / INSTALMENTS).map(|i| first + i / 2 * 4 + i % 2) {
                let (left, right) = (self.pairs[pair], self.pairs[pair + 2]);
                let other = warp::shuffle(select(odd == 1, left, right), warp::lane() ^ 1);
                let (low, high) = (select(odd == 1, other, left), select(odd == 1, right, other));
                let [row, column] = place(pair);
                let run = self.target.corner(0, 6 * odd).run(row, column, 4).cast();
                run.write(0, u64::from(high) << 32 | u64::from(low));
            }
        } else if self.reach[0] > 0 {
            for pair in first..first + 64 / INSTALMENTS {
                let ([row, column], values) =
                    (place(pair), bytemuck::cast::<_, [Bf16; 2]>(self.pairs[pair]));
                for e in 0..2 {
                    if ((column + e) as u32) < self.reach[pair % 2] {
                        self.target.write(row, column + e, values[e]);
                    }
                }
            }
        }
    }
}
