//! Element-wise addition.

use crate::{Device, Error, Operand, Real, Result};
use ferrowarp_host::Grid;
use ferrowarp_kernels::vector;
use ndarray::Dimension;

impl Device {
    /// `a + b`, for two arrays of one shape.
    ///
    /// ```
    /// # use ferrowarp::{Device, ndarray::array};
    /// let sum = Device::auto()?.add(&array![1.0, 2.0], &array![10.0, 20.0])?;
    /// assert_eq!(sum, array![11.0, 22.0]);
    /// # Ok::<(), ferrowarp::Error>(())
    /// ```
    pub fn add<T: Real, D: Dimension, B: Operand<T, D> + ?Sized>(
        &self,
        a: &(impl Operand<T, D> + ?Sized),
        b: &B,
    ) -> Result<B::Owned<T, D>> {
        let shapes = [a.dimension(), b.dimension()];
        if shapes[0] != shapes[1] {
            let shapes = shapes.each_ref().map(D::slice);
            return Err(Error::shape("add", "two arrays of one shape", &shapes));
        }
        // A thread for every few elements costs the simulator as much as many products.
        self.admit(10.0 * shapes[0].size() as f64)?;
        let (a, b) = (a.on(self)?, b.on(self)?);
        let mut sum = b.allocate_like()?;
        let reordered;
        let mut a = &*a;
        if a.is_column_major() != b.is_column_major() {
            reordered = b.allocate_like()?;
            self.queue().copy(a.flat_matrix(), reordered.flat_matrix())?;
            a = &reordered;
        }
        let grid = Grid::cover(sum.buffer().len().div_ceil(T::CHUNK));
        let arguments = (a.buffer().as_slice(), b.buffer().as_slice(), sum.buffer_mut());
        // SAFETY: the buffers are equally long and aligned, and the grid covers their chunks.
        unsafe { self.queue().launch(vector::add::<T>(), grid, arguments)? };
        B::deliver(sum)
    }
}
