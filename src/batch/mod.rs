//! Batches: 3-D arrays, whose first axis counts the matrices.

mod lu;
mod parts;
mod plan;
mod product;
mod solve;
mod status;

pub use lu::BatchLu;
pub use plan::BatchTuning;
pub use status::{Batch, Status};

use crate::{DeviceArray, Error, Real, Result, operand::Resident};
use bytemuck::Pod;
use ferrowarp_host::{MatrixView, Slice};
use ndarray::{Dimension, Ix2, Ix3};

/// The dimension of a batch of right-hand sides: a vector or a matrix for each member.
pub trait VectorsOrMatrices: Dimension {
    /// Members, rows and columns. A vector counts as one column.
    #[doc(hidden)]
    fn extents(&self) -> [usize; 3] {
        [self[0], self[1], self.slice().get(2).copied().unwrap_or(1)]
    }
}

impl VectorsOrMatrices for Ix2 {}
impl VectorsOrMatrices for Ix3 {}

/// The number of matrices, and their order.
fn squares(operation: &'static str, a: Ix3) -> Result<(usize, usize)> {
    match a[1] == a[2] {
        true => Ok((a[0], a[1])),
        false => Err(Error::shape(operation, "a batch of square matrices", &[a.slice()])),
    }
}

/// The same array with each member's elements together.
fn by_members<T: Real, D: Dimension>(array: Resident<T, D>) -> Result<Resident<T, D>> {
    if !array.is_column_major() {
        return Ok(array);
    }
    let copy = array.device().allocate(array.raw_dim())?;
    array.device().queue().copy(array.flat_matrix(), copy.flat_matrix())?;
    Ok(Resident::Uploaded(copy))
}

/// Member `index` of an array that is stored by members.
fn member<T: Real, D: VectorsOrMatrices>(
    array: &DeviceArray<T, D>,
    index: usize,
) -> MatrixView<'_, T> {
    let [_, rows, columns] = array.raw_dim().extents();
    own(array.buffer().as_slice(), rows * columns, index).matrix(rows, columns, columns)
}

/// The `len` elements of member `index`.
fn own<T: Pod>(all: Slice<T>, len: usize, index: usize) -> Slice<T> {
    all.slice(index * len..(index + 1) * len)
}
