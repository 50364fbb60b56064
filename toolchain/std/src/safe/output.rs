//! Arrays that a safe kernel writes.
//!
//! Which thread owns an element follows from the view's type and the launch's shape alone, and a
//! thread can reach no other. So no two threads meet, whatever their code does. The host refuses a
//! launch with more axes than the view has, in which two threads would own the same elements.

use crate::{Global, Matrix, Pod, thread};
use core::{array, marker::PhantomData};

/// An array in which thread `t` of `n` owns the elements `t`, `t + n`, `t + 2n` and so on.
#[derive(Debug)]
#[repr(transparent)]
pub struct Output<T>(Global<T>);

impl<T: Pod> Output<T> {
    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Sets each element of this thread to `value(index)`.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn fill(&mut self, mut value: impl FnMut(usize) -> T) {
        for index in thread::grid_stride(self.len()) {
            self.0.write(index, value(index));
        }
    }

    /// The elements of this thread, each with its index.
    #[inline]
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (usize, &mut T)> {
        // SAFETY: each index comes once, and to no other thread.
        thread::grid_stride(self.len()).map(|i| (i, unsafe { &mut *self.0.as_ptr().add(i) }))
    }
}

/// A matrix that is cut into [`Patch`]es, which the blocks of the grid share out. In a patch each
/// thread owns `DOWN` x `ACROSS` elements, one block's width apart. The launch's x runs along a
/// row, and its y down a column.
#[derive(Debug)]
#[repr(transparent)]
pub struct OutputMatrix<T, const DOWN: usize = 1, const ACROSS: usize = 1>(Matrix<T>);

impl<T: Pod, const DOWN: usize, const ACROSS: usize> OutputMatrix<T, DOWN, ACROSS> {
    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        self.0.rows()
    }

    /// The number of columns.
    #[inline]
    pub fn columns(&self) -> usize {
        self.0.columns()
    }

    /// The patches of this block, which all its threads get in the same order.
    #[inline]
    pub fn patches(&mut self) -> impl Iterator<Item = Patch<'_, T, DOWN, ACROSS>> {
        const { assert!(DOWN > 0 && ACROSS > 0, "a thread owns at least one element") };
        let (block, grid, size) = (thread::block_idx(), thread::grid_dim(), thread::block_dim());
        let (height, width) = (DOWN * size.y as usize, ACROSS * size.x as usize);
        let (matrix, first) = (self.0, block.x as usize * width);
        let mut corner = [block.y as usize * height, first];
        core::iter::from_fn(move || {
            let patch = Patch { matrix, corner, loan: PhantomData };
            corner[1] += grid.x as usize * width;
            if corner[1] >= matrix.columns() {
                corner = [corner[0] + grid.y as usize * height, first];
            }
            matrix.contains(patch.corner[0], patch.corner[1]).then_some(patch)
        })
    }

    /// Sets each element of this thread to `value(row, column)`.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn fill(&mut self, mut value: impl FnMut(usize, usize) -> T) {
        for patch in self.patches() {
            let [top, left] = patch.corner;
            patch.fill(|i, j| value(top + i, left + j));
        }
    }

    /// Sets each element of this thread to `value(row, column, old)`.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn update(&mut self, mut value: impl FnMut(usize, usize, T) -> T) {
        let matrix = self.0;
        self.fill(|row, column| value(row, column, matrix.read(row, column)));
    }
}

/// One block's piece of an [`OutputMatrix`]. What lies beyond the matrix's edge is never written.
#[derive(Debug)]
pub struct Patch<'a, T, const DOWN: usize, const ACROSS: usize> {
    matrix: Matrix<T>,
    corner: [usize; 2],
    loan: PhantomData<&'a mut T>,
}

impl<T: Pod, const DOWN: usize, const ACROSS: usize> Patch<'_, T, DOWN, ACROSS> {
    /// The row and column of the matrix at which the patch starts.
    #[inline]
    pub fn corner(&self) -> [usize; 2] {
        self.corner
    }

    /// The rows of the patch in which this thread's elements lie.
    #[inline]
    pub fn rows(&self) -> [usize; DOWN] {
        array::from_fn(|n| thread::thread_idx_y() as usize + n * thread::block_dim_y() as usize)
    }

    /// The columns of the patch in which this thread's elements lie.
    #[inline]
    pub fn columns(&self) -> [usize; ACROSS] {
        array::from_fn(|n| thread::thread_idx_x() as usize + n * thread::block_dim_x() as usize)
    }

    /// Sets each element of this thread to `value(i, j)`, where `i` and `j` count from the corner.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn fill(self, mut value: impl FnMut(usize, usize) -> T) {
        let (rows, columns) = (self.rows(), self.columns());
        self.set(|m, n| value(rows[m], columns[n]));
    }

    /// Sets this thread's elements, in the order of [`Patch::rows`] and [`Patch::columns`].
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn store(self, values: [[T; ACROSS]; DOWN]) {
        self.set(|m, n| values[m][n]);
    }

    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    fn set(self, mut value: impl FnMut(usize, usize) -> T) {
        let (rows, columns, [top, left]) = (self.rows(), self.columns(), self.corner);
        for m in 0..DOWN {
            for n in 0..ACROSS {
                let (row, column) = (top + rows[m], left + columns[n]);
                if self.matrix.contains(row, column) {
                    self.matrix.write(row, column, value(m, n));
                }
            }
        }
    }
}
