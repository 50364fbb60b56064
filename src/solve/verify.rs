//! Solving a well-scaled system, and judging the answer.
//!
//! One more right-hand side, the probe, is solved beside the caller's. It is random, so it cannot
//! miss a direction in which the matrix is nearly singular or the factors are poor. Its solution
//! starts the estimate of the condition number, and its backward error says whether the factors
//! are good enough for that estimate to be believed.

use super::{
    Report, Wanted,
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

/// The probe's solution alone overrates rcond by up to n over this, in all but about this share of
/// cases. Where even that leaves it above the threshold, only a report needs the better estimate.
const BAD_LUCK: f64 = 1e-6;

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
    wanted: Wanted,
) -> Result<Answer<T>> {
    let (device, n) = (queue.device, a.order());
    if T::DOUBLE
        && n >= device.tuning().least_mixed_order
        && has_room_for_probe(queue, b)
        && let Some(matrix) = a.on_device()
    {
        let mut tuning = device.tuning().clone();
        tuning.product.rough = true;
        let rough = device.clone().with_tuning(tuning);
        let lu = Lu::<f32>::of_copy(&rough, matrix, &|queue, part, _, to| queue.narrow(part, to))?;
        let substitute: Substitution<T> = &|b, shape| lu.substitute_few(b, shape, false);
        let converged =
            |report: &Report| report.doubt.is_none() && report.rcond >= LEAST_MIXED_RCOND;
        match answer(&lu, substitute, a, b, sizes, tolerance::<T>(n) / 8.0, wanted) {
            Ok(answer) if converged(&answer.report) => return Ok(answer),
            Err(error) if !error.is_numerical() => return Err(error),
            _ => {}
        }
    }
    let lu = a.factor(queue)?;
    answer(lu, &|b, shape| lu.substitute(b, shape, false), a, b, sizes, tolerance::<T>(n), wanted)
}

/// Whether the right-hand sides are still few with the probe among them.
fn has_room_for_probe<T: Real>(queue: Queue, b: MatrixView<T>) -> bool {
    queue.device.suits_chain(b.rows(), b.columns() + 1)
}

/// The answer that `lu` leads to. It is an error only where it is not finite, or where
/// refinement from `f32` factors has failed.
fn answer<T: Real, F: Real>(
    lu: &Lu<F>,
    substitute: Substitution<T>,
    a: Coefficients<T>,
    b: MatrixView<T>,
    sizes: &Sizes,
    tolerance: f64,
    wanted: Wanted,
) -> Result<Answer<T>> {
    let (queue, n, sides) = (lu.device().queue(), a.order(), b.columns());
    let mixed_precision = T::DOUBLE != F::DOUBLE;
    let most_useful_error = if mixed_precision { tolerance } else { f64::INFINITY };
    let refiner = Refiner { queue, a, norm: sizes.infinity_norm(), most_useful_error, substitute };
    let (goal, start) = (GOAL * T::EPSILON.to_f64(), probe(n));
    let probe = queue.device.upload(&start.mapv(T::from_f64))?;

    let (mut refined, apart) = if has_room_for_probe(queue, b) {
        // Substitution and the residual take no longer for one more column.
        let both = queue.device.allocate((n, sides + 1))?;
        let (left, right) = both.matrix().split_columns(sides);
        queue.copy(b, left)?;
        queue.copy(probe.matrix(), right)?;
        (refiner.solve(both.matrix(), goal)?, None)
    } else {
        // Here a step costs as much as the solve, and is taken only where it matters.
        (refiner.solve(b, 8.0 * goal)?, Some(refiner.solve(probe.matrix(), goal)?))
    };
    refined.errors.extend(apart.iter().flat_map(|probed| &probed.errors));
    let worst = largest(refined.errors.iter().copied());
    if worst > most_useful_error {
        return Err(Error::Inaccurate { backward_error: worst });
    }
    // A bad pivot shows in the errors, which saves waiting for the pivots of a good matrix.
    if worst > tolerance || worst.is_nan() {
        lu.require_regular().map_err(|error| match error {
            // The matrix is finite, so its elements grew past all bounds in the elimination.
            Error::NotFinite { .. } => Error::Inaccurate { backward_error: f64::INFINITY },
            other => other,
        })?;
    }

    let (probed, roundoff) = (apart.as_ref().unwrap_or(&refined), T::EPSILON.to_f64() / 2.0);
    let mut rcond = 1.0 / (sizes.one_norm() * probed.last_length);
    let is_clear = rcond * BAD_LUCK > roundoff * n as f64;
    if wanted != Wanted::Answer || !is_clear {
        let image = probed.x.matrix().split_columns(probed.x.shape()[1] - 1).1;
        let image = queue.duplicate(image)?.download()?.into_iter().map(T::to_f64).collect();
        rcond = 1.0 / (sizes.one_norm() * lu.inverse_norm(image, 1.0, 1)?);
    }
    let Refined { x, errors, steps, .. } = refined;
    let doubt = if worst > tolerance {
        Some(Error::Inaccurate { backward_error: worst })
    } else if rcond < roundoff {
        Some(Error::IllConditioned { rcond })
    } else {
        worst.is_nan().then_some(Error::NotFinite { what: "the answer" })
    };
    let backward_error = largest(errors[..sides].iter().copied());
    match doubt {
        Some(error) if backward_error.is_nan() => Err(error),
        doubt => {
            let rcond = rcond.min(1.0);
            let report =
                Report { backward_error, rcond, refinements: steps, mixed_precision, doubt };
            Ok(Answer { x, report })
        }
    }
}
