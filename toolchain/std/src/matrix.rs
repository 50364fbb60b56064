//! Raw two-dimensional views.

use crate::{InGlobal, InShared, Real, Space, View};
use bytemuck::Pod;
use core::marker::PhantomData;

/// A raw view of a matrix with any strides. See the crate's safety model.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Matrix<T, S = InGlobal> {
    start: *mut T,
    rows: usize,
    columns: usize,
    strides: [isize; 2],
    space: PhantomData<S>,
}

/// A matrix in shared memory. Its shape and strides are usually constants, and then cost nothing.
pub type Tile<T> = Matrix<T, InShared>;

impl<T: Pod, S: Space> View<T, S> {
    /// These elements as a matrix whose rows start `pitch` elements apart.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn matrix(self, rows: usize, columns: usize, pitch: usize) -> Matrix<T, S> {
        check!(
            rows == 0
                || columns == 0
                || (rows - 1).saturating_mul(pitch).saturating_add(columns) <= self.len(),
            "{rows} x {columns} elements with pitch {pitch} are outside a view of {}",
            self.len()
        );
        // SAFETY: the elements are those of this view.
        unsafe { Matrix::new(self.as_ptr(), [rows, columns], [pitch as isize, 1]) }
    }
}

impl<T: Pod, S: Space> Matrix<T, S> {
    /// The view whose element (0, 0) is at `start`. Strides count elements.
    ///
    /// # Safety
    /// The elements lie in the space `S`, and the caller answers for every access through the view.
    #[inline]
    pub unsafe fn new(start: *mut T, [rows, columns]: [usize; 2], strides: [isize; 2]) -> Self {
        Self { start, rows, columns, strides, space: PhantomData }
    }

    /// The number of rows.
    #[inline]
    pub fn rows(self) -> usize {
        self.rows
    }

    /// The number of columns.
    #[inline]
    pub fn columns(self) -> usize {
        self.columns
    }

    /// The distances from one row to the next, and from one column to the next.
    #[inline]
    pub fn strides(self) -> [isize; 2] {
        self.strides
    }

    /// The address of element (0, 0).
    #[inline]
    pub fn as_ptr(self) -> *mut T {
        self.start
    }

    /// Whether there is an element (`row`, `column`).
    #[inline]
    pub fn contains(self, row: usize, column: usize) -> bool {
        row < self.rows && column < self.columns
    }

    /// The transpose.
    #[inline]
    pub fn t(self) -> Self {
        let [down, across] = self.strides;
        Self { rows: self.columns, columns: self.rows, strides: [across, down], ..self }
    }

    /// The same elements with the rows in reverse order.
    #[inline]
    pub fn upside_down(self) -> Self {
        let [down, across] = self.strides;
        Self {
            start: self.address(self.rows.saturating_sub(1), 0),
            strides: [-down, across],
            ..self
        }
    }

    /// The `rows` x `columns` block whose first element is (`row`, `column`).
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn block(self, row: usize, column: usize, rows: usize, columns: usize) -> Self {
        check!(
            row.saturating_add(rows) <= self.rows && column.saturating_add(columns) <= self.columns,
            "a {rows} x {columns} block at ({row}, {column}) is outside a {} x {} matrix",
            { self.rows },
            { self.columns }
        );
        Self { start: self.address(row, column), rows, columns, ..self }
    }

    /// As much of [`Matrix::block`] as lies inside the matrix, which may be nothing.
    #[inline]
    pub fn clip(self, row: usize, column: usize, rows: usize, columns: usize) -> Self {
        Self {
            start: self.address(row, column),
            rows: self.rows.saturating_sub(row).min(rows),
            columns: self.columns.saturating_sub(column).min(columns),
            ..self
        }
    }

    /// Everything below and to the right of (`row`, `column`), that element included.
    #[inline]
    pub fn corner(self, row: usize, column: usize) -> Self {
        self.clip(row, column, usize::MAX, usize::MAX)
    }

    /// Tells the compiler what the caller knows: that the elements of a row are consecutive.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn row_major(self) -> Self {
        check!(self.strides[1] == 1, "rows are not contiguous: strides {:?}", { self.strides });
        Self { strides: [self.strides[0], 1], ..self }
    }

    /// Whether every row is contiguous and starts on a multiple of 16 bytes.
    #[inline]
    pub fn has_aligned_rows(self) -> bool {
        let pitch = self.strides[0].unsigned_abs() * size_of::<T>();
        self.strides[1] == 1 && (self.start.addr() | pitch).is_multiple_of(16)
    }

    /// `len` consecutive elements of a row, from (`row`, `column`).
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn run(self, row: usize, column: usize, len: usize) -> View<T, S> {
        check!(len <= 1 || self.strides[1] == 1, "a run in a row that is not contiguous");
        let run = if len == 0 { self } else { self.block(row, column, 1, len) };
        // SAFETY: the elements are those of this view.
        unsafe { View::new(run.start, len) }
    }

    /// Element (`row`, `column`).
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn read(self, row: usize, column: usize) -> T {
        self.run(row, column, 1).read(0)
    }

    /// Element (`row`, `column`), or zero outside the matrix.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn read_or_zero(self, row: usize, column: usize) -> T {
        if self.contains(row, column) { self.read(row, column) } else { T::zeroed() }
    }

    /// Sets element (`row`, `column`).
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn write(self, row: usize, column: usize, value: T) {
        self.run(row, column, 1).write(0, value);
    }

    #[inline]
    fn address(self, row: usize, column: usize) -> *mut T {
        let [down, across] = self.strides;
        self.start.wrapping_offset(row as isize * down).wrapping_offset(column as isize * across)
    }
}

impl<T: Real, S: Space> Matrix<T, S> {
    /// The aligned chunk that starts at (`row`, `column`).
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn read_chunk(self, row: usize, column: usize) -> T::Chunk {
        self.run(row, column, T::CHUNK).cast().read(0)
    }

    /// Sets the aligned chunk that starts at (`row`, `column`).
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn write_chunk(self, row: usize, column: usize, chunk: T::Chunk) {
        self.run(row, column, T::CHUNK).cast().write(0, chunk);
    }
}
