//! Matrix products.

mod tiled;

use crate::{Device, DeviceArray, Error, Operand, Real, Result, VectorOrMatrix};
use ndarray::Ix2;

impl Device {
    /// The product of a matrix `a` and a matrix or vector `b`.
    ///
    /// ```
    /// # use ferrowarp::{Device, ndarray::array};
    /// let a = array![[1.0, 2.0], [3.0, 4.0]];
    /// assert_eq!(Device::auto()?.matmul(&a, &a.t())?, array![[5.0, 11.0], [11.0, 25.0]]);
    /// # Ok::<(), ferrowarp::Error>(())
    /// ```
    pub fn matmul<T: Real, D: VectorOrMatrix, B: Operand<T, D> + ?Sized>(
        &self,
        a: &(impl Operand<T, Ix2> + ?Sized),
        b: &B,
    ) -> Result<B::Owned<T, D>> {
        let mut c = self.allocate(self.admit_product(a.dimension(), b.dimension())?)?;
        self.gemm(T::ONE, a, b, T::ZERO, &mut c)?;
        B::deliver(c)
    }

    /// `c = alpha * a * b + beta * c`. Where `beta` is zero, the old values of `c` do not matter,
    /// and where `alpha` is, those of `a` and `b`.
    ///
    /// ```
    /// # use ferrowarp::{Device, ndarray::array};
    /// let gpu = Device::auto()?;
    /// let mut c = gpu.upload(&array![100.0])?;
    /// gpu.gemm(2.0, &array![[1.0, 2.0]], &array![3.0, 4.0], 0.5, &mut c)?;
    /// assert_eq!(c.download()?, array![72.0]);
    /// # Ok::<(), ferrowarp::Error>(())
    /// ```
    pub fn gemm<T: Real, D: VectorOrMatrix>(
        &self,
        alpha: T,
        a: &(impl Operand<T, Ix2> + ?Sized),
        b: &(impl Operand<T, D> + ?Sized),
        beta: T,
        c: &mut DeviceArray<T, D>,
    ) -> Result<()> {
        let shape = self.admit_product(a.dimension(), b.dimension())?;
        if shape != c.raw_dim() {
            let need = "a product and a result of one shape";
            return Err(Error::shape("gemm", need, &[shape.slice(), c.shape()]));
        }
        self.queue().gemm(alpha, a.on(self)?.matrix(), b.on(self)?.matrix(), beta, c.matrix())
    }

    /// The shape of the product of operands of these shapes.
    fn admit_product<D: VectorOrMatrix>(&self, a: Ix2, b: D) -> Result<D> {
        if a[1] != b[0] {
            let need = "as many columns on the left as rows on the right";
            return Err(Error::shape("matmul", need, &[&[a[0], a[1]], b.slice()]));
        }
        self.admit(a[0] as f64 * a[1] as f64 * b.columns() as f64)?;
        Ok(b.with_rows(a[0]))
    }
}
