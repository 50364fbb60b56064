//! Bringing tiles from global to shared memory ahead of their use.

use bytemuck::Pod;
use cuda_std::{copy, prelude::*};

/// Extra elements in each row of a tile. They spread a fragment's rows over the banks.
pub const PADDING: usize = 4;

/// Starts copying the start of `source` to `target`, as a [`Loader`] does.
#[inline]
pub fn load_tile<H: Tier, T: Real>(target: Tile<T>, source: Matrix<T>, threads: usize) {
    let shape = [target.rows(), target.columns()];
    Loader::new(source.clip(0, 0, shape[0], shape[1]), shape, threads).load::<H>(target, threads);
}

/// Whether the elements of a row are at least as close together as those of a column.
#[inline]
pub(super) fn runs_along_rows<T: Real>(matrix: Matrix<T>) -> bool {
    let [down, across] = matrix.strides().map(isize::unsigned_abs);
    across <= down
}

/// What neighbouring threads copy.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    ChunksOfRow,
    ElementsOfRow,
    ElementsOfColumn,
}

/// One thread's part in copying tiles out of a matrix with any strides. What lies beyond its edges
/// arrives as zeros.
///
/// The first `threads` threads of the block work together. They are a multiple of both of the
/// tile's sides, and all three are powers of two.
#[derive(Clone, Copy)]
pub(super) struct Loader<T> {
    way: Way,
    /// The row and column of the thread's first element in a tile.
    first: [usize; 2],
    /// The matrix from that element on, and its rows and columns, which may be negative.
    rest: Matrix<T>,
    left: [i32; 2],
}

impl<T: Real> Loader<T> {
    /// A loader at the start of `source`, whose sides are below 2^31, for tiles of this shape.
    #[inline]
    pub fn new(source: Matrix<T>, [rows, columns]: [usize; 2], threads: usize) -> Self {
        let place = |across: usize| {
            [(thread::rank() % threads) >> across.ilog2(), thread::rank() & (across - 1)]
        };
        let (way, first) = if source.has_aligned_rows() && source.columns().is_multiple_of(T::CHUNK)
        {
            let [row, chunk] = place(columns / T::CHUNK);
            (Way::ChunksOfRow, [row, chunk * T::CHUNK])
        } else if runs_along_rows(source) {
            (Way::ElementsOfRow, place(columns))
        } else {
            let [column, row] = place(rows);
            (Way::ElementsOfColumn, [row, column])
        };
        let left =
            [source.rows() as i32 - first[0] as i32, source.columns() as i32 - first[1] as i32];
        Self { way, first, rest: source.corner(first[0], first[1]), left }
    }

    /// Moves the tile on by so many rows and columns, which are whole chunks.
    #[inline]
    pub fn advance(&mut self, rows: usize, columns: usize) {
        self.rest = self.rest.corner(rows, columns);
        self.left = [self.left[0] - rows as i32, self.left[1] - columns as i32];
    }

    /// Starts the copies to `target`.
    #[inline]
    pub fn load<H: Tier>(self, target: Tile<T>, threads: usize) {
        let Self { way, first: [row, column], rest, left: [down, across] } = self;
        let (shape, own) = ([target.rows(), target.columns()], target.corner(row, column));
        match way {
            Way::ChunksOfRow => {
                load_runs::<H, T, T::Chunk>(own, rest, [down, across], shape, threads)
            }
            Way::ElementsOfRow => load_runs::<H, T, T>(own, rest, [down, across], shape, threads),
            Way::ElementsOfColumn => load_runs::<H, T, T>(
                own.t(),
                rest.t(),
                [across, down],
                [shape[1], shape[0]],
                threads,
            ),
        }
    }
}

/// Copies the `U`s at the start of evenly spaced rows: a thread's share of a tile of this shape.
#[inline]
fn load_runs<H: Tier, T: Real, U: Pod>(
    target: Tile<T>,
    mut source: Matrix<T>,
    [down, across]: [i32; 2],
    [rows, columns]: [usize; 2],
    threads: usize,
) {
    let width = size_of::<U>() / size_of::<T>();
    let (step, inside) = (threads * width / columns, if across > 0 { down } else { 0 });
    for row in (0..rows / step).map(|pass| pass * step) {
        let run = source.run(0, 0, if (row as i32) < inside { width } else { 0 });
        copy::start::<H, T, U>(target.run(row, 0, width).cast(), run);
        source = skip(source, step);
    }
}

/// `matrix` without its first `rows` rows. The optimiser is kept from seeing the new address, or it
/// would work out each of a walk's addresses in advance, and hold them all in registers.
#[inline]
fn skip<T: Real>(matrix: Matrix<T>, rows: usize) -> Matrix<T> {
    let rest = matrix.corner(rows, 0);
    let start =
        core::ptr::with_exposed_provenance_mut(thread::opaque(rest.as_ptr().expose_provenance()));
    // SAFETY: the view is `rest`.
    unsafe { Matrix::new(start, [rest.rows(), rest.columns()], rest.strides()) }
}

/// Runs `compute(step, stage)` for every step, each once the copies that `load(step, stage)`
/// started have landed. Loads run `stages - 1` steps ahead, into the stage just computed.
#[inline]
pub fn pipeline<H: Tier>(
    stages: usize,
    steps: usize,
    mut load: impl FnMut(usize, usize),
    mut compute: impl FnMut(usize, usize),
) {
    let (ahead, mut stage) = (stages - 1, 0);
    for step in 0..thread::opaque(steps + ahead) {
        if step >= ahead {
            copy::wait::<H>(ahead - 1);
            // All copies of the next stage have landed, and all threads are done with this one.
            thread::sync_threads();
        }
        if step < steps {
            load(step, stage);
        }
        copy::commit::<H>();
        stage = if stage == ahead { 0 } else { stage + 1 };
        if step >= ahead {
            compute(step - ahead, stage);
        }
    }
}

/// Asks for the first `rows` x `columns` elements of `matrix` to be brought into the L2 cache. This
/// thread is number `rank` of the `threads` that call it.
#[inline]
pub(super) fn prefetch<T: Real>(
    matrix: Matrix<T>,
    [rows, columns]: [usize; 2],
    rank: usize,
    threads: usize,
) {
    let across = columns * size_of::<T>() / 128;
    for index in thread::stride(rank, thread::opaque(rows * across), threads) {
        let (row, column) = (index / across, index % across * (columns / across));
        if matrix.contains(row, column) {
            copy::prefetch(matrix.run(row, column, 1));
        }
    }
}
