//! The host's handle on a matrix that a safe kernel writes.

use crate::{Buffer, MatrixView};
use bytemuck::Pod;

/// A matrix inside a [`Buffer`] that is borrowed alone. A kernel receives it as an `OutputMatrix`.
pub struct MatrixViewMut<'a, T>(MatrixView<'a, T>);

impl<T: Pod, M> Buffer<T, M> {
    /// The elements as a row-major matrix, for a kernel's `InputMatrix`.
    ///
    /// # Panics
    /// If the matrix has more elements than the buffer.
    pub fn matrix(&self, rows: usize, columns: usize) -> MatrixView<'_, T> {
        self.as_slice().matrix(rows, columns, columns)
    }

    /// The elements as a row-major matrix, for a kernel's `OutputMatrix`.
    ///
    /// # Panics
    /// If the matrix has more elements than the buffer.
    pub fn matrix_mut(&mut self, rows: usize, columns: usize) -> MatrixViewMut<'_, T> {
        MatrixViewMut(self.matrix(rows, columns))
    }
}

impl<T: Pod> MatrixViewMut<'_, T> {
    /// The same matrix, for reading or for an `unsafe` kernel.
    pub fn as_view(&self) -> MatrixView<'_, T> {
        self.0
    }

    /// The same matrix for a shorter time, so that this handle outlives one launch.
    pub fn reborrow(&mut self) -> MatrixViewMut<'_, T> {
        MatrixViewMut(self.0)
    }

    /// The transpose.
    pub fn t(self) -> Self {
        Self(self.0.t())
    }

    /// The first `rows` rows, and the rest.
    ///
    /// # Panics
    /// If the matrix has fewer rows.
    pub fn split_rows(self, rows: usize) -> (Self, Self) {
        let (top, bottom) = self.0.split_rows(rows);
        (Self(top), Self(bottom))
    }

    /// The first `columns` columns, and the rest.
    ///
    /// # Panics
    /// If the matrix has fewer columns.
    pub fn split_columns(self, columns: usize) -> (Self, Self) {
        let (left, right) = self.0.split_columns(columns);
        (Self(left), Self(right))
    }
}
