//! A whole panel in one launch.
//!
//! The panel is cut into leaves of `WIDTH` columns. A leaf is eliminated in registers. Then every
//! block solves for the leaf's rows of U, and updates its own rows of the later leaves. Rows stay
//! where they are until the end.

use super::{
    PANEL_WIDTH,
    leaf::Leaf,
    swaps::{Swaps, compact, swapped},
    team::Team,
    triangle::{STEP, substitute},
};
use crate::matmul::{Fragment, PADDING};
use cuda_std::{Hopper, Portable, copy, prelude::*};

/// The most threads in a block of [`panel`].
pub const PANEL_THREADS: usize = 256;

const fn shared_bytes<T: Real>(width: usize, rows: usize) -> usize {
    let tiles = width * (rows * PANEL_THREADS + PANEL_WIDTH + 2 * PADDING);
    shared::bytes::<T>(tiles) + shared::bytes::<u32>(width) + Swaps::SHARED_BYTES
}

/// Factors `a` in place by as many steps as `pivots` has room for, and stores each pivot's row
/// plus `first`. A thread holds `ROWS` rows.
///
/// # Safety
/// - `a` has aligned rows of whole chunks. There are at most [`PANEL_WIDTH`] steps and no more
///   than rows, and less than a chunk of columns is left over.
/// - Blocks have 128 or 256 threads, and hold all rows. They form one cluster of at most 16, or
///   with `COOPERATIVE` a cooperative grid.
/// - A cooperative grid of several blocks has a zero in `arrivals`, and in `mailbox`
///   [`MAILBOX_WORDS`](super::MAILBOX_WORDS) a block: zeros, or what panels of lower `first` left.
#[kernel(
    threads = PANEL_THREADS,
    resident = 1,
    tier = H,
    shared = shared_bytes::<T>(WIDTH, ROWS) + Team::<T, H, WIDTH, COOPERATIVE>::SHARED_BYTES,
    instances(T = [f32, f64], H = [Hopper], WIDTH = [32], ROWS = [1, 2], COOPERATIVE = [false]),
    instances(T = [f32], H = [Hopper], WIDTH = [32], ROWS = [4], COOPERATIVE = [false, true]),
    instances(T = [f64], H = [Hopper], WIDTH = [16], ROWS = [3], COOPERATIVE = [false]),
    instances(T = [f64], H = [Hopper], WIDTH = [16], ROWS = [4], COOPERATIVE = [false, true]),
    instances(T = [f32, f64], H = [Portable], WIDTH = [16], ROWS = [1, 2], COOPERATIVE = [true]),
)]
pub unsafe fn panel<
    T: Real,
    H: Tier,
    const WIDTH: usize,
    const ROWS: usize,
    const COOPERATIVE: bool,
>(
    a: Matrix<T>,
    pivots: Global<u32>,
    first: u32,
    mailbox: Global<u64>,
    arrivals: Global<u32>,
) {
    let (a, steps) = (compact(a), pivots.len() as u32 as usize);
    // SAFETY: the attribute asks for these pieces, and barriers part their writes and reads.
    let mut arena = unsafe { shared::Arena::new() };
    let slabs = arena.tile(WIDTH, ROWS * PANEL_THREADS, ROWS * PANEL_THREADS + PADDING).t();
    let top = arena.tile(WIDTH, PANEL_WIDTH, PANEL_WIDTH + PADDING);
    let (sources, swaps) = (arena.take::<u32>(WIDTH), Swaps::new(&mut arena));
    let mut team = Team::<T, H, WIDTH, COOPERATIVE>::new(&mut arena, mailbox, first + 1, arrivals);

    let height = ROWS * warp::SIZE;
    let first_row = thread::grid_rank() / warp::SIZE * height;
    let mut leaf = Leaf::<T, WIDTH, ROWS>::new(first_row, a.rows());
    let slab = slabs.block(warp::rank() * height, 0, height, WIDTH);
    // Thread k of every block keeps step k's pivot, and follows row k.
    let k = team.rank as u32;
    let (mut position, mut source, mut target) = (k, k, k);

    for column in thread::stride(0, steps, WIDTH) {
        let band =
            Band::<T, WIDTH, ROWS> { a: a.corner(first_row, column), slab, active: leaf.active() };
        band.advance::<H>((column > 0).then_some(top.corner(0, WIDTH)));
        if column == 0 && !COOPERATIVE {
            team.sync();
        }
        leaf.factor(slab, &team, column, WIDTH.min(steps - column), |step, pivot| {
            if step == k {
                (position, source) = (pivot.position, pivot.source);
            }
            target = swapped(target, step, pivot.position);
        });
        if (column..column + WIDTH).contains(&thread::rank()) {
            sources.write(thread::rank() - column, source);
        }
        band.store_leaf();
        team.sync();
        if column + WIDTH < steps {
            let pivot_rows = PivotRows::<T, WIDTH> { a: a.corner(0, column), sources, top };
            pivot_rows.solve::<H>();
            // Every block has read these rows.
            team.sync();
            pivot_rows.store();
        }
    }

    if thread::grid_rank() < steps {
        pivots.write(thread::rank(), first + position);
    }
    let strip = Swaps::strip::<T>(thread::count());
    if thread::rank() < PANEL_WIDTH {
        swaps.set(thread::rank(), steps, source, target);
    }
    thread::sync_threads();
    for column in
        thread::stride(thread::block_rank() * strip, a.columns(), thread::block_count() * strip)
    {
        swaps.apply(a.corner(0, column));
    }
}

/// A warp's rows of the panel, from the current leaf on.
struct Band<T, const WIDTH: usize, const ROWS: usize> {
    a: Matrix<T>,
    /// The leaf. It is stored by columns, so that a lane can read its row.
    slab: Tile<T>,
    /// The rows that were not pivots of an earlier leaf.
    active: [u32; ROWS],
}

impl<T: Real, const WIDTH: usize, const ROWS: usize> Band<T, WIDTH, ROWS> {
    /// Subtracts the product of the slab, the last leaf's L, and that leaf's `u`. The current leaf
    /// comes last, and takes the slab's place.
    fn advance<H: Tier>(&self, u: Option<Tile<T>>) {
        let leaves = if u.is_some() { self.a.columns().div_ceil(WIDTH) } else { 1 };
        for index in (0..(leaves * ROWS) as u32).rev() {
            let (r, column) = (index as usize % ROWS, index as usize / ROWS * WIDTH);
            let ((a, holds), slab) = (self.part(r, column), self.slab(r));
            let mut part = Fragment::<T, 32, WIDTH>::from_chunks(|i, j| match holds(i, j) {
                true => a.read_chunk(i, j),
                false => T::chunk(|_| T::ZERO),
            });
            if let Some(u) = u {
                part.subtract_product::<H>(slab, u.block(0, column, WIDTH, WIDTH));
            }
            if column > 0 {
                self.store(r, column, &part);
            } else {
                warp::sync_warp(warp::ALL);
                part.for_each(|i, j, chunk| {
                    (0..T::CHUNK).for_each(|e| slab.write(i, j + e, chunk[e]))
                });
            }
        }
        warp::sync_warp(warp::ALL);
    }

    fn store_leaf(&self) {
        warp::sync_warp(warp::ALL);
        for r in 0..thread::opaque(ROWS) {
            let slab = self.slab(r);
            let part = Fragment::from_chunks(|i, j| T::chunk(|e| slab.read(i, j + e)));
            // This keeps the reads together, ahead of the stores' conditions.
            warp::sync_warp(warp::ALL);
            self.store(r, 0, &part);
        }
    }

    fn store(&self, r: usize, column: usize, part: &Fragment<T, 32, WIDTH>) {
        let (a, holds) = self.part(r, column);
        part.for_each(|i, j, chunk| {
            if holds(i, j) {
                a.write_chunk(i, j, chunk);
            }
        });
    }

    fn slab(&self, r: usize) -> Tile<T> {
        self.slab.block(r * warp::SIZE, 0, warp::SIZE, WIDTH)
    }

    /// The `r`th 32 rows from `column` on, and which of their elements are active.
    fn part(&self, r: usize, column: usize) -> (Matrix<T>, impl Fn(usize, usize) -> bool) {
        let mut active = 0;
        for other in 0..ROWS {
            active |= if other == r { self.active[other] } else { 0 };
        }
        let a = self.a.corner(r * warp::SIZE, column);
        let columns = a.columns() as u32;
        let holds = move |i, j| (active >> i & 1 == 1) & ((j as u32) < columns);
        (a, holds)
    }
}

/// The pivot rows of a leaf, from that leaf on.
struct PivotRows<T, const WIDTH: usize> {
    a: Matrix<T>,
    sources: Shared<u32>,
    top: Tile<T>,
}

impl<T: Real, const WIDTH: usize> PivotRows<T, WIDTH> {
    /// The threads that share a row, a chunk each.
    const ACROSS: usize = PANEL_WIDTH / T::CHUNK;

    /// Gathers them in `top`, and turns what lies beyond the leaf into U.
    fn solve<H: Tier>(&self) {
        let (columns, j) = (self.a.columns().next_multiple_of(WIDTH), Self::own_column());
        let target = |k| self.top.run(k, j, T::CHUNK).cast();
        if j < self.a.columns() {
            self.each_row(|k, source| {
                copy::start::<H, T, T::Chunk>(target(k), self.a.run(source, j, T::CHUNK));
            });
        } else if j < columns {
            self.each_row(|k, _| target(k).write(0, T::chunk(|_| T::ZERO)));
        }
        copy::commit::<H>();
        copy::wait::<H>(0);
        for k in thread::stride(0, thread::opaque(WIDTH), STEP) {
            thread::sync_threads();
            let x = self.top.block(k, WIDTH, WIDTH - k, columns - WIDTH);
            substitute::<T, H, true>(self.top.block(k, k, WIDTH - k, STEP), x);
        }
    }

    /// The last block, which has the fewest rows, writes U.
    fn store(&self) {
        let j = Self::own_column();
        if thread::block_rank() + 1 == thread::block_count()
            && (WIDTH..self.a.columns()).contains(&j)
        {
            self.each_row(|k, source| self.a.write_chunk(source, j, self.top.read_chunk(k, j)));
        }
    }

    fn own_column() -> usize {
        thread::rank() % Self::ACROSS * T::CHUNK
    }

    /// Calls `visit(k, source of row k)` for the rows in which this thread has a chunk.
    fn each_row(&self, visit: impl Fn(usize, usize)) {
        let apart = PANEL_THREADS / Self::ACROSS;
        for first in thread::block_stride(PANEL_THREADS).map(|rank| rank / Self::ACROSS) {
            let mut sources = [0; WIDTH];
            for i in 0..WIDTH / apart {
                sources[i] = self.sources.read(first + i * apart);
            }
            for i in 0..WIDTH / apart {
                visit(first + i * apart, sources[i] as usize);
            }
        }
    }
}
