//! The condition number, by Hager's estimate of the 1-norm.

use super::{Diagonal, Lu};
use crate::{
    Error, Real, Result,
    solve::{order, passes::largest},
};
use ferrowarp_kernels::solve::{LowerProduct, Product};
use ndarray::Array1;

/// The estimate nearly always settles in two rounds.
const MOST_ROUNDS: usize = 5;

/// The vector that an estimate starts from: fixed, irregular, positive, and with the sum one.
pub(crate) fn probe(n: usize) -> Array1<f64> {
    let mut random = fastrand::Rng::with_seed(1);
    let probe = Array1::from_shape_simple_fn(n, || random.f64() + 0.125);
    &probe / probe.sum()
}

/// A lower bound on ‖M‖₁ that is seldom far from it; infinity if a product is not finite.
///
/// `image` is M times the probe, and `multiply(x, transposed)` is M x or Mᵀ x. Each round follows
/// the norm's gradient to the most promising column, and measures that.
fn estimate_norm(
    mut image: Vec<f64>,
    rounds: usize,
    multiply: impl Fn(Vec<f64>, bool) -> Result<Vec<f64>>,
) -> Result<f64> {
    let length = |x: &[f64]| x.iter().map(|x| x.abs()).sum::<f64>();
    let mut estimate = length(&image);
    for round in 0..rounds {
        let gradient = multiply(image.iter().map(|x| 1f64.copysign(*x)).collect(), true)?;
        let steepest = largest(gradient.iter().map(|slope| slope.abs()));
        let gains = round == 0 || steepest > 1.001 * estimate;
        estimate = largest([estimate, steepest]);
        let Some(column) = gradient.iter().position(|slope| gains && slope.abs() == steepest)
        else {
            break;
        };
        image = multiply((0..gradient.len()).map(|j| f64::from(j == column)).collect(), false)?;
        estimate = largest([estimate, length(&image)]);
    }
    Ok(if estimate.is_nan() { f64::INFINITY } else { estimate })
}

impl<T: Real> Lu<T> {
    /// An estimate of `1 / (‖A‖₁ ‖A⁻¹‖₁)`, from a few passes over the factors. It is seldom more
    /// than three times too large, and is zero where a pivot is. The matrix is taken as it is,
    /// without scaling.
    ///
    /// ```
    /// # use ferrowarp::{Device, ndarray::array};
    /// assert_eq!(Device::auto()?.lu(&array![[0.0, 1.0], [4.0, 0.0]])?.rcond()?, 0.25);
    /// # Ok::<(), ferrowarp::Error>(())
    /// ```
    pub fn rcond(&self) -> Result<T> {
        let n = order("rcond", self.raw_dim())?;
        match self.require_regular() {
            Err(Error::Singular { .. }) => return Ok(T::ZERO),
            other => other?,
        }
        // Both norms are taken of A / scale, which keeps them in range.
        let size = largest(self.summary()?.diagonal.iter().map(|pivot| pivot.abs()));
        let scale = (size.log2() / 2.0).round().exp2();
        let product = |x: Vec<f64>, transposed| {
            self.multiply(x.into_iter().map(|x| x / scale).collect(), transposed)
        };
        let start = probe(n).to_vec();
        let norm = estimate_norm(product(start.clone(), false)?, MOST_ROUNDS, product)?;
        let image = self.divide(start, scale, false)?;
        let condition = norm * self.inverse_norm(image, scale, MOST_ROUNDS)?;
        Ok(T::from_f64(1.0 / condition.max(1.0)))
    }

    /// An estimate of ‖scale A⁻¹‖₁, given that matrix times the probe.
    pub(crate) fn inverse_norm(&self, image: Vec<f64>, scale: f64, rounds: usize) -> Result<f64> {
        estimate_norm(image, rounds, |x, transposed| self.divide(x, scale, transposed))
    }

    /// `scale A⁻¹ x`, or `scale A⁻ᵀ x`.
    fn divide(&self, x: Vec<f64>, scale: f64, transposed: bool) -> Result<Vec<f64>> {
        let x = Array1::from(x) * scale;
        if self.factors().is_none() {
            let x = self.device().upload(&x.mapv(T::from_f64))?;
            let x = self.substitute(x.matrix(), x.raw_dim(), transposed)?.download()?;
            return Ok(x.into_iter().map(T::to_f64).collect());
        }
        let x = self.device().upload(&x)?;
        Ok(self
            .substitute_few(x.matrix(), x.raw_dim(), transposed)?
            .download()?
            .into_raw_vec_and_offset()
            .0)
    }

    /// `L U x`, or its transpose times `x`. The order of the rows changes no 1-norm.
    fn multiply(&self, mut x: Vec<f64>, transposed: bool) -> Result<Vec<f64>> {
        let queue = self.device().queue();
        for triangle in self.triangles(transposed).into_iter().rev() {
            x.reverse();
            let mut product = Vec::new();
            triangle.lower.lower_bands(queue, |left, square| {
                let (before, own) = x[..left.columns() + square.rows()].split_at(left.columns());
                let mut rows = match triangle.diagonal {
                    Diagonal::Unit => queue.fold::<T, LowerProduct<true>>(square, own)?,
                    Diagonal::Stored => queue.fold::<T, LowerProduct<false>>(square, own)?,
                };
                if !before.is_empty() {
                    let more = queue.fold::<T, Product>(left, before)?;
                    rows.iter_mut().zip(more).for_each(|(row, more)| row.sum += more.sum);
                }
                product.extend(rows.iter().map(|row| row.sum));
                Ok(())
            })?;
            x = product;
        }
        Ok(x)
    }
}
