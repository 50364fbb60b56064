//! The product of `f64` matrices with aligned rows.
//!
//! A large product runs at the card's power limit, so its speed is a matter of energy. Here the copy
//! engine brings the operands, B once for two blocks, and the threads read whole chunks. For that the
//! tensor cores compute `cᵀ = bᵀ aᵀ`, with rows, columns and k in the order that suits the banks.

use super::{
    CLUSTER, THREADS, TILE, shared_bytes, specialise,
    sums::{DEPTH, Sums},
};
use crate::matmul::Schedule;
use core::array::from_fn;
use cuda_std::{
    Chunk, Hopper, copy,
    hopper::{
        Pipeline,
        bulk::{TensorMap, copy_square, prefetch},
        swizzle, warpgroup,
    },
    prelude::*,
};

/// A stage has this many squares down a tile of A, and then as many across a tile of B.
const SQUARES: usize = TILE / DEPTH;
const SQUARE_LEN: usize = DEPTH * DEPTH;
const LENGTHS: [usize; 2] = [2 * SQUARES * SQUARE_LEN, 0];
const STAGES: usize = 7;

type Ring = Pipeline<f64, STAGES, CLUSTER>;
type Pair = Chunk<f64, 2>;

/// The product of the matrices that two tensor maps describe.
///
/// # Safety
/// The shapes agree, `c` has aligned rows of whole chunks and overlaps neither operand nor itself,
/// and `partials` suits `schedule`, whose tile is `CLUSTER * TILE` x [`TILE`]. The grid is of
/// clusters of [`CLUSTER`].
#[kernel(
    threads = THREADS,
    resident = 1,
    tier = Hopper,
    shared = shared_bytes::<f64, u8, STAGES>(LENGTHS),
)]
pub unsafe fn matmul_mapped(
    factors: [f64; 2],
    #[grid_constant] a: &TensorMap,
    #[grid_constant] b: &TensorMap,
    c: Matrix<f64>,
    schedule: Schedule,
    partials: Matrix<f64>,
) {
    let block = thread::block_rank() % CLUSTER;
    let produce = |mut ring: Ring| {
        for job in schedule.own_jobs(CLUSTER) {
            for k in thread::stride(job.k, job.k + job.depth, DEPTH) {
                let (stage, full) = ring.fill_in_bulk();
                let square = |index| stage.part(index * SQUARE_LEN, SQUARE_LEN);
                for i in 0..thread::opaque(SQUARES) {
                    copy_square::<_, 1>(
                        square(i),
                        a,
                        [job.row + block * TILE + i * DEPTH, k],
                        full,
                    );
                }
                for j in thread::stride(block, SQUARES, CLUSTER) {
                    let corner = [k, job.column + j * DEPTH];
                    copy_square::<_, CLUSTER>(square(SQUARES + j), b, corner, full);
                }
            }
            let old = c.row_major().clip(job.row + block * TILE, job.column, TILE, TILE);
            if factors[1] != 0.0 && job.partial.is_none() {
                (0..old.rows()).for_each(|row| prefetch(old.run(row, 0, old.columns())));
            }
        }
    };
    let consume = |mut ring: Ring, group: usize, _| {
        // A warp has 32 x 64 elements.
        let (top, left) = (32 * warpgroup::warp_rank(), 64 * group);
        let lane = warp::lane();
        let (g, t) = (lane / 4, lane % 4);
        // A lane takes k = 2t, 2t + 1, 2t + 8 and 2t + 9. In B it reads columns 2g and 2g + 1.
        let in_a = [t, t + 4].map(|chunk| place(top, row_of(g), chunk));
        let in_b = [2 * t, 2 * t + 1].map(|k| place(TILE + left, k, g));
        let bands = |stage: Shared<f64>, band: usize| {
            let pairs: [Pair; 4] =
                from_fn(|i| stage.cast().read(in_b[i % 2] + place(DEPTH * band + i / 2 * 8, 0, 0)));
            from_fn(|i| pairs[i / 2][i % 2])
        };
        let strips = |stage: Shared<f64>, strip: usize| {
            let pairs: [Pair; 2] = from_fn(|i| stage.cast().read(in_a[i] + place(8 * strip, 0, 0)));
            from_fn(|i| pairs[i / 2][i % 2])
        };
        for job in schedule.own_jobs(CLUSTER) {
            let sums = Sums::of_job(&mut ring, lane, job.depth, 4, bands, strips);
            let (c, factors) = schedule.again(job).target(factors, c, partials);
            update(c.corner(block * TILE + top, left), factors, &sums);
        }
    };
    // SAFETY: the attribute asks for these threads and this ring.
    unsafe { specialise::<_, u8, _, _, 40, 232>(LENGTHS, 1, produce, consume) }
}

/// Where `chunk` of line `first + line` lies in a stage, in chunks. `first` is a multiple of 8.
#[inline]
fn place(first: usize, line: usize, chunk: usize) -> usize {
    (first + line) * DEPTH / 2 + swizzle(line, chunk)
}

/// The row, of eight, that stands for column `index` of the tensor cores' product.
#[inline]
fn row_of(index: usize) -> usize {
    index % 2 * 4 + index / 2
}

/// `c = alpha * sums + beta * c`, as far as `c` reaches. Where `beta` is zero, `c` is not read.
#[inline]
fn update(c: Matrix<f64>, [alpha, beta]: [f64; 2], Sums(sums): &Sums) {
    // Hidden, so that nothing that follows from it holds a register during the product.
    let lane = thread::opaque(warp::lane());
    let own = c.row_major().corner(row_of(lane % 4 * 2), lane / 4 * 2);
    let (rows, columns) = (own.rows().min(TILE) as u32, own.columns().min(TILE) as u32);
    let run = |i: usize, band: usize| {
        let (row, column) = (i / 2 * 8 + row_of(i % 2), DEPTH * band);
        let inside = ((row as u32) < rows) & ((column as u32) < columns);
        own.corner(row, column).run(0, 0, if inside { 2 } else { 0 })
    };
    for half in 0..2 {
        let mut old = [[f64::chunk(|_| 0.0); 4]; 4];
        if beta != 0.0 {
            old = from_fn(|i| from_fn(|band| copy::fetch(run(4 * half + i, band))));
        }
        for (i, old) in (4 * half..).zip(&old) {
            for band in 0..4 {
                let sum = |e: usize| sums[band][i / 2][2 * e + i % 2].mul_add(alpha, 0.0);
                let new = f64::chunk(|e| old[band][e].mul_add(beta, sum(e)));
                if !run(i, band).is_empty() {
                    run(i, band).cast().write(0, new);
                }
            }
        }
    }
}
