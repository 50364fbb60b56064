//! Matrix products.

mod estimate;
mod half;
mod launch;
mod plan;
mod product;

pub use plan::ProductTuning;

use crate::{
    Device, DeviceArray, Error, Operand, Real, Result, VectorOrMatrix,
    operand::by_columns,
    spread::{self, Need},
};
use bytemuck::Pod;
use ferrowarp_host::MatrixView;
use ndarray::Ix2;
use product::Product;

/// An element type that products take: `f32`, `f64` or [`bf16`](crate::half::bf16).
///
/// `KIND` only keeps the two implementations apart, and is always inferred.
pub trait Multiply<const KIND: u8>: Pod {
    /// The type in which products are summed, and of alpha and beta: `f32` for `bf16`.
    type Sum: Real;

    #[doc(hidden)]
    fn gemm(on: &Device, factors: [Self::Sum; 2], matrices: [MatrixView<Self>; 3]) -> Result<()>;
}

impl<T: Real> Multiply<0> for T {
    type Sum = T;

    fn gemm(on: &Device, [alpha, beta]: [T; 2], [a, b, c]: [MatrixView<T>; 3]) -> Result<()> {
        on.queue().gemm(alpha, a, b, beta, c)
    }
}

impl Multiply<1> for ::half::bf16 {
    type Sum = f32;

    fn gemm(on: &Device, factors: [f32; 2], matrices: [MatrixView<Self>; 3]) -> Result<()> {
        on.queue().multiply_half(Product::new(factors, matrices.map(MatrixView::cast)))
    }
}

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
        T: Multiply<KIND>,
        D: VectorOrMatrix,
        A: Operand<T, Ix2> + ?Sized,
        B: Operand<T, D> + ?Sized,
        const KIND: u8,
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
            self.gemm(T::Sum::ONE, a, b, T::Sum::ZERO, &mut c)?;
            B::deliver(c)
        };
        self.whole_or_in_parts(Need::of::<T>(elements, m.max(n), on_host), whole, || {
            let multiplier = |on: &Device, add: bool, matrices: [MatrixView<T>; 3]| {
                T::gemm(on, [T::Sum::ONE, if add { T::Sum::ONE } else { T::Sum::ZERO }], matrices)
            };
            let (a, holds_sums) = (a.on_host()?, size_of::<T>() == size_of::<T::Sum>());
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
    pub fn gemm<T: Multiply<KIND>, D: VectorOrMatrix, const KIND: u8>(
        &self,
        alpha: T::Sum,
        a: &(impl Operand<T, Ix2> + ?Sized),
        b: &(impl Operand<T, D> + ?Sized),
        beta: T::Sum,
        c: &mut DeviceArray<T, D>,
    ) -> Result<()> {
        let shape = self.admit_product(a.dimension(), b.dimension())?;
        if shape != c.raw_dim() {
            let need = "a product and a result of one shape";
            return Err(Error::shape("gemm", need, &[shape.slice(), c.shape()]));
        }
        T::gemm(self, [alpha, beta], [a.on(self)?.matrix(), b.on(self)?.matrix(), c.matrix()])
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
