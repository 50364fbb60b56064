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
        // The host has checked that all of these fit 32 bits, in which a GPU is faster.
        let down = block.z * thread::grid_dim_y() + block.y;
        let corner = [down * DOWN as u32 * size.y, block.x * ACROSS as u32 * size.x];
        Patch {
            matrix: self.0,
            corner,
            rows: array::from_fn(|m| own.y + m as u32 * size.y),
            columns: array::from_fn(|n| own.x + n as u32 * size.x),
            loan: PhantomData,
        }
    }

    /// Sets each element of this thread to `value(row, column)`.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn fill(&mut self, mut value: impl FnMut(usize, usize) -> T) {
        self.patch().set(|_, [row, column]| value(row, column));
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
    corner: [u32; 2],
    rows: [u32; DOWN],
    columns: [u32; ACROSS],
    loan: PhantomData<&'a mut T>,
}

impl<T: Pod, const DOWN: usize, const ACROSS: usize> Patch<'_, T, DOWN, ACROSS> {
    /// The row and column of the matrix at which the patch starts.
    #[inline]
    pub fn corner(&self) -> [usize; 2] {
        self.corner.map(|n| n as usize)
    }

    /// The rows of the patch in which this thread's elements lie.
    #[inline]
    pub fn rows(&self) -> [usize; DOWN] {
        self.rows.map(|n| n as usize)
    }

    /// The columns of the patch in which this thread's elements lie.
    #[inline]
    pub fn columns(&self) -> [usize; ACROSS] {
        self.columns.map(|n| n as usize)
    }

    /// Sets each element of this thread to `value(i, j)`, where `i` and `j` count from the corner.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn fill(&self, mut value: impl FnMut(usize, usize) -> T) {
        self.set(|[m, n], _| value(self.rows[m] as usize, self.columns[n] as usize));
    }

    /// Sets this thread's elements, in the order of [`Patch::rows`] and [`Patch::columns`].
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn store(&self, values: [[T; ACROSS]; DOWN]) {
        self.set(|[m, n], _| values[m][n]);
    }

    /// `value` gets an element's place among this thread's, and in the matrix.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    fn set(&self, mut value: impl FnMut([usize; 2], [usize; 2]) -> T) {
        for m in 0..DOWN {
            for n in 0..ACROSS {
                let row = (self.corner[0] + self.rows[m]) as usize;
                let column = (self.corner[1] + self.columns[n]) as usize;
                if self.matrix.contains(row, column) {
                    self.matrix.write(row, column, value([m, n], [row, column]));
                }
            }
        }
    }
}
