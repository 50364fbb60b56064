//! Describing a matrix to Hopper's copy engine.

use crate::{Argument, MatrixView, Result, Stream, arguments::Binder};
use bytemuck::Pod;
use cuda_std::{
    Matrix,
    hopper::{Bf16, bulk::TensorMap},
};
use std::ptr;

impl Stream {
    /// The tensor map of `matrix`, for launches on this stream, on a device of the Hopper tier.
    /// Those must be queued while `matrix` is borrowed, and before any other stream uses it.
    ///
    /// # Panics
    /// Unless [`MatrixView::can_be_mapped`].
    pub fn tensor_map(&self, matrix: MatrixView<Bf16>) -> Result<TensorMap> {
        assert!(matrix.can_be_mapped(), "a tensor map takes aligned rows in rising order");
        let _order = self.core().submit();
        matrix.allocation.map_or(Ok(()), |allocation| allocation.use_on(self))?;
        let (shape, pitch) = ([matrix.rows(), matrix.columns()], matrix.strides()[0] as usize);
        self.backend().tensor_map(matrix.raw.as_ptr() as usize, shape, pitch).map(TensorMap)
    }
}

impl<'a, T: Pod> MatrixView<'a, T> {
    /// Whether a tensor map can describe the matrix: it has elements, fewer than 2^31 each way, in
    /// aligned rows that follow each other.
    pub fn can_be_mapped(self) -> bool {
        let fits = |side| (1..1 << 31).contains(&side);
        let apart = self.strides()[0] >= self.columns() as isize;
        self.has_aligned_rows() && apart && fits(self.rows()) && fits(self.columns())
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

/// `None` is a matrix without elements.
#[diagnostic::do_not_recommend]
impl<T: Pod> Argument<Matrix<T>> for Option<MatrixView<'_, T>> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        // SAFETY: there is nothing to access.
        let raw = unsafe { Matrix::new(ptr::null_mut(), [0, 0], [0, 1]) };
        Argument::<Matrix<T>>::bind(self.unwrap_or(MatrixView { allocation: None, raw }), binder)
    }
}
