//! The determinant.

use super::Lu;
use crate::{Real, Result, solve::order};
use ferrowarp_kernels::solve::{Exponent, shifted};
use std::f64::consts::LN_2;

/// A determinant, with an exponent that cannot overflow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Determinant {
    /// Zero, or from one up to two in magnitude.
    mantissa: f64,
    exponent: f64,
}

impl Determinant {
    /// 1, -1 or 0.
    pub fn sign(self) -> f64 {
        if self.mantissa == 0.0 { 0.0 } else { self.mantissa.signum() }
    }

    /// The natural logarithm of the magnitude; minus infinity for zero.
    pub fn ln_abs(self) -> f64 {
        self.exponent.mul_add(LN_2, self.mantissa.abs().ln())
    }

    /// The nearest `f64`. It is infinite or zero for a determinant beyond that type's range.
    pub fn value(self) -> f64 {
        shifted(self.mantissa, self.exponent)
    }

    /// This times 2^`exponent`.
    pub(crate) fn shifted(self, exponent: f64) -> Self {
        Self { exponent: self.exponent + exponent, ..self }
    }

    pub(crate) fn new(value: f64) -> Self {
        if value == 0.0 {
            return Self { mantissa: 0.0, exponent: 0.0 };
        }
        let exponent = Exponent::floor(value);
        Self { mantissa: shifted(value, -exponent), exponent }
    }

    fn times(self, other: Self) -> Self {
        Self::new(self.mantissa * other.mantissa).shifted(self.exponent + other.exponent)
    }
}

impl<T: Real> Lu<T> {
    /// The determinant. No partial product overflows, but the result may: see [`Lu::sln_det`].
    ///
    /// ```
    /// # use ferrowarp::{Device, ndarray::array};
    /// assert_eq!(Device::auto()?.lu(&array![[1.0, 3.0], [2.0, 4.0]])?.det()?, -2.0);
    /// # Ok::<(), ferrowarp::Error>(())
    /// ```
    pub fn det(&self) -> Result<T> {
        Ok(T::from_f64(self.determinant()?.value()))
    }

    /// The determinant's sign, and the natural logarithm of its magnitude. A singular matrix gives
    /// zero and minus infinity.
    pub fn sln_det(&self) -> Result<(T, T)> {
        let determinant = self.determinant()?;
        Ok((T::from_f64(determinant.sign()), T::from_f64(determinant.ln_abs())))
    }

    pub(crate) fn determinant(&self) -> Result<Determinant> {
        order("det", self.raw_dim())?;
        let summary = self.summary()?;
        summary.require_finite()?;
        let swaps = summary.pivots.iter().enumerate().filter(|&(step, &row)| step != row).count();
        let sign = Determinant::new(if swaps % 2 == 0 { 1.0 } else { -1.0 });
        Ok(summary
            .diagonal
            .iter()
            .map(|&pivot| Determinant::new(pivot))
            .fold(sign, Determinant::times))
    }
}
