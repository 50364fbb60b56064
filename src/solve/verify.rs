//! Solving a well-scaled system, and judging the answer.
//!
//! One more right-hand side, the probe, is solved beside the caller's. It is random, so it cannot
//! miss a direction in which the matrix is nearly singular or the factors are poor. Its solution
//! starts the estimate of the condition number, and its backward error says whether the factors
//! are good enough for that estimate to be believed.

use super::{
    Report,
    coefficients::Coefficients,
    passes::largest,
    refine::{Refined, Refiner, Substitution},
    scaling::Sizes,
};
use crate::{DeviceArray, Error, Lu, Real, Result, lu::probe, queue::Queue};
use ferrowarp_host::MatrixView;
use ndarray::Ix2;

/// Refinement stops at this backward error, in epsilons.
const GOAL: f64 = 2.0;

/// Below this rcond, a small backward error no longer shows that refinement from `f32` converged.
const LEAST_MIXED_RCOND: f64 = 1e-12;

/// The most backward error that is trusted: what rounding may leave in the residual itself.
pub(crate) fn tolerance<T: Real>(n: usize) -> f64 {
    (16.0 + 2.0 * (n as f64).sqrt()) * T::EPSILON.to_f64()
}

/// A solution, in the first columns of `x`.
pub(super) struct Answer<T> {
    pub x: DeviceArray<T, Ix2>,
    pub report: Report,
}

/// Solves `A X = B`, from `f32` factors where those are faster and prove good enough.
pub(super) fn solve<T: Real>(
    queue: Queue,
    a: Coefficients<T>,
    b: MatrixView<T>,
    sizes: &Sizes,
) -> Result<Answer<T>> {
    let (device, n) = (queue.device, a.order());
    if T::DOUBLE
        && n >= device.tuning().least_mixed_order
        && has_room_for_probe(queue, b)
        && let Some(matrix) = a.on_device()
    {
        let lu = Lu::filled_by(device, (n, n), |factors| queue.narrow(matrix, factors))?;
        let substitute: Substitution<T> = &|b, shape| lu.substitute_few(b, shape, false);
        let converged =
            |report: &Report| report.doubt.is_none() && report.rcond >= LEAST_MIXED_RCOND;
        match answer(&lu, substitute, a, b, sizes, tolerance::<T>(n) / 8.0) {
            Ok(answer) if converged(&answer.report) => return Ok(answer),
            Err(error) if !error.is_numerical() => return Err(error),
            _ => {}
        }
    }
    let lu = a.factor(queue)?;
    answer(lu, &|b, shape| lu.substitute(b, shape, false), a, b, sizes, tolerance::<T>(n))
}

/// Whether the right-hand sides are still few with the probe among them.
fn has_room_for_probe<T: Real>(queue: Queue, b: MatrixView<T>) -> bool {
    b.columns() < queue.device.tuning().few_sides
}

/// The answer that `lu` leads to. It is an error only where it is not finite.
fn answer<T: Real, F: Real>(
    lu: &Lu<F>,
    substitute: Substitution<T>,
    a: Coefficients<T>,
    b: MatrixView<T>,
    sizes: &Sizes,
    tolerance: f64,
) -> Result<Answer<T>> {
    let (queue, n, sides) = (lu.device().queue(), a.order(), b.columns());
    match lu.require_regular() {
        // The matrix is finite, so its elements grew past all bounds in the elimination.
        Err(Error::NotFinite { .. }) => Err(Error::Inaccurate { backward_error: f64::INFINITY }),
        other => other,
    }?;
    let refiner = Refiner { queue, a, norm: sizes.infinity_norm(), substitute };
    let (goal, start) = (GOAL * T::EPSILON.to_f64(), probe(n));
    let probe = queue.device.upload(&start.mapv(T::from_f64))?;

    let (Refined { x, errors, steps }, image) = if has_room_for_probe(queue, b) {
        // Substitution and the residual take no longer for one more column.
        let both = queue.device.allocate((n, sides + 1))?;
        let (left, right) = both.matrix().split_columns(sides);
        queue.copy(b, left)?;
        queue.copy(probe.matrix(), right)?;
        let refined = refiner.solve(both.matrix(), goal)?;
        let image = refined.x.download()?.column(sides).to_vec();
        (refined, image)
    } else {
        // Here a step costs as much as the solve, and is taken only where it matters.
        let mut refined = refiner.solve(b, 8.0 * goal)?;
        let probed = refiner.solve(probe.matrix(), goal)?;
        refined.errors.extend(probed.errors);
        (refined, probed.x.download()?.into_raw_vec_and_offset().0)
    };

    let worst = largest(errors.iter().copied());
    let image = image.into_iter().map(T::to_f64).collect();
    let rcond = 1.0 / (sizes.one_norm() * lu.inverse_norm(image, 1.0, 1)?);
    let doubt = if worst > tolerance {
        Some(Error::Inaccurate { backward_error: worst })
    } else if rcond < T::EPSILON.to_f64() / 2.0 {
        Some(Error::IllConditioned { rcond })
    } else {
        worst.is_nan().then_some(Error::NotFinite { what: "the answer" })
    };
    let backward_error = largest(errors[..sides].iter().copied());
    match doubt {
        Some(error) if backward_error.is_nan() => Err(error),
        doubt => {
            let (rcond, mixed_precision) = (rcond.min(1.0), T::DOUBLE != F::DOUBLE);
            let report =
                Report { backward_error, rcond, refinements: steps, mixed_precision, doubt };
            Ok(Answer { x, report })
        }
    }
}
