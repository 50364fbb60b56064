//! One column at a time, for a narrow panel of any height. No block waits for another.

use super::pivot::{Candidate, Divisor};
use cuda_std::{Portable, prelude::*};

/// Eliminates column `step - 1` of `a`, if there is one, and then finds each warp's best candidate
/// in column `step`, if there is one.
///
/// # Safety
/// `candidates` has an element for every warp, and `a` at least `step` rows and columns.
#[kernel(threads = 256, instances(T = [f32, f64]))]
pub unsafe fn eliminate_and_search<T: Real>(
    a: Matrix<T>,
    step: usize,
    candidates: Global<Candidate>,
) {
    let mut best = Candidate::NONE;
    for row in thread::grid_stride(a.rows() - step).map(|below| step + below) {
        if let Some(done) = step.checked_sub(1) {
            let [l] = Divisor::new(a.read(done, done)).multipliers([a.read(row, done)]);
            a.write(row, done, l);
            for j in step..a.columns() {
                a.write(row, j, (-l).mul_add(a.read(done, j), a.read(row, j)));
            }
        }
        if step < a.columns() {
            best = best.or_better(Candidate::new(a.read(row, step), row as u32, row as u32));
        }
    }
    if best.best_lane::<Portable>() == warp::lane() {
        candidates.write(thread::grid_rank() / warp::SIZE, best);
    }
}

/// Swaps row `step` of `a` with the best of `candidates`, and stores that row plus `first` as
/// pivot `step`.
///
/// # Safety
/// One warp runs it, `a` has at most 32 columns, and the candidates name its rows.
#[kernel(threads = warp::SIZE, instances(T = [f32, f64]))]
pub unsafe fn swap_pivot<T: Real>(
    a: Matrix<T>,
    step: usize,
    candidates: Global<Candidate>,
    pivots: Global<u32>,
    first: u32,
) {
    let mut best = Candidate::NONE;
    // Many reads are in flight at a time.
    for first in thread::stride(warp::lane(), candidates.len(), 16 * warp::SIZE) {
        for i in 0..16 {
            best =
                best.or_better(candidates.read((first + i * warp::SIZE).min(candidates.len() - 1)));
        }
    }
    let (pivot, j) = (warp::shuffle(best.source, best.best_lane::<Portable>()), warp::lane());
    if j < a.columns() {
        let (upper, lower) = (a.read(step, j), a.read(pivot as usize, j));
        a.write(step, j, lower);
        a.write(pivot as usize, j, upper);
    }
    if j == 0 {
        pivots.write(step, first + pivot);
    }
}
