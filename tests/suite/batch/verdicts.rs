//! The status of each member, and what a failed one leaves behind.

use super::{batch_of, paths};
use crate::{
    data::{conditioned, graded, narrow, of_rank, uniform, widen},
    harness::{Outcome, Test, simulated_or},
    oracle::{self, distance, solve_residual},
};
use ferrowarp::{Device, Error, Real, Status, Status::*, Trust};
use ndarray::{Array1, Array2, Array3, ArrayRef, Axis, Dimension, array, s};

pub fn tests() -> Vec<Test> {
    tests! {
        everywhere: [
            marks_only_the_singular_member<f32, f64>,
            keeps_subnormals<f32, f64>,
            marks_what_is_not_finite<f32, f64>,
            finds_determinants_of_any_size,
            judges_as_the_single_solve<f32, f64>,
            answers_whatever_the_neighbours<f32, f64>,
            inverts_the_least_orders_whatever_the_neighbours<f32, f64>,
            hands_growth_to_the_single_solve,
            keeps_doubtful_answers_on_request,
        ],
    }
}

fn is_all_nan<T: Real, D: Dimension>(array: &ArrayRef<T, D>) -> bool {
    array.iter().all(|x| x.to_f64().is_nan())
}

fn marks_only_the_singular_member<T: Real>(gpu: &Device) -> Outcome {
    let a =
        narrow::<T, _>(&batch_of(&[Array2::eye(3), Array2::ones((3, 3)), 2.0 * Array2::eye(3)]));
    let b = Array2::from_elem((3, 3), T::ONE);
    for (name, gpu) in paths(gpu) {
        assert_eq!(widen(&gpu.det_batch(&a)?.all()?), array![1.0, 0.0, 8.0], "{name}");
        assert_eq!(gpu.lu_batch(&a)?.statuses()?, [Solved, Singular, Solved], "{name}");
        let (x, statuses) = gpu.solve_batch(&a, &b)?.into_parts()?;
        assert_eq!(statuses, [Solved, Singular, Solved], "{name}");
        assert_eq!(widen(&x.slice(s![..;2, ..])), array![[1.0; 3], [0.5; 3]], "{name}");
        assert!(is_all_nan(&x.row(1)), "{name}");
        let error = gpu.inv_batch(&a)?.all().unwrap_err();
        assert_eq!(error, Error::Batch { failed: 1, count: 3, first: 1, status: Singular });
        assert!(error.is_numerical());
    }
    Ok(())
}

fn keeps_subnormals<T: Real>(gpu: &Device) -> Outcome {
    let tiny = T::MIN_POSITIVE.to_f64() / if T::DOUBLE { 256.0 } else { 512.0 };
    let sizes = [tiny, 1.0, (T::MAX.to_f64().log2().round() - 2.0).exp2()];
    let a = narrow::<T, _>(&batch_of(&sizes.map(|t| array![[2.0, 1.0], [1.0, 2.0]] * t)));
    let b = narrow::<T, _>(&Array2::from_shape_fn((3, 2), |(k, _)| 3.0 * sizes[k]));
    for (name, gpu) in &paths(gpu)[..2] {
        assert_eq!(widen(&gpu.solve_batch(&a, &b)?.all()?), Array2::<f64>::ones((3, 2)), "{name}");
        let l = widen(&gpu.lu_batch(&a)?.l()?.download()?);
        assert_eq!(l.slice(s![.., 1, 0]), array![0.5, 0.5, 0.5], "{name}");
    }
    Ok(())
}

fn marks_what_is_not_finite<T: Real>(gpu: &Device) -> Outcome {
    let hidden = array![[0.0, 1.0], [f64::NAN, 1.0]];
    let infinite = array![[1.0, f64::INFINITY], [0.0, 1.0]];
    let batches = [
        batch_of(&[
            Array2::from_elem((8, 8), f64::NAN),
            Array2::eye(8),
            Array2::from_elem((8, 8), f64::INFINITY),
        ]),
        batch_of(&[hidden, Array2::eye(2), infinite]),
    ];
    for (name, gpu) in &paths(gpu)[..2] {
        for a in batches.iter().map(|a| narrow::<T, _>(a)) {
            let (n, expected) = (a.dim().1, [NotFinite, Solved, NotFinite]);
            let lu = gpu.lu_batch(&a)?;
            assert!(lu.pivots()?.indexed_iter().all(|((_, step), row)| (step..n).contains(row)));
            assert_eq!(lu.statuses()?, expected, "{name}");
            let (determinants, statuses) = gpu.det_batch(&a)?.into_parts()?;
            assert!(statuses == expected && is_all_nan(&determinants.slice(s![..;2])), "{name}");
            let (inverses, statuses) = gpu.inv_batch_with(&a, Trust::Waived)?.into_parts()?;
            assert!(
                statuses == expected && is_all_nan(&inverses.slice(s![..;2, .., ..])),
                "{name}"
            );
            assert_eq!(inverses.index_axis(Axis(0), 1), a.index_axis(Axis(0), 1), "{name}");
        }
        // In a right-hand side, and in an answer.
        let (a, b) =
            (array![[[T::ONE]], [[T::ONE]], [[T::EPSILON]]], array![[T::NAN], [T::MAX], [T::MAX]]);
        assert_eq!(gpu.solve_batch(&a, &b)?.statuses()?, [NotFinite, Solved, NotFinite], "{name}");
    }
    Ok(())
}

fn finds_determinants_of_any_size(gpu: &Device) -> Outcome {
    let diagonals =
        [[1e200_f64, 1e200, 1e-200, 1e-200], [-1e300, 1e300, 1e300, 1e300], [2.0, 2.0, 2.0, 1.0]];
    let a =
        batch_of(&diagonals.map(|diagonal| Array2::from_diag(&Array1::from(diagonal.to_vec()))));
    for (name, gpu) in paths(gpu) {
        let (values, exact) = (gpu.det_batch(&a)?.all()?, gpu.determinant_batch(&a)?.all()?);
        assert!((values[0] - 1.0).abs() < 1e-15, "{name}");
        assert_eq!(
            (values[1], values[2], exact[1].sign()),
            (f64::NEG_INFINITY, 8.0, -1.0),
            "{name}"
        );
        assert!((exact[1].ln_abs() - 1200.0 * 10f64.ln()).abs() < 1e-11, "{name}");
    }
    Ok(())
}

/// Members of every kind, each well away from the thresholds.
fn assorted<T: Real>(n: usize, seed: u64) -> Array3<T> {
    let (epsilon, exponent) = (T::EPSILON.to_f64(), if T::DOUBLE { 300 } else { 30 });
    let mut spoilt = uniform((n, n), seed);
    spoilt[[n - 1, 0]] = T::NAN;
    let rows = Array2::from_shape_fn((n, 1), |(i, _)| f64::from(i as i32 % 3 * exponent).exp2());
    batch_of(&[
        conditioned(n, 10.0, seed),
        of_rank(n, n, n - 1, seed),
        conditioned(n, 1e-3 / epsilon, seed),
        spoilt,
        narrow(&(conditioned::<f64>(n, 10.0, seed) * rows)),
        of_rank(n, n, n / 2, seed),
        graded(n, 2, seed),
        Array2::from_elem((n, n), T::ZERO),
    ])
}

fn judges_as_the_single_solve<T: Real>(gpu: &Device) -> Outcome {
    let mut random = fastrand::Rng::with_seed(1);
    for seed in 0..simulated_or(gpu, 2, 12) {
        let n = if seed == 0 { 4 } else { random.usize(2..simulated_or(gpu, 20, 70)) };
        let (a, b) = (assorted::<T>(n, seed), uniform::<T, _>((8, n), seed));
        let alone: Vec<_> = a.outer_iter().zip(b.rows()).map(|(a, b)| gpu.solve(&a, &b)).collect();
        let status =
            |x: &ferrowarp::Result<_>| x.as_ref().map_or_else(Status::of, |_| Some(Solved));
        let expected: Vec<_> = alone.iter().filter_map(status).collect();
        assert_eq!(expected[..5], [Solved, Singular, Solved, NotFinite, Solved], "seed {seed}");
        for (name, gpu) in &paths(gpu)[..2] {
            let (x, statuses) = gpu.solve_batch(&a, &b)?.into_parts()?;
            let (inverses, inverted) = gpu.inv_batch(&a)?.into_parts()?;
            assert_eq!([&statuses, &inverted], [&expected; 2], "{name}, seed {seed}");
            for (k, alone) in alone.iter().enumerate() {
                let inverse = inverses.index_axis(Axis(0), k);
                assert_eq!([is_all_nan(&x.row(k)), is_all_nan(&inverse)], [alone.is_err(); 2]);
            }
            // Its rows are in wildly different units, but it is well conditioned without them.
            let (expected, column) = (widen(alone[4].as_ref()?), b.row(4).insert_axis(Axis(1)));
            let by_inverse = oracle::product(&inverses.index_axis(Axis(0), 4), &column);
            assert!(distance(&x.row(4), &expected) < 200.0, "{name}, seed {seed}");
            assert!(distance(&narrow::<T, _>(&by_inverse.column(0)), &expected) < 2000.0, "{name}");
        }
    }
    Ok(())
}

fn answers_whatever_the_neighbours<T: Real>(gpu: &Device) -> Outcome {
    for n in [3, 7] {
        let (a, b) = (assorted::<T>(n, 1), uniform::<T, _>((8, n), 2));
        let (x, _) = gpu.solve_batch(&a, &b)?.into_parts()?;
        for k in [0, 2, 4] {
            let lonely = gpu.solve_batch(&a.slice(s![k..=k, .., ..]), &b.slice(s![k..=k, ..]))?;
            assert_eq!(lonely.all()?.row(0), x.row(k), "order {n}, member {k}");
        }
    }
    Ok(())
}

/// A warp of plain members takes a shorter way than one with an odd member among them.
fn inverts_the_least_orders_whatever_the_neighbours<T: Real>(gpu: &Device) -> Outcome {
    for n in [1, 2] {
        let plain = uniform::<T, _>((50, n, n), 3).mapv(|x| x * x * x);
        let expected = gpu.inv_batch(&plain)?.all()?;
        for (first, status) in [(0.0, Singular), (f64::NAN, NotFinite), (1e-30, Solved)] {
            let mut a = plain.clone();
            a.slice_mut(s![0, 0, ..]).mapv_inplace(|x| x * T::from_f64(first));
            let (inverses, statuses) = gpu.inv_batch(&a)?.into_parts()?;
            assert_eq!(statuses[..2], [status, Solved], "order {n}");
            assert_eq!(inverses.slice(s![1.., .., ..]), expected.slice(s![1.., .., ..]));
        }
    }
    Ok(())
}

/// Wilkinson's matrix is well conditioned, but its last column doubles at every step.
fn hands_growth_to_the_single_solve(gpu: &Device) -> Outcome {
    for n in simulated_or(gpu, vec![60], vec![12, 60, 200]) {
        let entry = |(i, j)| if i == j || j == n - 1 { 1.0 } else { -f64::from(j < i) };
        let a = batch_of(&[uniform((n, n), 1), Array2::from_shape_fn((n, n), entry)]);
        let x = Array2::from_shape_fn((2, n), |(_, i)| (i as f64).sin());
        let b = gpu.matmul_batch(&a, &x)?;
        let (found, statuses) = gpu.solve_batch(&a, &b)?.into_parts()?;
        assert!(solve_residual(&a.index_axis(Axis(0), 0), &found.row(0), &b.row(0)) < 16.0);
        match statuses[..] {
            [Solved, Solved] => {
                assert!(oracle::largest(&(&found.row(1) - &x.row(1))) < 1e-12, "{n}")
            }
            [Solved, Inaccurate] => assert!(n > 60 && is_all_nan(&found.row(1))),
            _ => panic!("order {n}: {statuses:?}"),
        }
    }
    Ok(())
}

fn keeps_doubtful_answers_on_request(gpu: &Device) -> Outcome {
    let a = array![[[1.0, 1.0], [1.0, 1.0 + f64::EPSILON]], [[1.0, 2.0], [2.0, 4.0]]];
    for (name, gpu) in paths(gpu) {
        let batch = gpu.solve_batch_with(&a, &Array2::ones((2, 2)), Trust::Waived)?;
        let (x, statuses) = batch.into_parts()?;
        assert_eq!((statuses, x.row(0)), (vec![Singular; 2], array![1.0, 0.0].view()), "{name}");
        assert!(is_all_nan(&x.row(1)), "{name}");
    }
    Ok(())
}
