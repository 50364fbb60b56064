//! Solving with a small lower triangle, by true substitution: no block is inverted.

use super::{PANEL_WIDTH, pivot::Divisor, swaps::Swaps};
use crate::matmul::{Fragment, PADDING, load_tile};
use core::array;
use cuda_std::{Hopper, Portable, copy, prelude::*};

/// The unknowns that one [`substitute`] finds in each column.
pub const STEP: usize = 16;

const THREADS: usize = 256;

/// The threads that fetch the triangle. The others plan the swaps meanwhile.
const FETCHERS: usize = THREADS - PANEL_WIDTH;

/// The side of the pieces in which a triangle is fetched.
const SQUARE: usize = 32;

/// What a warp updates at a time: `STEP` x 32.
type Part<T> = Fragment<T, STEP, 16>;

/// The largest order that [`swap_and_solve`] takes. The portable tier has 64 KB of shared memory.
pub const fn largest_triangle<H: Tier>() -> usize {
    if H::HOPPER { 128 } else { 64 }
}

/// The most strips that one block of [`swap_and_solve`] takes.
pub const fn most_strips<H: Tier>() -> usize {
    if H::HOPPER { 3 } else { 1 }
}

/// The columns of one strip of [`swap_and_solve`].
pub const fn strip_columns<T: Real>() -> usize {
    Swaps::strip::<T>(THREADS)
}

/// The rows of shared memory before panel `index` of a triangle, which is stored as panels of
/// [`SQUARE`] columns, each from its diagonal down.
const fn rows_before<H: Tier>(index: usize) -> usize {
    index * largest_triangle::<H>() - index * index.saturating_sub(1) / 2 * SQUARE
}

const fn triangle_rows<H: Tier>() -> usize {
    rows_before::<H>(largest_triangle::<H>() / SQUARE)
}

const fn shared_bytes<T: Real, H: Tier>() -> usize {
    let strip = largest_triangle::<H>() * (most_strips::<H>() * strip_columns::<T>() + PADDING);
    let tiles = shared::bytes::<T>(strip + triangle_rows::<H>() * (SQUARE + PADDING));
    Swaps::SHARED_BYTES + shared::bytes::<u32>(PANEL_WIDTH) + tiles
}

/// Swaps row k of `left` and `right` with row `pivots[k] - first`, for each k in turn. Then
/// overwrites the first rows of `right` with their solution by the lower triangle of `l`, whose
/// diagonal counts as ones if `UNIT`.
///
/// # Safety
/// `l` is square, no larger than [`largest_triangle`], and overlaps neither of the others. There is
/// a block for every `strips` strips begun of `right`, then of `left`, and those are at most
/// [`most_strips`]. If there are pivots, they name rows from their own on, and both matrices have
/// aligned rows of whole chunks.
#[kernel(
    threads = THREADS,
    resident = 1,
    tier = H,
    shared = shared_bytes::<T, H>(),
    instances(T = [f32, f64], H = [Portable, Hopper], UNIT = [true, false]),
)]
pub unsafe fn swap_and_solve<T: Real, H: Tier, const UNIT: bool>(
    pivots: Global<u32>,
    first: u32,
    left: Matrix<T>,
    right: Matrix<T>,
    l: Matrix<T>,
    strips: u32,
) {
    let (strip, order) = (strip_columns::<T>(), largest_triangle::<H>());
    let (width, widest) = (strips as usize * strip, most_strips::<H>() * strip);
    let of_right = (right.columns().div_ceil(strip) as u32).div_ceil(strips) as usize;
    let own = match thread::block_rank().checked_sub(of_right) {
        None => right.clip(0, thread::block_rank() * width, usize::MAX, width),
        Some(block) => left.clip(0, block * width, usize::MAX, width),
    };
    let each_strip = || thread::stride(0, own.columns(), strip);
    // SAFETY: the attribute asks for these pieces, and barriers part their writes and reads.
    let mut arena = unsafe { shared::Arena::new() };
    let (swaps, batch) = (Swaps::new(&mut arena), arena.take::<u32>(PANEL_WIDTH));
    let x = arena.tile(order, widest, widest + PADDING);
    let triangle = arena.tile(triangle_rows::<H>(), SQUARE, SQUARE + PADDING);
    let below = |k: usize, rows, columns| {
        triangle.block(rows_before::<H>(k / SQUARE) + k % SQUARE, k % SQUARE, rows, columns)
    };

    let n = if thread::block_rank() < of_right { l.rows() as u32 as usize } else { 0 };
    let mut unfetched = n;
    let mut fetch = || {
        if thread::rank() < FETCHERS {
            for k in thread::stride(0, unfetched, SQUARE) {
                let panel = below(k, order - k, SQUARE);
                for row in thread::stride(k, n, SQUARE) {
                    load_tile::<H, T>(
                        panel.block(row - k, 0, SQUARE, SQUARE),
                        l.corner(row, k),
                        FETCHERS,
                    );
                }
            }
        }
        unfetched = 0;
    };
    for start in thread::stride(0, if UNIT { pivots.len() } else { 0 }, PANEL_WIDTH) {
        let (count, k) =
            (PANEL_WIDTH.min(pivots.len() - start), thread::rank().checked_sub(FETCHERS));
        if let Some(k) = k {
            batch.write(
                k,
                if k < count { pivots.read(start + k) - first - start as u32 } else { k as u32 },
            );
        }
        thread::sync_threads();
        fetch();
        if let Some(k) = k {
            swaps.plan(k, count, batch);
        }
        thread::sync_threads();
        for column in each_strip() {
            swaps.apply(own.corner(start, column));
        }
        thread::sync_threads();
    }
    if n == 0 {
        return;
    }

    let (b, steps) = (own.clip(0, 0, n, width), n.div_ceil(STEP));
    let width = b.columns().next_multiple_of(strip);
    for column in each_strip() {
        load_tile::<H, T>(x.block(0, column, order, strip), b.corner(0, column), THREADS);
    }
    fetch();
    copy::commit::<H>();
    copy::wait::<H>(0);
    for top in thread::stride(0, n, STEP) {
        thread::sync_threads();
        let rows = steps * STEP - top;
        substitute::<T, H, UNIT>(below(top, rows, STEP), x.block(top, 0, rows, width));
    }
    thread::sync_threads();
    for_each_part(steps * STEP, width, |row, column| {
        Part::from_chunks(|i, j| x.read_chunk(row + i, column + j)).store(b.corner(row, column));
    });
}

/// Solves for the first [`STEP`] rows of `x` with the triangle on top of `l`, and takes their part
/// out of the other rows. Those are a multiple of `STEP`, and if there are any the columns are one
/// of 32. A barrier must come before and after.
pub fn substitute<T: Real, H: Tier, const UNIT: bool>(
    l: Matrix<T, impl cuda_std::Space>,
    x: Tile<T>,
) {
    let column = thread::rank();
    if column < x.columns() {
        let entry = |i, k: usize| match UNIT {
            true => l.read_chunk(i, k / T::CHUNK * T::CHUNK)[k % T::CHUNK],
            false => l.read(i, k),
        };
        let mut diagonal = Divisor::new(l.read(0, 0));
        let mut own: [T; STEP] = array::from_fn(|i| x.read(i, column));
        for k in 0..STEP {
            if !UNIT {
                let next = Divisor::new(l.read((k + 1) % STEP, (k + 1) % STEP));
                (own[k], diagonal) = (diagonal.divide(own[k]), next);
            }
            for i in 0..STEP {
                if i > k {
                    own[i] = (-entry(i, k)).mul_add(own[k], own[i]);
                }
            }
        }
        for i in 0..STEP {
            x.write(i, column, own[i]);
        }
    }
    thread::sync_threads();
    for_each_part(x.rows() - STEP, x.columns(), |row, column| {
        let target = x.block(STEP + row, column, STEP, Part::<T>::COLUMNS);
        let mut part = Part::from_chunks(|i, j| target.read_chunk(i, j));
        let solved = x.block(0, column, STEP, Part::<T>::COLUMNS);
        part.subtract_product::<H>(l.block(STEP + row, 0, STEP, STEP), solved);
        part.for_each(|i, j, chunk| target.write_chunk(i, j, chunk));
    });
}

/// Deals the parts of a `rows` x `columns` matrix to the warps.
fn for_each_part(rows: usize, columns: usize, mut visit: impl FnMut(usize, usize)) {
    let (down, across) = ((rows / STEP) as u32, (columns / Part::<f32>::COLUMNS) as u32);
    for part in thread::stride(warp::rank(), (down * across) as usize, warp::count()) {
        let (row, column) = match (down, across) {
            (1, _) => (0, part),
            (_, 1) => (part, 0),
            _ => ((part as u32 / across) as usize, (part as u32 % across) as usize),
        };
        visit(row * STEP, column * Part::<f32>::COLUMNS);
    }
}
