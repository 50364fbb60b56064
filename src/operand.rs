//! What the calls accept: arrays on the host or on the device.

use crate::{Device, DeviceArray, Result};
use bytemuck::Pod;
use ndarray::{Array, ArrayBase, ArrayRef, ArrayView2, Axis, CowArray, Data, Dimension, Ix1, Ix2};
use std::ops::Deref;

/// An array with elements `T` and dimension `D`: any `ndarray` array or view, or a [`DeviceArray`].
pub trait Operand<T: Pod, D: Dimension> {
    /// A result that lies on the same side: an [`Array`] or a [`DeviceArray`].
    type Owned<U: Pod, E: Dimension>;

    #[doc(hidden)]
    const ON_HOST: bool;

    #[doc(hidden)]
    fn dimension(&self) -> D;
    #[doc(hidden)]
    fn on(&self, device: &Device) -> Result<Resident<'_, T, D>>;
    #[doc(hidden)]
    fn deliver<U: Pod, E: Dimension>(result: DeviceArray<U, E>) -> Result<Self::Owned<U, E>>;
    #[doc(hidden)]
    fn on_host(&self) -> Result<CowArray<'_, T, D>>;
    #[doc(hidden)]
    fn deliver_from_host<U: Pod, E: Dimension>(
        device: &Device,
        result: Array<U, E>,
    ) -> Result<Self::Owned<U, E>>;
}

/// An operand on the device.
pub enum Resident<'a, T, D> {
    /// The caller's own array.
    Borrowed(&'a DeviceArray<T, D>),
    /// A copy that the call may overwrite.
    Uploaded(DeviceArray<T, D>),
}

impl<T, D> Deref for Resident<'_, T, D> {
    type Target = DeviceArray<T, D>;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Borrowed(array) => array,
            Self::Uploaded(array) => array,
        }
    }
}

impl<T: Pod, D: Dimension> Operand<T, D> for DeviceArray<T, D> {
    type Owned<U: Pod, E: Dimension> = DeviceArray<U, E>;

    const ON_HOST: bool = false;

    fn dimension(&self) -> D {
        self.raw_dim()
    }

    fn on(&self, _: &Device) -> Result<Resident<'_, T, D>> {
        Ok(Resident::Borrowed(self))
    }

    fn deliver<U: Pod, E: Dimension>(result: DeviceArray<U, E>) -> Result<DeviceArray<U, E>> {
        Ok(result)
    }

    fn on_host(&self) -> Result<CowArray<'_, T, D>> {
        self.download().map(CowArray::from)
    }

    fn deliver_from_host<U: Pod, E: Dimension>(
        device: &Device,
        result: Array<U, E>,
    ) -> Result<DeviceArray<U, E>> {
        device.upload(&result)
    }
}

macro_rules! on_the_host {
    ($array:ty $(, $storage:ident)?) => {
        impl<T: Pod, D: Dimension $(, $storage: Data<Elem = T>)?> Operand<T, D> for $array {
            type Owned<U: Pod, E: Dimension> = Array<U, E>;

            const ON_HOST: bool = true;

            fn dimension(&self) -> D {
                self.raw_dim()
            }

            fn on(&self, device: &Device) -> Result<Resident<'_, T, D>> {
                device.upload(self).map(Resident::Uploaded)
            }

            fn deliver<U: Pod, E: Dimension>(result: DeviceArray<U, E>) -> Result<Array<U, E>> {
                result.download()
            }

            fn on_host(&self) -> Result<CowArray<'_, T, D>> {
                Ok(self.view().into())
            }

            fn deliver_from_host<U: Pod, E: Dimension>(
                _: &Device,
                result: Array<U, E>,
            ) -> Result<Array<U, E>> {
                Ok(result)
            }
        }
    };
}

on_the_host!(ArrayRef<T, D>);
on_the_host!(ArrayBase<S, D>, S);

/// The matrix that `work` makes of the columns of `b`, as a vector if `b` is one, and where `b` is.
pub(crate) fn by_columns<T: Pod, D: VectorOrMatrix, B: Operand<T, D> + ?Sized>(
    device: &Device,
    b: &B,
    work: impl FnOnce(ArrayView2<T>) -> Result<Array<T, Ix2>>,
) -> Result<B::Owned<T, D>> {
    let b = b.on_host()?;
    let mut columns = b.view().into_dyn();
    if b.ndim() == 1 {
        columns.insert_axis_inplace(Axis(1));
    }
    let result = work(columns.into_dimensionality().expect("there are two axes"))?;
    let shape = b.raw_dim().with_rows(result.nrows());
    B::deliver_from_host(device, result.into_shape_with_order(shape).expect("it is by rows"))
}

/// The dimension of a right-hand side: a vector or a matrix.
pub trait VectorOrMatrix: Dimension {
    /// The same shape with another length of its first axis.
    #[doc(hidden)]
    fn with_rows(mut self, rows: usize) -> Self {
        self[0] = rows;
        self
    }

    /// A vector counts as one column.
    #[doc(hidden)]
    fn columns(&self) -> usize {
        self.slice().get(1).copied().unwrap_or(1)
    }
}

impl VectorOrMatrix for Ix1 {}
impl VectorOrMatrix for Ix2 {}
