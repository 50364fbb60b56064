//! The host's handle on a matrix in device memory.

use crate::{Slice, buffer::Allocation};
use bytemuck::Pod;
use cuda_std::{Global, Matrix};

/// A matrix inside a [`Buffer`](crate::Buffer). A kernel receives it as a [`Matrix`], and only an
/// `unsafe` launch can write through it.
#[derive(Clone, Copy)]
pub struct MatrixView<'a, T> {
    pub(crate) allocation: Option<&'a Allocation>,
    /// Its address means something only on the device, so it is never read here.
    pub(crate) raw: Matrix<T>,
}

impl<'a, T: Pod> Slice<'a, T> {
    /// These elements as a matrix whose rows start `pitch` elements apart.
    ///
    /// # Panics
    /// If the matrix is not inside the slice.
    pub fn matrix(self, rows: usize, columns: usize, pitch: usize) -> MatrixView<'a, T> {
        // SAFETY: the view is used only for its arithmetic until a launch takes it.
        let elements = unsafe { Global::new(self.as_ptr(), self.len()) };
        MatrixView { allocation: self.allocation, raw: elements.matrix(rows, columns, pitch) }
    }
}

impl<'a, T: Pod> MatrixView<'a, T> {
    /// The number of rows.
    pub fn rows(self) -> usize {
        self.raw.rows()
    }

    /// The number of columns.
    pub fn columns(self) -> usize {
        self.raw.columns()
    }

    /// Whether there are no elements.
    pub fn is_empty(self) -> bool {
        self.rows() == 0 || self.columns() == 0
    }

    /// The distances from one row to the next, and from one column to the next.
    pub fn strides(self) -> [isize; 2] {
        self.raw.strides()
    }

    /// Whether the elements of a row are at least as close together as those of a column.
    pub fn is_row_major(self) -> bool {
        let [down, across] = self.strides();
        across.abs() <= down.abs()
    }

    /// Whether every row is contiguous and starts on a multiple of 16 bytes.
    pub fn has_aligned_rows(self) -> bool {
        self.raw.has_aligned_rows()
    }

    /// The transpose.
    pub fn t(self) -> Self {
        Self { raw: self.raw.t(), ..self }
    }

    /// The same elements with the rows in reverse order.
    pub fn upside_down(self) -> Self {
        Self { raw: self.raw.upside_down(), ..self }
    }

    /// The `rows` x `columns` block whose first element is (`row`, `column`).
    ///
    /// # Panics
    /// If the block is not inside the matrix.
    pub fn block(self, row: usize, column: usize, rows: usize, columns: usize) -> Self {
        Self { raw: self.raw.block(row, column, rows, columns), ..self }
    }

    /// The first `rows` rows, and the rest.
    ///
    /// # Panics
    /// If the matrix has fewer rows.
    pub fn split_rows(self, rows: usize) -> (Self, Self) {
        (self.block(0, 0, rows, self.columns()), Self { raw: self.raw.corner(rows, 0), ..self })
    }

    /// The first `columns` columns, and the rest.
    ///
    /// # Panics
    /// If the matrix has fewer columns.
    pub fn split_columns(self, columns: usize) -> (Self, Self) {
        let (left, right) = self.t().split_rows(columns);
        (left.t(), right.t())
    }

    /// The same matrix, whose uses are not ordered among streams.
    ///
    /// # Safety
    /// As for [`Slice::unordered`].
    pub unsafe fn unordered(self) -> Self {
        Self { allocation: None, ..self }
    }

    /// The same elements as another type.
    ///
    /// # Panics
    /// If the types differ in size or alignment.
    pub fn cast<U: Pod>(self) -> MatrixView<'a, U> {
        assert_eq!([size_of::<T>(), align_of::<T>()], [size_of::<U>(), align_of::<U>()]);
        let (start, shape) = (self.raw.as_ptr().cast(), [self.rows(), self.columns()]);
        // SAFETY: the bytes are those of this view.
        let raw = unsafe { Matrix::new(start, shape, self.strides()) };
        MatrixView { allocation: self.allocation, raw }
    }
}
