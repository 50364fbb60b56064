//! Members too large for shared memory. A block takes each, and the factors lie in global memory,
//! padded with zeros to a multiple of [`ALIGNMENT`] rows and columns.

use super::{
    Job,
    answer::{Factored, Ledger, stack},
    eliminate::eliminate,
    panel::{MOST_ROWS, Tag, Tags},
    scaling::{Shifts, prepare},
    shelf::{Shelf, Spacing},
    small::PANEL,
    team::{BLOCK_THREADS, Block, Team, every},
    triangle::Pile,
};
use crate::{
    lu::{STEP, substitute},
    matmul::{Fragment, PADDING},
};
use cuda_std::{Hopper, Portable, copy, prelude::*};

/// The most threads in a block. Their number is a power of two, from a warp up.
pub const THREADS: usize = BLOCK_THREADS;

/// The side of the padded factors is a multiple of this.
pub const ALIGNMENT: usize = STEP;

/// The order `n` with its padding.
#[inline]
pub fn padded(n: u32) -> u32 {
    n.next_multiple_of(ALIGNMENT as u32)
}

/// The shared memory of [`factor_large`] with strips of `columns`.
pub fn factor_bytes<T>(n: u32, columns: usize) -> usize {
    let side = padded(n) as usize;
    team_bytes(side) + shared::bytes::<T>(side * (columns + PADDING))
}

/// The shared memory of [`solve_large`].
pub fn solve_bytes<T: Real>(job: Job) -> usize {
    let side = padded(job.n) as usize;
    team_bytes(side) + shared::bytes::<u32>(side) + shared::bytes::<T>(sides::<T>(job).len())
}

fn team_bytes(side: usize) -> usize {
    Block::<Portable>::SHARED_BYTES + shared::bytes::<u32>(side)
}

#[inline]
fn sides<T: Real>(job: Job) -> Spacing {
    Spacing::new::<T>(padded(job.n), job.chunks * T::CHUNK as u32, warp::SIZE as u32)
}

/// The block's member among the square ones of `elements`.
#[inline]
fn own<T: Real>(elements: Global<T>, side: u32) -> Matrix<T> {
    stack(elements, [side, side], thread::block_rank(), 1)
}

/// Factors matrices of order `n` into `factors`, with LAPACK's `pivots`. Those in `a` have the side
/// `given`, of which the rest is ignored.
///
/// It looks left: a strip of `2 * HALF` columns comes into shared memory with its rows in the order
/// so far, takes the updates of all earlier strips, is factored, and is written once.
///
/// # Safety
/// There is a block for each member, with [`factor_bytes`], that holds all rows at
/// [`MOST_ROWS`] to a thread. `a` is `factors` itself or apart from it.
#[kernel(
    threads = THREADS,
    resident = if H::HOPPER { 2 } else { 1 },
    tier = H,
    instances(T = [f32, f64], H = [Hopper], HALF = [16]),
    instances(T = [f64], H = [Hopper], HALF = [8]),
    instances(T = [f32, f64], H = [Portable], HALF = [8]),
)]
pub unsafe fn factor_large<T: Real, H: Tier, const HALF: usize>(
    n: u32,
    given: u32,
    a: Global<T>,
    factors: Global<T>,
    pivots: Global<u32>,
) {
    let (side, width) = (padded(n), 2 * HALF);
    let (a, factors) = (own(a, given), own(factors, side));
    // SAFETY: the launch has room for these pieces, and barriers part their writes and reads.
    let mut arena = unsafe { shared::Arena::new() };
    let (team, tags) = (Block::<H>::new(&mut arena), Tags(arena.take(side as usize)));
    let strip = arena.tile::<T>(side as usize, width, width + PADDING);
    tags.reset(team);

    for left in every(0, n, width as u32) {
        team.sync();
        for index in team.share(side * width as u32) {
            let (i, j) = (index / width, index % width);
            let (row, column) = (tags.get(i).origin(), left + j);
            let inside = ((row as u32) < n) & ((column as u32) < n);
            copy::start::<H, T, T>(strip.run(i, j, 1), a.run(row, column, inside.into()));
        }
        copy::commit::<H>();
        copy::wait::<H>(0);
        team.sync();

        for top in every(0, left as u32, STEP as u32) {
            let (l, solved) =
                (factors.block(0, top, side as usize, STEP), strip.block(top, 0, STEP, width));
            substitute::<T, H, true>(l.block(top, 0, STEP, STEP), solved);
            let first = top + STEP * (1 + warp::rank());
            for row in every(first as u32, side, (STEP * warp::count()) as u32) {
                let target = strip.block(row, 0, STEP, width);
                let mut part =
                    Fragment::<T, STEP, HALF>::from_chunks(|i, j| target.read_chunk(i, j));
                part.subtract_product::<H>(l.block(row, 0, STEP, STEP), solved);
                part.for_each(|i, j, chunk| target.write_chunk(i, j, chunk));
            }
            team.sync();
        }

        let steps = left as u32..n.min((left + width) as u32);
        eliminate::<T, PANEL, MOST_ROWS, 2>(team, strip, tags, steps, n, |swaps| {
            // The first threads have the strip's own columns to see to.
            let rank = team.size() - 1 - team.rank();
            for chunk in every(rank, (left / T::CHUNK) as u32, team.size()) {
                // Hidden, the first address is not worked out ahead and kept in a scarce register.
                swaps.apply(factors, thread::opaque(chunk) * T::CHUNK, |_| {});
            }
        });
        let across = width / T::CHUNK;
        for index in team.share(side * across as u32) {
            let (i, j) = (index / across, index % across * T::CHUNK);
            if ((left + j) as u32) < side {
                let mut pile = Pile::<T, 1>::new();
                pile.read(strip, j, |_| i);
                pile.write(factors, left + j, |_| i);
            }
        }
    }
    let pivots = pivots.part(thread::block_rank() * n as usize, n as usize);
    team.share(n).for_each(|step| pivots.write(step, tags.get(step).position() as u32));
}

/// Copies each matrix of `a` to the padded `scaled`, scales it there, and leaves in `shifts` and
/// `surveys` what [`solve_large`] needs to know.
///
/// # Safety
/// There is a block for each member, and for each a survey and two shifts a row.
#[kernel(threads = THREADS, shared = Block::<Portable>::SHARED_BYTES, instances(T = [f32, f64]))]
pub unsafe fn scale_large<T: Real>(
    job: Job,
    a: Global<T>,
    scaled: Global<T>,
    shifts: Global<i16>,
    surveys: Global<[u32; 4]>,
) {
    const BATCH: usize = 8;
    let side = padded(job.n);
    let (a, scaled) = (own(a, job.n), own(scaled, side));
    // SAFETY: the attribute asks for the team's room.
    let team = Block::<Portable>::new(&mut unsafe { shared::Arena::new() });
    for top in every((BATCH * warp::rank()) as u32, side, (BATCH * warp::count()) as u32) {
        for j in every(warp::lane() as u32, side, warp::SIZE as u32) {
            let batch: [T; BATCH] = core::array::from_fn(|i| a.read_or_zero(top + i, j));
            (0..BATCH).for_each(|i| scaled.write(top + i, j, batch[i]));
        }
    }
    team.sync();
    let survey = prepare(team, job, scaled, own_shifts(shifts, job));
    if team.rank() == 0 {
        surveys.write(thread::block_rank(), survey.into());
    }
}

#[inline]
fn own_shifts(shifts: Global<i16>, job: Job) -> Shifts<cuda_std::InGlobal> {
    let len = 2 * job.n as usize;
    Shifts(shifts.part(thread::block_rank() * len, len))
}

/// Finishes `job` as [`solve_small`](super::small::solve_small) does, from the `factors` and
/// `pivots` of the matrices that [`scale_large`] made.
///
/// # Safety
/// There is a block for each verdict, with [`solve_bytes`], and the arrays hold as many members.
#[kernel(threads = THREADS, resident = 2, instances(T = [f32, f64]))]
pub unsafe fn solve_large<T: Real>(
    job: Job,
    factors: Global<T>,
    pivots: Global<u32>,
    shifts: Global<i16>,
    surveys: Global<[u32; 4]>,
    b: Global<T>,
    x: Global<T>,
    determinants: Global<[f64; 2]>,
    verdicts: Global<u8>,
    undecided: Global<u32>,
) {
    let (n, side, member) = (job.n as usize, padded(job.n), thread::block_rank());
    // SAFETY: the launch has room for these pieces, and barriers part their writes and reads.
    let mut arena = unsafe { shared::Arena::new() };
    let (team, tags) = (Block::<Portable>::new(&mut arena), Tags(arena.take(side as usize)));
    let (swaps, spacing) = (arena.take::<u32>(side as usize), sides::<T>(job));
    let shelf = Shelf::new(arena.take(spacing.len()), spacing, thread::rank(), thread::count());

    for i in team.share(side) {
        swaps.write(i, if i < n { pivots.read(member * n + i) } else { i as u32 });
    }
    team.sync();
    for i in team.share(side) {
        // Undoing the swaps leads to the row that they brought here. No later one touched it.
        let origin = (0..i as u32).rev().fold(swaps.read(i), |row, step| {
            if swaps.read(step as usize) == row { step } else { row }
        });
        tags.set(i, Tag::new(swaps.read(i) as usize, origin as usize, i));
    }
    team.sync();

    let (lu, shifts) = (own(factors, side), own_shifts(shifts, job));
    let (survey, ledger) =
        (surveys.read(member).into(), Ledger { b, x, determinants, verdicts, undecided });
    Factored::<T, _, _, PANEL> { team, job, member, lu, tags, shifts, survey }
        .finish(ledger, shelf, 0);
}
