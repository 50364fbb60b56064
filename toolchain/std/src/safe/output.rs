//! Arrays that a safe kernel writes.
//!
//! Which thread owns an element follows from the view's type and the launch's shape alone, and a
//! thread can reach no other. So no two threads meet, whatever their code does. The host refuses a
//! launch in which an element would have two owners, or none.

use crate::{Global, Matrix, Pod, thread};
use core::{array, marker::PhantomData};

/// An array in which thread `i` of the grid owns element `i`. An element can be an array itself.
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

    /// Sets this thread's element, if it has one, to `value(index)`.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn fill(&mut self, value: impl FnOnce(usize) -> T) {
        let index = thread::grid_rank();
        if index < self.len() {
            self.0.write(index, value(index));
        }
    }

    /// Sets this thread's element, if it has one, to `value(index, old)`.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn update(&mut self, value: impl FnOnce(usize, T) -> T) {
        let elements = self.0;
        self.fill(|index| value(index, elements.read(index)));
    }
}

/// A matrix in which each block owns one [`Patch`], and each of its threads `DOWN` x `ACROSS`
/// elements of that, one block's size apart. The launch's x runs along a row, and its y down a
/// column. Where the blocks along y do not suffice, those along z go on.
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

    /// This block's patch.
    #[inline]
    pub fn patch(&mut self) -> Patch<'_, T, DOWN, ACROSS> {
        let (block, size, own) = (thread::block_idx(), thread::block_dim(), thread::thread_idx());
        let [height, width] = [size.y as usize, size.x as usize];
        let down = block.z * thread::grid_dim_y() + block.y;
        Patch {
            matrix: self.0,
            corner: [down as usize * DOWN * height, block.x as usize * ACROSS * width],
            rows: array::from_fn(|m| own.y as usize + m * height),
            columns: array::from_fn(|n| own.x as usize + n * width),
            loan: PhantomData,
        }
    }

    /// Sets each element of this thread to `value(row, column)`.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn fill(&mut self, mut value: impl FnMut(usize, usize) -> T) {
        let patch = self.patch();
        let [top, left] = patch.corner;
        patch.fill(|i, j| value(top + i, left + j));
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
    rows: [usize; DOWN],
    columns: [usize; ACROSS],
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
        self.rows
    }

    /// The columns of the patch in which this thread's elements lie.
    #[inline]
    pub fn columns(&self) -> [usize; ACROSS] {
        self.columns
    }

    /// Sets each element of this thread to `value(i, j)`, where `i` and `j` count from the corner.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn fill(&self, mut value: impl FnMut(usize, usize) -> T) {
        self.set(|m, n| value(self.rows[m], self.columns[n]));
    }

    /// Sets this thread's elements, in the order of [`Patch::rows`] and [`Patch::columns`].
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn store(&self, values: [[T; ACROSS]; DOWN]) {
        self.set(|m, n| values[m][n]);
    }

    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    fn set(&self, mut value: impl FnMut(usize, usize) -> T) {
        for m in 0..DOWN {
            for n in 0..ACROSS {
                let (row, column) =
                    (self.corner[0] + self.rows[m], self.corner[1] + self.columns[n]);
                if self.matrix.contains(row, column) {
                    self.matrix.write(row, column, value(m, n));
                }
            }
        }
    }
}
