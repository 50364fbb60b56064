//! Iterative refinement: solve, measure the residual, and solve for that again.

use super::{
    coefficients::Coefficients,
    passes::{Folded, largest},
};
use crate::{DeviceArray, Real, Result, queue::Queue};
use ferrowarp_host::MatrixView;
use ndarray::Ix2;

/// Each step at least halves the error, so these many take an `f32` solution to `f64` accuracy
/// wherever that is faster than starting again.
const PLANNED_STEPS: usize = 12;

/// Once the first two rates have promised success, going on costs less than starting again.
const MOST_STEPS: usize = 2 * PLANNED_STEPS;

/// Multiplies by an approximate inverse of the matrix.
pub(super) type Substitution<'a, T> = &'a dyn Fn(MatrixView<T>, Ix2) -> Result<DeviceArray<T, Ix2>>;

/// A matrix, and a way to solve with it roughly.
pub(super) struct Refiner<'a, T> {
    pub queue: Queue<'a>,
    pub a: Coefficients<'a, T>,
    /// ‖A‖∞
    pub norm: f64,
    /// A solution with more backward error is of no use, so steps too slow to get there are spared.
    pub most_useful_error: f64,
    pub substitute: Substitution<'a, T>,
}

/// Solutions, with the backward error of each. It is NaN for one that is not finite.
pub(super) struct Refined<T> {
    pub x: DeviceArray<T, Ix2>,
    pub errors: Vec<f64>,
    /// The 1-norm of the last solution.
    pub last_length: f64,
    pub steps: usize,
}

impl<T: Real> Refiner<'_, T> {
    /// Solves `A X = B`, and refines until every backward error is within `goal` or that stalls.
    pub fn solve(&self, b: MatrixView<T>, goal: f64) -> Result<Refined<T>> {
        let (queue, shape) = (self.queue, Ix2(b.rows(), b.columns()));
        let (mut x, mut steps, mut before) = ((self.substitute)(b, shape)?, 0, f64::INFINITY);
        loop {
            let residual = queue.duplicate(b)?;
            self.a.subtract_product(queue, x.matrix(), residual.matrix())?;
            let sizes = queue.magnitudes([residual.matrix().t(), x.matrix().t(), b.t()])?;
            let errors: Vec<_> = (0..b.columns())
                .map(|side| self.backward_error(sizes.each_ref().map(|columns| columns[side])))
                .collect();
            let worst = largest(errors.iter().copied());
            let allowed = if steps < 2 { PLANNED_STEPS } else { MOST_STEPS };
            let (rate, left) = (worst / before, allowed - steps);
            // The first solve shrinks the last residual roughly as much as each step will.
            let [residuals, _, sides] = sizes.each_ref().map(|columns| columns.last());
            let first_rate = residuals.zip(sides).map_or(0.0, |(r, b)| r.largest / b.largest);
            let expected = if steps == 0 { (first_rate / 2.0).min(1.0) } else { rate };
            let in_reach = worst * expected.powi(left as i32) <= self.most_useful_error;
            let worth_a_step = worst > goal && rate <= 0.5 && left > 0 && in_reach;
            if !worth_a_step {
                let last_length = sizes[1].last().map_or(0.0, |column| column.sum);
                return Ok(Refined { x, errors, last_length, steps });
            }
            let correction = (self.substitute)(residual.matrix(), shape)?;
            drop(residual);
            (x, steps, before) = (queue.device.add(&x, &correction)?, steps + 1, worst);
        }
    }

    fn backward_error(&self, [residual, x, b]: [Folded; 3]) -> f64 {
        if !(residual.is_finite() && x.is_finite()) {
            f64::NAN
        } else if residual.largest <= 0.0 {
            0.0
        } else {
            residual.largest / (self.norm * x.largest + b.largest)
        }
    }
}
