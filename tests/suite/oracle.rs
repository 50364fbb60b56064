//! Right answers from `faer`, in `f64`, and residuals against them.
//!
//! A residual is in units of the type's epsilon. It is infinite where a result is not finite, so a
//! test compares it with `<`.

use crate::data::widen;
use faer::{Mat, MatRef, linalg::solvers::DenseSolveCore};
use ferrowarp::Real;
use ndarray::{Array2, ArrayRef, ArrayRef2, Axis, Dimension};

fn to_faer<T: Real>(a: &ArrayRef2<T>) -> Mat<f64> {
    Mat::from_fn(a.nrows(), a.ncols(), |i, j| a[[i, j]].to_f64())
}

fn from_faer(a: MatRef<f64>) -> Array2<f64> {
    Array2::from_shape_fn(a.shape(), |index| a[index])
}

/// `a` times `b`.
pub fn product<T: Real>(a: &ArrayRef2<T>, b: &ArrayRef2<T>) -> Array2<f64> {
    from_faer((to_faer(a) * to_faer(b)).as_ref())
}

/// The inverse of `a`.
pub fn inverse<T: Real>(a: &ArrayRef2<T>) -> Array2<f64> {
    from_faer(to_faer(a).partial_piv_lu().inverse().as_ref())
}

/// The order in which partial pivoting takes the rows of the square matrix `a`.
pub fn permutation<T: Real>(a: &ArrayRef2<T>) -> Vec<usize> {
    to_faer(a).partial_piv_lu().P().arrays().0.to_vec()
}

/// The determinant of `a`, where it does not overflow.
pub fn determinant<T: Real>(a: &ArrayRef2<T>) -> f64 {
    to_faer(a).determinant()
}

/// The largest magnitude; infinity if any element is NaN.
pub fn largest<D: Dimension>(a: &ArrayRef<f64, D>) -> f64 {
    a.fold(0.0, |most, x| if x.is_nan() { f64::INFINITY } else { x.abs().max(most) })
}

/// The largest sum of the magnitudes in a row.
pub fn norm(a: &ArrayRef2<f64>) -> f64 {
    largest(&a.abs().sum_axis(Axis(1)))
}

/// `error / scale` in epsilons. No error is 0 at any scale.
fn epsilons<T: Real>(error: f64, scale: f64) -> f64 {
    match error {
        0.0 => 0.0,
        _ if !scale.is_finite() => f64::INFINITY,
        _ => error / scale / T::EPSILON.to_f64(),
    }
}

/// The largest difference between two arrays, over the largest element of `expected`.
pub fn distance<T: Real, D: Dimension>(found: &ArrayRef<T, D>, expected: &ArrayRef<f64, D>) -> f64 {
    assert_eq!(found.shape(), expected.shape());
    epsilons::<T>(largest(&(widen(found) - expected)), largest(expected))
}

/// The largest element of `|c - a b| / (|a| |b|)`.
pub fn product_residual<T: Real>(a: &ArrayRef2<T>, b: &ArrayRef2<T>, c: &ArrayRef2<T>) -> f64 {
    assert_eq!(c.dim(), (a.nrows(), b.ncols()));
    let mut errors = widen(c) - product(a, b);
    let scales = product(&widen(a).abs(), &widen(b).abs());
    errors.zip_mut_with(&scales, |error, &scale| *error = epsilons::<T>(*error, scale));
    largest(&errors)
}

/// `‖a[permutation] - l u‖ / (n ‖a‖)`, where `n` is the longer side.
pub fn factor_residual<T: Real>(
    a: &ArrayRef2<T>,
    permutation: &[usize],
    l: &ArrayRef2<T>,
    u: &ArrayRef2<T>,
) -> f64 {
    let a = widen(a).select(Axis(0), permutation);
    epsilons::<T>(norm(&(&a - product(l, u))), a.nrows().max(a.ncols()) as f64 * norm(&a))
}

/// The largest `‖b - a x‖ / (‖a‖ ‖x‖ + ‖b‖)` of any right-hand side: the backward error. `x` and
/// `b` are vectors or matrices.
pub fn solve_residual<T: Real, D: Dimension>(
    a: &ArrayRef2<T>,
    x: &ArrayRef<T, D>,
    b: &ArrayRef<T, D>,
) -> f64 {
    assert_eq!(x.shape(), b.shape());
    let shape = (b.shape()[0], b.shape().get(1).copied().unwrap_or(1));
    let [x, b] = [x, b].map(|array| widen(array).to_shape(shape).unwrap().into_owned());
    let a = widen(a);
    let (residual, size) = (&b - product(&a, &x), norm(&a));
    let errors = (0..shape.1).map(|j| {
        let [residual, x, b] = [&residual, &x, &b].map(|array| largest(&array.column(j)));
        epsilons::<T>(residual, size * x + b)
    });
    errors.fold(0.0, f64::max)
}
