//! Matrix products.

mod tiled;

use crate::{
    Device, DeviceArray, Error, Operand, Real, Result, VectorOrMatrix,
    operand::by_columns,
    spread::{self, Need},
};
use ferrowarp_host::MatrixView;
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
    pub fn matmul<
        T: Real,
        D: VectorOrMatrix,
        A: Operand<T, Ix2> + ?Sized,
        B: Operand<T, D> + ?Sized,
    >(
        &self,
        a: &A,
        b: &B,
    ) -> Result<B::Owned<T, D>> {
        let shape = self.admit_product(a.dimension(), b.dimension())?;
        let [m, k, n] = [shape[0], a.dimension()[1], shape.columns()];
        let on_host = [A::ON_HOST, B::ON_HOST];
        // What is on the device already takes no more room.
        let [left, right] = on_host.map(|moves| if moves { k as f64 } else { 0.0 });
        let elements = m as f64 * (left + n as f64) + right * n as f64;
        let whole = || {
            let mut c = self.allocate(shape)?;
            self.gemm(T::ONE, a, b, T::ZERO, &mut c)?;
            B::deliver(c)
        };
        self.whole_or_in_parts(Need::of::<T>(elements, m.max(n), on_host), whole, || {
            let multiplier = |on: &Device, add: bool, matrices: [MatrixView<T>; 3]| {
                let [a, b, c] = matrices;
                on.queue().gemm(T::ONE, a, b, if add { T::ONE } else { T::ZERO }, c)
            };
            let (a, holds_sums) = (a.on_host()?, true);
            by_columns(self, b, |b| {
                spread::product::multiply(self, [a.view(), b.view()], multiplier, holds_sums)
            })
        })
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
