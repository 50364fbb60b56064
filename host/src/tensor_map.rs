//! Describing a matrix to Hopper's copy engine.

use crate::{MatrixView, Result, Stream, backend::Mapped};
use bytemuck::Pod;
use cuda_std::hopper::bulk::TensorMap;

impl Stream {
    /// The tensor map of `matrix`, for launches on this stream, on a device of the Hopper tier.
    /// Those must be queued while `matrix` is borrowed, and before any other stream uses it.
    ///
    /// # Panics
    /// Unless [`MatrixView::can_be_mapped`].
    pub fn tensor_map<T: Pod>(&self, matrix: MatrixView<T>) -> Result<TensorMap> {
        const { assert!(matches!(size_of::<T>(), 1 | 2 | 4 | 8)) };
        assert!(matrix.can_be_mapped(), "a tensor map takes aligned rows in rising order");
        let _order = self.core().submit();
        matrix.allocation.map_or(Ok(()), |allocation| allocation.use_on(self))?;
        let (shape, pitch) = ([matrix.rows(), matrix.columns()], matrix.strides()[0] as usize);
        let (address, size) = (matrix.raw.as_ptr() as usize, size_of::<T>());
        self.backend().tensor_map(Mapped { address, shape, pitch, size }).map(TensorMap)
    }
}

impl<T: Pod> MatrixView<'_, T> {
    /// Whether a tensor map can describe the matrix: it has elements, fewer than 2^31 each way, in
    /// aligned rows that follow each other.
    pub fn can_be_mapped(self) -> bool {
        let fits = |side| (1..1 << 31).contains(&side);
        let apart = self.strides()[0] >= self.columns() as isize;
        self.has_aligned_rows() && apart && fits(self.rows()) && fits(self.columns())
    }
}
