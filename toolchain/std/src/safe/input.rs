//! Matrices that a safe kernel reads.

use crate::{Matrix, Pod, Space, view::Access};
use core::ops::Index;

/// A matrix that nothing writes during the launch. `a[[row, column]]` is an element.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct InputMatrix<T>(Matrix<T>);

impl<T: Pod> InputMatrix<T> {
    /// The number of rows.
    #[inline]
    pub fn rows(self) -> usize {
        self.0.rows()
    }

    /// The number of columns.
    #[inline]
    pub fn columns(self) -> usize {
        self.0.columns()
    }

    /// The transpose.
    #[inline]
    pub fn t(self) -> Self {
        Self(self.0.t())
    }

    /// The `rows` x `columns` block whose first element is (`row`, `column`). Constant indices into
    /// a block of constant size need no further checks.
    ///
    /// # Panics
    /// If the block is not inside the matrix.
    #[inline]
    #[track_caller]
    pub fn block(self, row: usize, column: usize, rows: usize, columns: usize) -> Self {
        let fits = |first: usize, len, all| first.checked_add(len).is_some_and(|end| end <= all);
        ensure!(
            fits(row, rows, self.rows()) & fits(column, columns, self.columns()),
            "block out of bounds",
            "a {rows} x {columns} block at ({row}, {column}) is outside a {} x {} matrix",
            self.rows(),
            self.columns()
        );
        Self(self.0.block(row, column, rows, columns))
    }

    /// Element (`row`, `column`), if there is one.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn get(self, row: usize, column: usize) -> Option<T> {
        if self.0.contains(row, column) { Some(self.0.read(row, column)) } else { None }
    }

    /// Element (`row`, `column`), or zero outside the matrix.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn get_or_zero(self, row: usize, column: usize) -> T {
        self.0.read_or_zero(row, column)
    }
}

impl<T: Pod> Index<[usize; 2]> for InputMatrix<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: [usize; 2]) -> &T {
        // SAFETY: the host lends the matrix to the launch, for reading only.
        unsafe { &*checked_element(self.0, index) }
    }
}

/// The address of an element that is about to be read, or a panic if there is none.
#[inline]
#[track_caller]
pub(super) fn checked_element<T: Pod, S: Space>(
    matrix: Matrix<T, S>,
    [row, column]: [usize; 2],
) -> *const T {
    ensure!(
        matrix.contains(row, column),
        "index out of bounds",
        "index out of bounds: [{row}, {column}] in a {} x {} matrix",
        matrix.rows(),
        matrix.columns()
    );
    matrix.run(row, column, 1).element(0, Access::Read)
}
