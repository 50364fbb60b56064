//! A matrix times a vector, which only the speed of memory limits.

use super::{Schedule, element::update, staging::runs_along_rows};
use core::array::from_fn;
use cuda_std::{copy, prelude::*};

/// The threads of a block of [`times_vector`].
pub const VECTOR_THREADS: usize = 256;

/// A thread has this many rows, and reads this many elements of each at a time.
pub const VECTOR_REACH: usize = 4;

/// The product with a single column `x`, for any strides.
///
/// The threads of a block form a rectangle over rows and k, whose shape follows from the rows of a
/// tile. Neighbouring threads read neighbouring elements, whichever way `a` lies.
///
/// # Safety
/// The shapes agree, `y` overlaps neither operand nor itself, and `partials` suits `schedule`. The
/// rows of its tile are [`VECTOR_REACH`] times a divisor of [`VECTOR_THREADS`].
#[kernel(
    threads = VECTOR_THREADS,
    resident = 2,
    shared = shared::bytes::<T>(VECTOR_REACH * VECTOR_THREADS),
    instances(T = [f32, f64]),
)]
pub unsafe fn times_vector<T: Real>(
    factors: [T; 2],
    a: Matrix<T>,
    x: Matrix<T>,
    y: Matrix<T>,
    schedule: Schedule,
    partials: Matrix<T>,
) {
    let (rank, down) = (thread::rank(), schedule.tile()[0] / VECTOR_REACH);
    let along = VECTOR_THREADS >> down.trailing_zeros();
    // The bits of a rank that count along k, and the thread's place in the rectangle.
    let (k_bits, row, first) = match runs_along_rows(a) {
        true => (along - 1, rank >> along.trailing_zeros(), rank & (along - 1)),
        false => (VECTOR_THREADS - down, rank & (down - 1), rank >> down.trailing_zeros()),
    };
    // SAFETY: the attribute asks for this tile, and barriers part its writes and reads.
    let board = unsafe { shared::Arena::new() }.tile(VECTOR_REACH, VECTOR_THREADS, VECTOR_THREADS);

    for job in schedule.own_jobs(1) {
        let [a, x] = job.operands(a, x);
        // A row past the end repeats the last one, so that the loop needs no test of it.
        let rows: [_; VECTOR_REACH] = from_fn(|i| a.corner((row + i * down).min(a.rows() - 1), 0));
        let mut sums = [T::ZERO; VECTOR_REACH];
        for k in thread::stride(first, job.depth, VECTOR_REACH * along) {
            let left = (job.depth - k) as u32;
            let read = |line: Matrix<T>| -> [T; VECTOR_REACH] {
                let rest = line.corner(0, thread::opaque(k));
                from_fn(|j| {
                    let inside = ((j * along) as u32) < left;
                    copy::fetch(rest.corner(0, j * along).run(0, 0, inside.into()))
                })
            };
            let (left, right) = (rows.map(read), read(x.t()));
            for j in 0..VECTOR_REACH {
                sums = from_fn(|i| left[i][j].mul_add(right[j], sums[i]));
            }
        }
        for distance in (0..VECTOR_THREADS.ilog2()).map(|bit| 1 << bit) {
            if k_bits & distance == 0 {
                continue;
            } else if distance < warp::SIZE {
                sums = sums.map(|sum| sum + warp::shuffle(sum, rank ^ distance));
            } else {
                (0..VECTOR_REACH).for_each(|i| board.write(i, rank, sums[i]));
                thread::sync_threads();
                sums = from_fn(|i| sums[i] + board.read(i, rank ^ distance));
                thread::sync_threads();
            }
        }
        if first == 0 {
            let (y, factors) = job.target(factors, y, partials);
            update(y, factors, VECTOR_REACH, |i| ([row + i * down, 0], sums[i]));
        }
    }
}
