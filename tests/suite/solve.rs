//! Solves with a factor, and the verified one-call `solve` and `inv`.

use crate::{
    data::{conditioned, graded, narrow, of_rank, uniform, widen},
    harness::{Outcome, Test, private, simulated_or},
    oracle::{self, distance, solve_residual},
};
use ferrowarp::{Device, Error, ProductTuning, Real, Trust, Tuning};
use ndarray::{Array1, Array2, Axis, ShapeBuilder, array, s};

pub fn tests() -> Vec<Test> {
    tests! {
        everywhere: [
            factor_solves_both_ways<f32, f64>,
            factor_solves_ill_conditioned_systems<f32, f64>,
            factor_passes_any_nan_along<f32, f64>,
            inverts<f32, f64>,
            estimates_the_condition<f32, f64>,
            takes_any_layout_on_either_side,
            takes_empty_systems,
            halves_seventy_thousand_sides,
            refuses_wrong_shapes,
            refuses_what_is_not_finite<f32, f64>,
            refuses_singular_matrices<f32, f64>,
            refuses_deficient_matrices<f32, f64>,
            judges_by_the_scaled_condition<f32, f64>,
            solves_graded_systems<f32, f64>,
            solves_at_both_ends_of_the_range<f32, f64>,
            mends_or_reports_growth,
            mixed_precision_is_as_accurate,
            mixed_precision_gives_the_same_verdicts,
            mixed_precision_converges_on_the_paths_of_large_systems,
        ],
        on_gpu: [solves_long_chains_alike_on_many_threads<f32, f64>],
    }
}

fn epsilon<T: Real>() -> f64 {
    T::EPSILON.to_f64()
}

fn mixing(gpu: &Device) -> Device {
    gpu.clone().with_tuning(Tuning { least_mixed_order: 0, ..Tuning::default() })
}

/// The device itself, and one that solves three right-hand sides or more by products.
fn both_routes(gpu: &Device) -> [Device; 2] {
    [gpu.clone(), gpu.clone().with_tuning(Tuning { chain_blocks: 0, ..Tuning::default() })]
}

fn factor_solves_both_ways<T: Real>(gpu: &Device) -> Outcome {
    let [chain, products] = both_routes(gpu);
    let chained =
        [(1, 1), (5, 2), (63, 3), (64, 1), (65, 4), (131, 1), (197, 3)].map(|size| (&chain, size));
    for (gpu, (n, sides)) in
        chained.into_iter().chain([(&products, (5, 3)), (&products, (131, 33))])
    {
        let (a, b) = (uniform::<T, _>((n, n), 1), uniform::<T, _>((n, sides), 2));
        let lu = gpu.lu(&a)?;
        let errors =
            [solve_residual(&a, &lu.solve(&b)?, &b), solve_residual(&a.t(), &lu.solve_t(&b)?, &b)];
        assert!(errors.iter().all(|&error| error < 8.0), "{n} x {sides}: {errors:?}");
    }
    Ok(())
}

/// A solve by inverted diagonal blocks would fail this: `b` is far from the small singular vectors.
fn factor_solves_ill_conditioned_systems<T: Real>(gpu: &Device) -> Outcome {
    let a = conditioned::<T>(70, 0.01 / epsilon::<T>(), 1);
    let b = narrow::<T, _>(&oracle::product(&a, &uniform((70, 3), 2)));
    for gpu in both_routes(gpu) {
        let error = solve_residual(&a, &gpu.lu(&a)?.solve(&b)?, &b);
        assert!(error < 4.0, "{error}");
    }
    Ok(())
}

/// The substitution marks unknowns that it waits for with a NaN, which a caller may pass too.
fn factor_passes_any_nan_along<T: Real>(gpu: &Device) -> Outcome {
    let mut b = uniform::<T, _>((70, 2), 1);
    bytemuck::bytes_of_mut(&mut b[[0, 0]]).fill(0xff);
    let x = widen(&gpu.lu(&uniform::<T, _>((70, 70), 2))?.solve(&b)?);
    assert!(x.column(0).iter().all(|x| x.is_nan()) && x.column(1).iter().all(|x| x.is_finite()));
    Ok(())
}

fn inverts<T: Real>(gpu: &Device) -> Outcome {
    let [chain, products] = both_routes(gpu);
    for (gpu, n) in [(&chain, 1), (&chain, 2), (&chain, 9), (&products, 3), (&products, 70)] {
        let a = conditioned::<T>(n.max(2), 10.0, 1).slice_move(s![..n, ..n]);
        let expected = oracle::inverse(&a);
        for inverse in [gpu.inv(&a)?, gpu.lu(&a)?.inv()?.download()?] {
            assert!(distance(&inverse, &expected) < 50.0, "order {n}");
        }
    }
    Ok(())
}

fn estimates_the_condition<T: Real>(gpu: &Device) -> Outcome {
    let mut random = fastrand::Rng::with_seed(1);
    for seed in 0..simulated_or(gpu, 6, 60) {
        let n = random.usize(2..70);
        let a = match seed % 3 {
            0 => uniform::<T, _>((n, n), seed),
            1 => conditioned(n, epsilon::<T>().powf(-0.7 * random.f64()), seed),
            _ => graded(n, 4, seed),
        };
        let exact = 1.0 / (oracle::norm(&widen(&a).t()) * oracle::norm(&oracle::inverse(&a).t()));
        let ratio = gpu.lu(&a)?.rcond()?.to_f64() / exact;
        assert!((0.9..4.0).contains(&ratio), "seed {seed}: {ratio} times too large");
        if seed % 3 == 0 && n > 8 {
            let ratio = gpu.solve_with(&a, &a.column(0), Trust::Required)?.1.rcond / exact;
            assert!(
                (0.9..4.0).contains(&ratio),
                "seed {seed}: the report is {ratio} times too large"
            );
        }
    }
    Ok(())
}

fn takes_any_layout_on_either_side(gpu: &Device) -> Outcome {
    let (a, b) = (uniform::<f64, _>((33, 33).f(), 1), uniform::<f64, _>((3, 66), 2));
    let b = b.slice(s![.., ..;-2]).reversed_axes();
    let (x, report) = gpu.solve_with(&a, &b, Trust::Required)?;
    assert!(solve_residual(&a, &x, &b) < 2.0 && report.backward_error <= 2.0 * f64::EPSILON);
    assert_eq!((report.doubt, report.mixed_precision), (None, false));

    let (resident_a, resident_b) = (gpu.upload(&a)?, gpu.upload(&b)?);
    assert_eq!(gpu.solve(&resident_a, &resident_b)?.download()?, x);
    assert!(resident_a.download()? == a && resident_b.download()? == b, "an input has changed");
    assert!(solve_residual(&a, &gpu.solve(&resident_a, &b.column(1))?, &b.column(1)) < 2.0);
    assert_eq!(gpu.solve(&a, &Array1::zeros(33))?, Array1::<f64>::zeros(33));
    Ok(())
}

fn takes_empty_systems(gpu: &Device) -> Outcome {
    for (n, sides) in [(0, 0), (0, 1), (0, 40), (3, 0)] {
        let (a, b) = (Array2::<f32>::eye(n), Array2::zeros((n, sides)));
        assert_eq!([gpu.solve(&a, &b)?, gpu.lu(&a)?.solve_t(&b)?], [b.clone(), b]);
        assert_eq!(gpu.inv(&a)?, a);
    }
    Ok(())
}

fn halves_seventy_thousand_sides(gpu: &Device) -> Outcome {
    let b = uniform::<f64, _>((3, 70_000), 1);
    assert!(gpu.solve(&(Array2::eye(3) * 2.0), &b)? == b / 2.0);
    Ok(())
}

fn refuses_wrong_shapes(gpu: &Device) -> Outcome {
    let (square, wide) = (Array2::<f64>::eye(2), Array2::<f64>::ones((2, 3)));
    let errors = [
        (gpu.solve(&wide, &array![1.0, 2.0]).err(), "2 x 3"),
        (gpu.solve(&square, &array![1.0, 2.0, 3.0]).err(), "2 x 2 and 3"),
        (gpu.inv(&wide).err(), "2 x 3"),
        (gpu.lu(&wide)?.solve(&square).err(), "2 x 3"),
        (gpu.lu(&square)?.solve_t(&wide.t()).err(), "2 x 2 and 3 x 2"),
        (gpu.lu(&wide)?.inv().err(), "2 x 3"),
        (gpu.lu(&wide)?.rcond().err(), "2 x 3"),
    ];
    for (error, shapes) in errors {
        let error = error.ok_or("a wrong shape was taken")?;
        assert!(matches!(error, Error::Shape { .. }) && !error.is_numerical());
        assert!(error.to_string().ends_with(shapes), "{error}");
    }
    Ok(())
}

fn refuses_what_is_not_finite<T: Real>(gpu: &Device) -> Outcome {
    let (a, b) = (uniform::<T, _>((40, 40), 1), uniform::<T, _>(40, 2));
    let not_finite = |what| Some(Error::NotFinite { what });
    for value in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].map(T::from_f64) {
        let (mut bad_a, mut bad_b) = (a.clone(), b.clone());
        (bad_a[[39, 7]], bad_b[39]) = (value, value);
        assert_eq!(gpu.solve_with(&bad_a, &b, Trust::Waived).err(), not_finite("the matrix"));
        assert_eq!(gpu.inv(&bad_a).err(), not_finite("the matrix"));
        assert_eq!(gpu.determinant(&bad_a).err(), not_finite("the matrix"));
        assert_eq!(gpu.solve(&a, &bad_b).err(), not_finite("the right-hand side"));
    }
    assert_eq!(gpu.solve(&array![[T::EPSILON]], &array![T::MAX]).err(), not_finite("the answer"));
    Ok(())
}

fn refuses_singular_matrices<T: Real>(gpu: &Device) -> Outcome {
    let (a, b) = (narrow::<T, _>(&array![[1.0, 2.0], [2.0, 4.0]]), array![T::ONE, T::ONE]);
    assert_eq!(gpu.solve_with(&a, &b, Trust::Waived).err(), Some(Error::Singular { pivot: 1 }));
    assert_eq!(gpu.inv(&a), Err(Error::Singular { pivot: 1 }));
    assert_eq!(gpu.inv(&Array2::from_elem((2, 2), T::ZERO)), Err(Error::Singular { pivot: 0 }));
    assert_eq!(both_routes(gpu)[1].inv(&a), Err(Error::Singular { pivot: 1 }));

    // Rounding hides this one's zero pivot. A right-hand side in its range is no excuse.
    let a = narrow::<T, _>(&array![[2.0, 4.0, 6.0], [1.0, 3.0, 5.0], [3.0, 7.0, 11.0]]);
    for b in [array![1.0, 0.0, 0.0], array![12.0, 9.0, 21.0], array![0.0, 0.0, 0.0]] {
        let error = gpu.solve(&a, &narrow(&b)).unwrap_err();
        assert!(matches!(error, Error::IllConditioned { .. }), "{error}");
        assert_eq!(gpu.solve_with(&a, &narrow(&b), Trust::Waived)?.1.doubt, Some(error));
    }

    // The inverse of this one overflows, although every pivot is 1.
    let steep = Array2::from_shape_fn((50, 50), |(i, j)| match j.wrapping_sub(i) {
        0 => T::ONE,
        1 => T::from_f64(-1e8),
        _ => T::ZERO,
    });
    let result = gpu.solve(&steep, &Array1::from_elem(50, T::ONE));
    assert!(result.as_ref().is_err_and(Error::is_numerical), "{result:?}");
    Ok(())
}

fn refuses_deficient_matrices<T: Real>(gpu: &Device) -> Outcome {
    let mut random = fastrand::Rng::with_seed(1);
    for seed in 0..simulated_or(gpu, 8, 100) {
        let n = random.usize(2..50);
        let a = of_rank::<T>(n, n, if seed % 2 == 0 { n - 1 } else { random.usize(..n) }, seed);
        let result = gpu.solve(&a, &a.column(0));
        let refused = matches!(result, Err(Error::Singular { .. } | Error::IllConditioned { .. }));
        assert!(refused, "seed {seed}: {result:?}");
    }
    Ok(())
}

fn judges_by_the_scaled_condition<T: Real>(gpu: &Device) -> Outcome {
    let b = uniform::<T, _>(30, 1);
    let a = conditioned::<T>(30, 1e-3 / epsilon::<T>(), 2);
    assert!(solve_residual(&a, &gpu.solve(&a, &b)?, &b) < 4.0);
    let result = gpu.solve(&conditioned::<T>(30, 100.0 / epsilon::<T>(), 2), &b);
    assert!(matches!(result, Err(Error::IllConditioned { .. })), "{result:?}");

    // Units that differ do not make a system singular, and no small unknown is lost.
    let large = T::MAX.to_f64().sqrt();
    let sizes = array![large, 1.0, 1.0 / large].mapv(|size| size.log2().round().exp2());
    let (a, b) = (narrow::<T, _>(&Array2::from_diag(&sizes)), Array1::from_elem(3, T::ONE));
    let (x, report) = gpu.solve_with(&a, &b, Trust::Required)?;
    assert_eq!((widen(&x), report.rcond), (1.0 / sizes, 1.0));
    Ok(())
}

fn solves_graded_systems<T: Real>(gpu: &Device) -> Outcome {
    let (mut random, exponent) = (fastrand::Rng::with_seed(1), if T::DOUBLE { 400 } else { 40 });
    for seed in 0..simulated_or(gpu, 6, 40) {
        let (n, sides) = (random.usize(2..50), [1, 3, 20][seed as usize % 3]);
        let mut scales = || {
            Array2::from_shape_simple_fn((n, 1), || {
                f64::from(random.i32(-exponent..exponent)).exp2()
            })
        };
        let (rows, columns) = (scales(), scales());
        let gpu = &both_routes(gpu)[usize::from(sides > 3)];
        let (core, b) =
            (widen(&conditioned::<T>(n, 10.0, seed)), widen(&uniform::<T, _>((n, sides), seed)));
        let core = core + widen(&uniform::<T, _>((n, n), seed)) / 256.0;
        let core = widen(&narrow::<T, _>(&core));
        let x =
            gpu.solve(&narrow::<T, _>(&(&core * &rows * columns.t())), &narrow(&(&b * &rows)))?;
        let expected = oracle::product(&oracle::inverse(&core), &b);
        let distance = distance(&narrow::<T, _>(&(widen(&x) * &columns)), &expected);
        assert!(distance < 2000.0, "seed {seed}: {distance}");
    }
    Ok(())
}

fn solves_at_both_ends_of_the_range<T: Real>(gpu: &Device) -> Outcome {
    let a = array![[3.0, -3.0, 1.0], [3.0, 3.0, -3.0], [-3.0, 2.0, 3.0]];
    let (x, b) = (array![1.0, 1.0, 1.0], a.sum_axis(Axis(1)));
    let least = T::MIN_POSITIVE.to_f64() * epsilon::<T>();
    let most = (T::MAX.to_f64().log2().round() - 2.0).exp2();
    for (a_scale, b_scale) in [(least, least), (most, most), (1.0, most), (1.0, least)] {
        let found =
            gpu.solve(&narrow::<T, _>(&(&a * a_scale)), &narrow::<T, _>(&(&b * b_scale)))?;
        let distance = distance(&found, &(&x * (b_scale / a_scale)));
        assert!(distance < 8.0, "{a_scale:e} and {b_scale:e}: {found}");
    }
    Ok(())
}

/// Wilkinson's matrix is well conditioned, but its last column doubles at every step.
fn mends_or_reports_growth(gpu: &Device) -> Outcome {
    for n in [60, 130, 200] {
        let entry = |(i, j)| if i == j || j == n - 1 { 1.0 } else { -f64::from(j < i) };
        let (a, x) =
            (Array2::from_shape_fn((n, n), entry), Array1::range(0.0, n as f64, 1.0).sin());
        let b = oracle::product(&a, &x.view().insert_axis(Axis(1))).remove_axis(Axis(1));
        match gpu.solve_with(&a, &b, Trust::Required) {
            Ok((found, report)) => {
                assert!(oracle::largest(&(found - x)) < 1e-12 && report.refinements > 0, "{n}");
            }
            Err(error) => assert!(n > 60 && matches!(error, Error::Inaccurate { .. }), "{error}"),
        }
    }
    Ok(())
}

fn mixed_precision_is_as_accurate(gpu: &Device) -> Outcome {
    let n = simulated_or(gpu, 67, 501);
    let systems = [
        (uniform((n, n), 1), true),
        (uniform::<f64, _>((n, n), 2) * 1e-200, true),
        (conditioned(n, 1e4, 3), true),
        (conditioned(n, 1e11, 4), false),
    ];
    for (index, (a, mixed)) in systems.into_iter().enumerate() {
        let b = uniform::<f64, _>((n, 1 + index % 2), 5);
        let (x, report) = mixing(gpu).solve_with(&a, &b, Trust::Required)?;
        assert_eq!(report.mixed_precision, mixed, "system {index}: {report:?}");
        assert!(solve_residual(&a, &x, &b) < 3.0, "system {index}: {report:?}");
        let ratio = report.rcond / gpu.solve_with(&a, &b, Trust::Required)?.1.rcond;
        assert!((0.5..2.0).contains(&ratio), "system {index}: {ratio}");
    }
    Ok(())
}

fn mixed_precision_converges_on_the_paths_of_large_systems(gpu: &Device) -> Outcome {
    let product = ProductTuning { kernel: Some(0), ..ProductTuning::default() };
    let tuning = mixing(gpu).tuning().clone();
    let tuning = Tuning { product, panel_columns: 32, look_ahead_elements: 0, ..tuning };
    let (gpu, n) = (gpu.clone().with_tuning(tuning), simulated_or(gpu, 75, 1501));
    for scale in [1.0, 1e-18, 1e18] {
        let (a, b) = (uniform::<f64, _>((n, n), 1) * scale, uniform::<f64, _>((n, 1), 2));
        let (x, report) = gpu.solve_with(&a, &b, Trust::Required)?;
        assert!(report.mixed_precision && report.refinements <= 4, "{scale}: {report:?}");
        assert!(solve_residual(&a, &x, &b) < 3.0, "{scale}: {report:?}");
    }
    Ok(())
}

fn mixed_precision_gives_the_same_verdicts(gpu: &Device) -> Outcome {
    // In f32 the first has a zero pivot, and the others look merely ill conditioned.
    let close = array![[1.0, 1.0], [1.0, 1.0 + 1e-10]];
    for a in [close, of_rank(40, 40, 39, 1), of_rank(9, 9, 4, 2), conditioned(40, 1e18, 3)] {
        // Refinement converges on a right-hand side in the range, singular or not.
        let b = a.column(0);
        let native = gpu.solve(&a, &b);
        assert_eq!(native.is_ok(), a.nrows() == 2);
        assert_eq!(mixing(gpu).solve(&a, &b), native);
    }
    Ok(())
}

/// Three sets of chains compete for the multiprocessors.
fn solves_long_chains_alike_on_many_threads<T: Real>(gpu: &Device) -> Outcome {
    let (a, b) = (uniform::<T, _>((2111, 2111), 1), uniform::<T, _>((2111, 15), 2));
    let a = gpu.upload(&a)?;
    let solve = || {
        let gpu = private(gpu)?;
        Outcome::Ok(gpu.lu(&a.download()?)?.solve(&b)?)
    };
    let results = std::thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(solve)).map(|thread| thread.join().unwrap())
    });
    let [first, second, third] = results;
    let first = first?;
    assert!(first == second? && first == third?);
    let (residual, size) =
        (widen(&gpu.matmul(&a, &first)?) - widen(&b), oracle::largest(&widen(&first)));
    assert!(oracle::largest(&residual) < 100.0 * epsilon::<T>() * 1000.0 * size);
    Ok(())
}
