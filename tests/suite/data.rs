//! Seeded test matrices.

use crate::oracle;
use ferrowarp::Real;
use ndarray::{Array, Array2, ArrayRef, Dimension, ShapeBuilder};

/// The same numbers as `f64`.
pub fn widen<T: Real, D: Dimension>(array: &ArrayRef<T, D>) -> Array<f64, D> {
    array.mapv(T::to_f64)
}

/// The nearest numbers of type `T`.
pub fn narrow<T: Real, D: Dimension>(array: &ArrayRef<f64, D>) -> Array<T, D> {
    array.mapv(T::from_f64)
}

/// An array of any shape, uniform in -1..1.
pub fn uniform<T: Real, S: ShapeBuilder>(shape: S, seed: u64) -> Array<T, S::Dim> {
    let mut random = fastrand::Rng::with_seed(seed);
    Array::from_shape_simple_fn(shape, || T::from_f64(2.0 * random.f64() - 1.0))
}

/// A uniform matrix whose rows and columns are each scaled by a power of two in `±exponent`.
pub fn graded<T: Real>(n: usize, exponent: i32, seed: u64) -> Array2<T> {
    let scales =
        uniform::<f64, _>((2, n), !seed).mapv(|x| (x * f64::from(exponent)).round().exp2());
    let mut a = uniform::<f64, _>((n, n), seed);
    a.indexed_iter_mut().for_each(|((i, j), x)| *x *= scales[[0, i]] * scales[[1, j]]);
    narrow(&a)
}

/// A dense matrix with singular values from 1 down to `1 / condition`, in even ratios.
pub fn conditioned<T: Real>(n: usize, condition: f64, seed: u64) -> Array2<T> {
    let mut a = Array2::from_diag(&ndarray::Array1::geomspace(1.0, 1.0 / condition, n).unwrap());
    // Reflections, from the left and the right in turn, keep the singular values.
    for v in uniform::<f64, _>((8, n, 1), seed).outer_iter() {
        let shadow = oracle::product(&v, &oracle::product(&v.t(), &a));
        let length: f64 = v.iter().map(|x| x * x).sum();
        a = (a - shadow * (2.0 / length)).reversed_axes();
    }
    narrow(&a)
}

/// A matrix of small integers whose rank is at most `rank`, exactly.
pub fn of_rank<T: Real>(rows: usize, columns: usize, rank: usize, seed: u64) -> Array2<T> {
    let integers = |shape, seed| uniform::<f64, _>(shape, seed).mapv(|x| (8.0 * x).round());
    narrow(&oracle::product(&integers((rows, rank), seed), &integers((rank, columns), !seed)))
}
