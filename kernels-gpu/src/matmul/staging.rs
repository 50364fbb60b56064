//! Bringing tiles from global to shared memory ahead of their use.

use bytemuck::Pod;
use core::{marker::PhantomData, ops::Range};
use cuda_std::{copy, prelude::*};

/// Extra elements in each row of a tile. They spread a fragment's rows over the banks.
pub const PADDING: usize = 4;

/// Starts copying the start of `source` to `target`, as a [`Loader`] does.
#[inline]
pub fn load_tile<H: Tier, T: Real>(target: Tile<T>, source: Matrix<T>, threads: usize) {
    let [rows, columns] = [target.rows(), target.columns()];
    let loader =
        Loader::<T, false>::new(source.clip(0, 0, rows, columns), [rows, columns], threads);
    loader.each_run(|_| target, &mut Start::<H>(PhantomData));
}

/// Whether the elements of a row are at least as close together as those of a column.
#[inline]
pub(super) fn runs_along_rows<T: Real>(matrix: Matrix<T>) -> bool {
    let [down, across] = matrix.strides().map(isize::unsigned_abs);
    across <= down
}

/// How a tile lies in shared memory.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    shape: [usize; 2],
    by_columns: bool,
}

impl Layout {
    /// The tile in `room`.
    #[inline]
    pub fn tile<T: Real>(self, room: Shared<T>) -> Tile<T> {
        let [rows, columns] = self.shape;
        match self.by_columns {
            true => room.matrix(columns, rows, rows + PADDING).t(),
            false => room.matrix(rows, columns, columns + PADDING),
        }
    }
}

/// One thread's part in copying tiles out of a matrix with any strides. What lies beyond its edges
/// arrives as zeros. If `TURNS`, a tile lies by columns where the matrix does.
///
/// The first `threads` threads of the block work together. They are a multiple of both of the
/// tile's sides, and all three are constants and powers of two.
#[derive(Clone, Copy)]
pub(super) struct Loader<T, const TURNS: bool> {
    shape: [usize; 2],
    threads: usize,
    /// Whether neighbouring threads go down a column, and whether each takes a chunk at a time.
    by_columns: bool,
    by_chunks: bool,
    /// The row and column of the thread's first element in a tile.
    first: [usize; 2],
    /// The matrix from that element on, and its rows and columns, which may be negative.
    rest: Matrix<T>,
    left: [i32; 2],
}

impl<T: Real, const TURNS: bool> Loader<T, TURNS> {
    /// The elements that a tile of this shape takes in shared memory.
    pub const fn room([rows, columns]: [usize; 2]) -> usize {
        rows * columns + PADDING * if TURNS && columns > rows { columns } else { rows }
    }

    /// A loader at the start of `source`, whose sides are below 2^31, for tiles of this shape.
    #[inline]
    pub fn new(source: Matrix<T>, shape: [usize; 2], threads: usize) -> Self {
        let by_columns = !runs_along_rows(source);
        let (lines, len) = if by_columns { (source.t(), shape[0]) } else { (source, shape[1]) };
        let aligned = lines.has_aligned_rows() && lines.columns().is_multiple_of(T::CHUNK);
        // Chunks are slow to copy from rows that start in the middle of a sector. In `f64`, single
        // elements are then faster.
        let pitch = lines.strides()[0].unsigned_abs() * size_of::<T>();
        let on_sectors = (lines.as_ptr().addr() | pitch).is_multiple_of(copy::SECTOR_BYTES);
        let by_chunks = aligned && if TURNS { !T::DOUBLE || on_sectors } else { !by_columns };
        let index = thread::rank() % threads * if by_chunks { T::CHUNK } else { 1 };
        let (line, place) = (index >> len.trailing_zeros(), index & (len - 1));
        let first @ [row, column] = if by_columns { [place, line] } else { [line, place] };
        let left = [source.rows() as i32 - row as i32, source.columns() as i32 - column as i32];
        Self {
            shape,
            threads,
            by_columns,
            by_chunks,
            first,
            rest: source.corner(row, column),
            left,
        }
    }

    /// Moves on to the tile below.
    #[inline]
    pub fn advance(&mut self) {
        self.rest = self.rest.corner(self.shape[0], 0);
        self.left[0] -= self.shape[0] as i32;
    }

    /// Calls `work` with the way in which tiles lie in a room. Each way gets its own code, in which
    /// the strides are constants.
    #[inline]
    pub fn with_layout(self, mut work: impl FnMut(Layout)) {
        match TURNS && self.by_columns {
            true => work(Layout { shape: self.shape, by_columns: true }),
            false => work(Layout { shape: self.shape, by_columns: false }),
        }
    }

    /// Starts the copies to the tile in `room`.
    #[inline]
    pub fn load<H: Tier>(self, room: Shared<T>) {
        self.each_run(|by_columns| self.lay(room, by_columns), &mut Start::<H>(PhantomData));
    }

    /// Starts loading the thread's elements of the tile for `room` into registers.
    #[inline]
    pub fn fetch(self, room: Shared<T>) -> Fetched<T> {
        let mut fetched = Fetched([T::ZERO; 16]);
        self.each_run(|by_columns| self.lay(room, by_columns), &mut fetched);
        fetched
    }

    /// Writes them to that tile.
    #[inline]
    pub fn store(self, mut fetched: &Fetched<T>, room: Shared<T>) {
        self.each_run(|by_columns| self.lay(room, by_columns), &mut fetched);
    }

    #[inline]
    fn lay(self, room: Shared<T>, by_columns: bool) -> Tile<T> {
        Layout { shape: self.shape, by_columns: TURNS && by_columns }.tile(room)
    }

    /// Each way of copying has its own code, in which the strides of `tile(by_columns)` are known.
    #[inline]
    fn each_run(self, tile: impl Fn(bool) -> Tile<T>, action: &mut impl Action<T>) {
        let Self { shape: [rows, columns], first: [row, column], left: [down, across], .. } = self;
        let turned = Self {
            shape: [columns, rows],
            first: [column, row],
            left: [across, down],
            rest: self.rest.t(),
            ..self
        };
        match (self.by_columns, self.by_chunks) {
            (false, true) => self.along_rows::<T::Chunk>(tile(false), action),
            (false, false) => self.along_rows::<T>(tile(false), action),
            (true, true) if TURNS => turned.along_rows::<T::Chunk>(tile(true).t(), action),
            (true, _) => turned.along_rows::<T>(tile(true).t(), action),
        }
    }

    /// The thread has one `U` in each of some evenly spaced rows.
    #[inline]
    fn along_rows<U: Pod>(self, tile: Tile<T>, action: &mut impl Action<T>) {
        let Self { shape: [rows, columns], first, left: [down, across], mut rest, .. } = self;
        let width = size_of::<U>() / size_of::<T>();
        let (step, inside) = (self.threads * width / columns, if across > 0 { down } else { 0 });
        for pass in 0..rows / step {
            let source = rest.run(0, 0, if ((pass * step) as i32) < inside { width } else { 0 });
            let target = tile.corner(first[0], first[1]).run(pass * step, 0, width);
            action.apply::<U>(pass * width..(pass + 1) * width, target.cast(), source);
            rest = skip(rest, step);
        }
    }
}

/// What a thread does with the run that holds its `elements`.
trait Action<T> {
    fn apply<U: Pod>(&mut self, elements: Range<usize>, target: Shared<U>, source: Global<T>);
}

struct Start<H>(PhantomData<H>);

impl<H: Tier, T: Real> Action<T> for Start<H> {
    #[inline]
    fn apply<U: Pod>(&mut self, _: Range<usize>, target: Shared<U>, source: Global<T>) {
        copy::start::<H, T, U>(target, source);
    }
}

/// A thread's elements of a tile, on their way to shared memory.
pub(super) struct Fetched<T>([T; 16]);

impl<T: Real> Action<T> for Fetched<T> {
    #[inline]
    fn apply<U: Pod>(&mut self, elements: Range<usize>, _: Shared<U>, source: Global<T>) {
        let run = [copy::fetch::<T, U>(source)];
        for (e, index) in elements.enumerate() {
            self.0[index] = bytemuck::cast_slice(&run)[e];
        }
    }
}

impl<T: Real> Action<T> for &Fetched<T> {
    #[inline]
    fn apply<U: Pod>(&mut self, elements: Range<usize>, target: Shared<U>, _: Global<T>) {
        let mut run = [U::zeroed()];
        for (e, index) in elements.enumerate() {
            bytemuck::cast_slice_mut(&mut run)[e] = self.0[index];
        }
        target.write(0, run[0]);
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
    let across = columns * size_of::<T>() / copy::LINE_BYTES;
    for index in thread::stride(rank, thread::opaque(rows * across), threads) {
        let (row, column) = (index / across, index % across * (columns / across));
        if matrix.contains(row, column) {
            copy::prefetch(matrix.run(row, column, 1));
        }
    }
}
