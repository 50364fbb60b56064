//! The last step of a product that was cut along k.

use super::{Schedule, element::update};
use cuda_std::{
    Hopper, Portable,
    hopper::{Bf16, Element},
    prelude::*,
};

/// The loads that a thread has in flight.
const BATCH: usize = 8;

/// The lanes that share the slices of one chunk.
#[inline]
fn ways(schedule: Schedule) -> usize {
    schedule.slices().div_ceil(BATCH).next_power_of_two().min(16)
}

/// The threads that [`sum_slices`] takes, where the sums are of type `T`.
pub fn summing_threads<T: Real>(schedule: Schedule) -> usize {
    let [rows, columns] = schedule.tile();
    schedule.sliced_tiles() * rows * columns / T::CHUNK * ways(schedule)
}

/// Adds up the slices of each sliced tile, and gives `c` the result. On the Hopper tier it starts
/// sooner.
///
/// # Safety
/// `partials` has aligned rows and holds the sums of `schedule`, whose tile has a power of two as
/// each side. The grid covers [`summing_threads`].
#[kernel(
    threads = 128,
    tier = H,
    instances(T = [f32, f64], H = [Portable, Hopper]),
    instances(T = [Bf16], H = [Hopper]),
)]
#[allow(clippy::extra_unused_type_parameters, reason = "the attribute uses the tier")]
pub unsafe fn sum_slices<T: Element, H: Tier>(
    factors: [<T as Element>::Sum; 2],
    c: Matrix<T>,
    schedule: Schedule,
    partials: Matrix<<T as Element>::Sum>,
) {
    let ([rows, columns], ways) = (schedule.tile(), ways(schedule));
    let way = thread::grid_rank() & (ways - 1);
    let index = (thread::grid_rank() >> ways.trailing_zeros()) * T::Sum::CHUNK;
    let (line, column) = (index >> columns.trailing_zeros(), index & (columns - 1));
    if line >= schedule.sliced_tiles() * rows {
        return;
    }
    let job = schedule.first_slice((line >> rows.trailing_zeros()) as u32);
    let (c, row) = (c.corner(job.row, job.column), line & (rows - 1));

    let zeros = T::Sum::chunk(|_| T::Sum::ZERO);
    let mut sums = zeros;
    let slices = if c.contains(row, column) { schedule.slices() } else { 0 };
    for first in thread::stride(way, slices, BATCH * ways) {
        let terms: [_; BATCH] = core::array::from_fn(|i| {
            let slice = first + i * ways;
            let line = line + slice * schedule.sliced_tiles() * rows;
            if slice < slices { partials.row_major().read_chunk(line, column) } else { zeros }
        });
        for term in &terms {
            sums = T::Sum::chunk(|e| sums[e] + term[e]);
        }
    }
    for distance in (0..4).map(|bit| 1 << bit) {
        if distance < ways {
            sums = T::Sum::chunk(|e| sums[e] + warp::shuffle(sums[e], warp::lane() ^ distance));
        }
    }
    if way == 0 {
        update(c, factors, T::Sum::CHUNK, |e| ([row, column + e], sums[e]));
    }
}
