//! The products of a batch.

use super::{VectorsOrMatrices, by_members, member, parts::Extent};
use crate::{
    Device, DeviceArray, Error, Level, Operand, Real, Result, operand::Resident, queue::with_tier,
};
use cuda_std::Hopper;
use ferrowarp_host::Grid;
use ferrowarp_kernels::batched::product::{members_of_block, multiply_elements, multiply_tiles};
use ndarray::{Dimension, Ix3};

/// A product with a side of up to this is summed element by element.
const THIN: usize = 12;

/// A block takes no more than a member, so a long thin product does better in tiles.
const MOST_ELEMENTS: usize = 1 << 15;

/// From this many multiply-adds on, a member fills the device by itself.
const LARGE: f64 = 5e8;

impl Device {
    /// The product `a[k] b[k]` for each `k`, where `b[k]` is a vector or a matrix.
    ///
    /// ```
    /// # use ferrowarp::{Device, ndarray::array};
    /// let a = array![[[1.0, 2.0], [3.0, 4.0]], [[0.0, 1.0], [1.0, 0.0]]];
    /// let products = Device::auto()?.matmul_batch(&a, &array![[1.0, 2.0], [5.0, 6.0]])?;
    /// assert_eq!(products, array![[5.0, 11.0], [6.0, 5.0]]);
    /// # Ok::<(), ferrowarp::Error>(())
    /// ```
    pub fn matmul_batch<
        T: Real,
        D: VectorsOrMatrices,
        A: Operand<T, Ix3> + ?Sized,
        B: Operand<T, D> + ?Sized,
    >(
        &self,
        a: &A,
        b: &B,
    ) -> Result<B::Owned<T, D>> {
        let (left, mut shape) = (a.dimension(), b.dimension());
        if shape.slice()[..2] != [left[0], left[2]] {
            let need = "as many members, and as many columns on the left as rows on the right";
            return Err(Error::shape("matmul", need, &[left.slice(), shape.slice()]));
        }
        self.admit(left.size() as f64 * (shape.extents()[2] + THIN) as f64)?;
        shape[1] = left[1];
        let ([count, m, n], k) = (shape.extents(), left[2]);
        let extent =
            Extent { count, elements: (m * k + k * n).saturating_add(m.saturating_mul(n)) };
        let whole = || B::deliver(self.products(&*a.on(self)?, b.on(self)?)?);
        self.whole_or_in_parts(extent.need::<T>([A::ON_HOST, B::ON_HOST]), whole, || {
            let (a, b) = (a.on_host()?, b.on_host()?);
            let (c, _) = self.by_runs::<T, D, ()>(extent, shape, |run| {
                let b = Resident::Uploaded(run.upload(&b)?);
                Ok((run.device.products(&run.upload(&a)?, b)?, Vec::new()))
            })?;
            B::deliver_from_host(self, c)
        })
    }

    fn products<T: Real, D: VectorsOrMatrices>(
        &self,
        a: &DeviceArray<T, Ix3>,
        b: Resident<T, D>,
    ) -> Result<DeviceArray<T, D>> {
        let mut shape = b.raw_dim();
        shape[1] = a.shape()[1];
        let (b, c) = (by_members(b)?, self.allocate(shape)?);
        if !c.buffer().is_empty() {
            self.multiply_members(a, &b, &c)?;
        }
        Ok(c)
    }

    fn multiply_members<T: Real, D: VectorsOrMatrices>(
        &self,
        a: &DeviceArray<T, Ix3>,
        b: &DeviceArray<T, D>,
        c: &DeviceArray<T, D>,
    ) -> Result<()> {
        let (queue, [count, m, n], k) = (self.queue(), c.raw_dim().extents(), a.shape()[2]);
        // A thin product costs as much as if it had whole tiles.
        if [m, n, k].map(|side| side.max(32) as f64).iter().product::<f64>() >= LARGE {
            return (0..count).try_for_each(|index| {
                queue.gemm(T::ONE, member(a, index), member(b, index), T::ZERO, member(c, index))
            });
        }
        let shape = [m, n, k].map(|side| side as u32);
        let (a, b, c) = (a.buffer().as_slice(), b.buffer().as_slice(), c.buffer().as_slice());
        if m.min(n) <= THIN && m * n <= MOST_ELEMENTS {
            let grid = Grid::blocks(count.div_ceil(members_of_block(shape[0] * shape[1]) as usize));
            // SAFETY: the shapes agree, the grid covers the members, and the product is new.
            return unsafe {
                queue.launch(multiply_elements::<T>(), grid, (shape, count, a, b, c))
            };
        }
        let blocks = |tile: usize| count * m.div_ceil(tile) * n.div_ceil(tile);
        let (kernel, tile) = match self.tier() {
            Level::Hopper if 3 * blocks(64) <= blocks(32) => {
                (multiply_tiles::<T, Hopper, 32, 32>(), 64)
            }
            _ => (with_tier!(self, H => multiply_tiles::<T, H, 16, 8>()), 32),
        };
        // SAFETY: the shapes agree, the grid covers the tiles, and the product is new.
        unsafe { queue.launch(kernel, Grid::blocks(blocks(tile)), (shape, a, b, c)) }
    }
}
