//! Arrays in device memory.

use crate::{Device, Result, VectorOrMatrix, transfer};
use bytemuck::Pod;
use ferrowarp_host::{Buffer, MatrixView, MatrixViewMut};
use ndarray::{Array, ArrayRef, Dimension, IntoDimension, Ix2, ShapeBuilder};
use std::fmt;

/// A dense array on a device, which it keeps open.
///
/// ```
/// use ferrowarp::{Device, ndarray::array};
///
/// let gpu = Device::auto()?;
/// let a = gpu.upload(&array![[1.0, 1.0], [0.0, 1.0]])?;
/// let cube = gpu.matmul(&a, &gpu.matmul(&a, &a)?)?;
/// assert_eq!(cube.download()?, array![[1.0, 3.0], [0.0, 1.0]]);
/// # Ok::<(), ferrowarp::Error>(())
/// ```
pub struct DeviceArray<T, D> {
    device: Device,
    buffer: Buffer<T>,
    dim: D,
    /// Only ever set for a matrix.
    column_major: bool,
}

/// Whether `array` is a matrix that is read faster column by column.
pub(crate) fn lies_by_columns<T, D: Dimension>(array: &ArrayRef<T, D>) -> bool {
    match (array.shape(), array.strides()) {
        ([(2..), (2..)], &[down, across]) => down != 0 && down.abs() < across.abs(),
        _ => false,
    }
}

impl Device {
    /// A copy of `array`, of any layout, on the device. It returns once `array` may change.
    pub fn upload<T: Pod, D: Dimension>(
        &self,
        array: &ArrayRef<T, D>,
    ) -> Result<DeviceArray<T, D>> {
        let column_major = lies_by_columns(array);
        let mut uploaded = DeviceArray { column_major, ..self.allocate(array.raw_dim())? };
        let rows = if column_major { array.t() } else { array.view() };
        transfer::upload(self.queue().stream, rows, &mut uploaded.buffer)?;
        Ok(uploaded)
    }

    /// An array of zeros on the device.
    pub fn zeros<T: Pod, S: IntoDimension>(&self, shape: S) -> Result<DeviceArray<T, S::Dim>> {
        let mut array = self.allocate(shape)?;
        self.queue().stream.fill_bytes(&mut array.buffer, 0)?;
        Ok(array)
    }

    /// A row-major array of arbitrary values.
    pub(crate) fn allocate<T: Pod, S: IntoDimension>(
        &self,
        shape: S,
    ) -> Result<DeviceArray<T, S::Dim>> {
        let dim = shape.into_dimension();
        let buffer = self.queue().stream.allocate(dim.size_checked().unwrap_or(usize::MAX))?;
        Ok(DeviceArray { device: self.clone(), buffer, dim, column_major: false })
    }
}

impl<T: Pod, D: Dimension> DeviceArray<T, D> {
    /// A copy on the host, once the work that writes the array is done.
    pub fn download(&self) -> Result<Array<T, D>> {
        let mut array = transfer::host_zeros(self.dim.clone().set_f(self.column_major))?;
        let elements = array.as_slice_memory_order_mut().expect("a new array has no gaps");
        self.device.queue().stream.download_into(&self.buffer, elements)?;
        Ok(array)
    }

    /// The device that holds the array.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.dim.slice()
    }

    /// The shape in `ndarray`'s form.
    pub fn raw_dim(&self) -> D {
        self.dim.clone()
    }

    /// Whether the buffer holds a matrix column by column. Any other array is in row-major order.
    pub fn is_column_major(&self) -> bool {
        self.column_major
    }

    /// The elements, without gaps, for a kernel of your own or for `cust`.
    pub fn buffer(&self) -> &Buffer<T> {
        &self.buffer
    }

    /// The elements, for a kernel that writes them.
    pub fn buffer_mut(&mut self) -> &mut Buffer<T> {
        &mut self.buffer
    }

    pub(crate) fn into_buffer(self) -> Buffer<T> {
        self.buffer
    }

    /// An array of the same shape and order, with arbitrary values.
    pub(crate) fn allocate_like(&self) -> Result<Self> {
        Ok(Self { column_major: self.column_major, ..self.device.allocate(self.raw_dim())? })
    }

    /// The array as a matrix whose rows are its first axis.
    pub(crate) fn flat_matrix(&self) -> MatrixView<'_, T> {
        let (&rows, rest) = self.shape().split_first().unwrap_or((&1, &[]));
        let (elements, columns) = (self.buffer.as_slice(), rest.iter().product());
        match self.column_major {
            true => elements.matrix(columns, rows, rows.max(1)).t(),
            false => elements.matrix(rows, columns, columns.max(1)),
        }
    }
}

impl<T: Pod, D: VectorOrMatrix> DeviceArray<T, D> {
    /// The array as a kernel's `Matrix`. A vector is one column.
    pub fn matrix(&self) -> MatrixView<'_, T> {
        self.flat_matrix()
    }
}

impl<T: Pod> DeviceArray<T, Ix2> {
    /// The array as a safe kernel's `OutputMatrix`.
    pub fn matrix_mut(&mut self) -> MatrixViewMut<'_, T> {
        let (rows, columns) = (self.dim[0], self.dim[1]);
        match self.column_major {
            true => self.buffer.matrix_mut(columns, rows).t(),
            false => self.buffer.matrix_mut(rows, columns),
        }
    }

    /// The transpose, without moving an element.
    pub fn reversed_axes(self) -> Self {
        Self { dim: Ix2(self.dim[1], self.dim[0]), column_major: !self.column_major, ..self }
    }
}

impl<T: Pod, D: Dimension> fmt::Debug for DeviceArray<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("DeviceArray").field(&self.shape()).field(&self.device).finish()
    }
}
