//! The factorisation: its pivots, its residual on every path, and its determinant.

use crate::{
    data::{graded, narrow, of_rank, uniform},
    harness::{Outcome, Test, private, simulated_or},
    oracle::{self, factor_residual},
};
use ferrowarp::{Device, Error, Lu, Real, Tuning, host::Context};
use ndarray::{Array1, Array2, ArrayRef2, ShapeBuilder, array, s};

pub fn tests() -> Vec<Test> {
    tests! {
        everywhere: [
            factors_every_shape<f32, f64>,
            takes_any_layout,
            takes_lapacks_pivots_on_every_path<f32, f64>,
            goes_on_once_a_block_has_no_rows_left,
            breaks_ties_by_current_position<f32, f64>,
            factors_graded_and_deficient_matrices<f32, f64>,
            gives_the_same_bits_every_time,
            needs_little_memory,
            names_the_first_zero_pivot<f32, f64>,
            keeps_subnormals<f32, f64>,
            survives_nan<f32, f64>,
            determinant_matches_the_oracle,
            determinant_never_overflows_on_the_way,
            determinant_survives_cancellation,
            takes_empty_matrices,
        ],
        on_gpu: [factors_large_matrices<f32, f64>, indexes_past_two_billion_elements],
    }
}

/// Tunings that send a matrix of 300 rows down each path, with names for a failure's message.
fn paths() -> Vec<(&'static str, Tuning)> {
    let teams = Tuning { panel_solo_rows: 0, ..Tuning::default() };
    let grid = Tuning { panel_cluster_blocks: 0, ..teams.clone() };
    let block_rows = |panel_cluster_block_rows, panel_threads| Tuning {
        panel_cluster_block_rows,
        panel_threads,
        ..teams.clone()
    };
    let deep =
        Tuning { panel_columns: 8, wide_block_rows: [100, 200, 270, 290], ..Tuning::default() };
    vec![
        ("default", Tuning::default()),
        ("cluster", teams.clone()),
        ("small blocks of threads", Tuning { panel_threads: 128, ..teams.clone() }),
        ("two rows a thread", block_rows(256, 128)),
        ("three rows a thread", block_rows(768, 256)),
        ("four rows a thread", block_rows(1024, 256)),
        ("half as wide", Tuning { tall_panel_bytes: 800, panel_columns: 40, ..teams }),
        ("cooperative grid", Tuning { panel_grid_block_rows: 1, ..grid.clone() }),
        ("column by column", Tuning { panel_grid_blocks: 0, ..grid }),
        ("nested blocks and look-ahead", Tuning { look_ahead_elements: 0, ..deep.clone() }),
        (
            "swaps in the background",
            Tuning { look_ahead_elements: 9000, background_swap_bytes: 320, ..deep },
        ),
    ]
}

/// Factors `a`, and checks the form of the factors and their residual.
fn checked<T: Real>(gpu: &Device, a: &ArrayRef2<T>) -> Outcome<Lu<T>> {
    let (lu, (m, n)) = (gpu.lu(a)?, a.dim());
    let (l, u) = (lu.l()?.download()?, lu.u()?.download()?);
    assert_eq!((l.dim(), u.dim()), ((m, m.min(n)), (m.min(n), n)));
    assert!(l.iter().all(|x| x.to_f64().abs() <= 1.0), "{m} x {n}: a multiplier is above 1");
    let residual = factor_residual(a, &lu.permutation()?, &l, &u);
    assert!(residual < 1.0, "{m} x {n}: residual {residual}");
    Ok(lu)
}

fn factors_every_shape<T: Real>(gpu: &Device) -> Outcome {
    let squares = [1, 2, 3, 31, 32, 33, 129].map(|n| (n, n));
    for shape in squares.into_iter().chain([(1, 9), (9, 1), (70, 5), (5, 70), (40, 131), (131, 40)])
    {
        checked(gpu, &uniform::<T, _>(shape, 1))?;
    }
    Ok(())
}

fn takes_any_layout(gpu: &Device) -> Outcome {
    let (large, by_columns) = (uniform::<f64, _>((40, 38), 1), uniform((19, 21).f(), 2));
    for a in [large.slice(s![..;-2, ..;2]), by_columns.view()] {
        let expected = gpu.lu(&a.as_standard_layout())?.packed()?.download()?;
        assert_eq!(checked(gpu, &a)?.packed()?.download()?, expected);
        let resident = gpu.upload(&a)?;
        assert_eq!(gpu.lu(&resident)?.packed()?.download()?, expected);
        assert_eq!(resident.download()?, a, "the input has changed");
    }
    Ok(())
}

fn takes_lapacks_pivots_on_every_path<T: Real>(gpu: &Device) -> Outcome {
    let (square, steps) = (uniform::<T, _>((300, 300), 1), simulated_or(gpu, 45, 299));
    let expected = oracle::permutation(&square);
    for (path, tuning) in paths() {
        let lu = checked(&gpu.clone().with_tuning(tuning), &square.slice(s![.., ..steps]))?;
        assert_eq!(lu.permutation()?[..steps], expected[..steps], "{path}");
    }
    Ok(())
}

/// The first pivots are all the rows of the last block, which then has nothing to bid.
fn goes_on_once_a_block_has_no_rows_left(gpu: &Device) -> Outcome {
    let mut a = uniform::<f64, _>((262, 16), 2);
    (0..6).for_each(|step| a[[256 + step, step]] = 80.0);
    for (_, tuning) in paths() {
        checked(&gpu.clone().with_tuning(tuning), &a)?;
    }
    Ok(())
}

/// LAPACK's choice of pivots, in its plainest form.
fn plain_pivots(mut a: Array2<f64>) -> Vec<usize> {
    let steps = 0..a.ncols();
    let step = |k: usize| {
        let larger =
            |best: usize, i: usize| if a[[i, k]].abs() > a[[best, k]].abs() { i } else { best };
        let pivot = (k..a.nrows()).fold(k, larger);
        (0..a.ncols()).for_each(|j| a.swap([k, j], [pivot, j]));
        let row = a.row(k).to_owned();
        for mut below in a.rows_mut().into_iter().skip(k + 1).filter(|_| row[k] != 0.0) {
            let multiplier = below[k] / row[k];
            below.scaled_add(-multiplier, &row);
        }
        pivot
    };
    steps.map(step).collect()
}

fn breaks_ties_by_current_position<T: Real>(gpu: &Device) -> Outcome {
    // With one ±1 in each row, every column is full of ties and nothing is rounded.
    let mut random = fastrand::Rng::with_seed(1);
    let mut a = Array2::zeros((300, 12));
    for (i, mut row) in a.rows_mut().into_iter().enumerate() {
        // The top rows are swapped away before their columns come, and so lose their ties.
        row[if i < 12 { 11 - i / 4 } else { random.usize(..12) }] = [1.0, -1.0][i % 2];
    }
    let expected = plain_pivots(a.clone());
    for (path, tuning) in paths() {
        let lu = gpu.clone().with_tuning(tuning).lu(&narrow::<T, _>(&a))?;
        assert_eq!(lu.pivots()?, expected, "{path}");
    }
    Ok(())
}

fn factors_graded_and_deficient_matrices<T: Real>(gpu: &Device) -> Outcome {
    let mut random = fastrand::Rng::with_seed(1);
    for seed in 0..simulated_or(gpu, 4, 20) {
        let (m, n) = (random.usize(2..70), random.usize(2..70));
        checked(gpu, &graded::<T>(n, 25, seed))?;
        checked(gpu, &of_rank::<T>(m, n, random.usize(..m.min(n)), seed))?;
    }
    Ok(())
}

fn gives_the_same_bits_every_time(gpu: &Device) -> Outcome {
    let (_, look_ahead) = paths().pop().unwrap();
    let (n, tuning) = simulated_or(gpu, (50, look_ahead), (1500, Tuning::default()));
    let a = uniform::<f32, _>((n, n), 1);
    let factors = |seed| {
        // The simulator's seed decides the order of work among streams.
        let simulator = Device::new(Context::seeded_simulator(seed))?.with_tier(gpu.tier());
        let device = simulated_or(gpu, simulator, gpu.clone()).with_tuning(tuning.clone());
        device.lu(&a)?.packed()?.download()
    };
    let first = factors(0)?;
    for seed in 1..4 {
        assert!(factors(seed)? == first, "run {seed} differs");
    }
    Ok(())
}

fn needs_little_memory(gpu: &Device) -> Outcome {
    let (n, allowance) = simulated_or(gpu, (100, 4 << 10), (16384, 64 << 20));
    let (gpu, bytes) = (private(gpu)?, n * n * size_of::<f32>());
    let thin = gpu.upload(&uniform::<f32, _>((8, n), 1))?;
    let a = gpu.matmul(&uniform::<f32, _>((n, 8), 2), &thin)?;
    gpu.synchronize()?;
    gpu.context().take_peak_memory()?;
    let _lu = gpu.lu(&a)?;
    gpu.synchronize()?;
    let peak = gpu.context().take_peak_memory()?;
    assert!((bytes..=2 * bytes + bytes / 10 + allowance).contains(&peak), "{peak} for {bytes}");
    Ok(())
}

fn names_the_first_zero_pivot<T: Real>(gpu: &Device) -> Outcome {
    let a = narrow::<T, _>(&array![[2.0, 2.0, 1.0], [4.0, 4.0, 3.0], [1.0, 1.0, 5.0]]);
    let lu = checked(gpu, &a)?;
    assert_eq!(lu.first_zero_pivot()?, Some(1));
    assert_eq!(lu.sln_det()?, (T::ZERO, T::from_f64(f64::NEG_INFINITY)));
    assert_eq!((lu.det()?, lu.rcond()?), (T::ZERO, T::ZERO));
    assert_eq!(lu.solve(&a), Err(Error::Singular { pivot: 1 }));
    assert_eq!(gpu.determinant(&narrow::<T, _>(&array![[1.0, 2.0], [2.0, 4.0]]))?.value(), 0.0);

    let mut a = uniform::<T, _>((150, 140), 1);
    assert_eq!(gpu.lu(&a.slice(s![..20, ..20]))?.first_zero_pivot()?, None);
    a.slice_mut(s![.., 130..;7]).fill(T::ZERO);
    assert_eq!(checked(gpu, &a)?.first_zero_pivot()?, Some(130));
    Ok(())
}

fn keeps_subnormals<T: Real>(gpu: &Device) -> Outcome {
    let t = T::MIN_POSITIVE.to_f64() / if T::DOUBLE { 256.0 } else { 512.0 };
    let a = narrow::<T, _>(&(array![[2.0, 1.0], [1.0, 2.0]] * t));
    for (path, tuning) in paths() {
        let gpu = gpu.clone().with_tuning(tuning);
        assert_eq!(gpu.lu(&a)?.l()?.download()?[[1, 0]].to_f64(), 0.5, "{path}");
    }
    // Three right-hand sides or more then take products.
    let gpu = gpu.clone().with_tuning(Tuning { chain_blocks: 0, ..Tuning::default() });
    let lu = gpu.lu(&a)?;
    for sides in [1, 3] {
        let b = Array2::from_elem((2, sides), T::from_f64(3.0 * t));
        let ones = Array2::from_elem((2, sides), T::ONE);
        assert_eq!(
            [lu.solve(&b)?, lu.solve_t(&b)?, gpu.solve(&a, &b)?],
            [&ones; 3].map(Clone::clone)
        );
    }
    assert!((lu.rcond()?.to_f64() - 1.0 / 3.0).abs() < 0.01);
    Ok(())
}

fn survives_nan<T: Real>(gpu: &Device) -> Outcome {
    let mut late = uniform::<f64, _>((40, 40), 1);
    late[[2, 38]] = f64::NAN;
    let small = [array![[0.0, 1.0], [f64::NAN, 1.0]], array![[0.0, f64::NAN], [0.0, 1.0]]];
    for a in small.into_iter().chain([Array2::from_elem((8, 8), f64::NAN), late]) {
        let (lu, n) = (gpu.lu(&narrow::<T, _>(&a))?, a.nrows());
        assert!(lu.pivots()?.iter().enumerate().all(|(step, row)| (step..n).contains(row)));
        assert!(matches!(lu.det(), Err(Error::NotFinite { .. })), "{a}");
        assert!(matches!(lu.solve(&Array1::from_elem(n, T::ONE)), Err(Error::NotFinite { .. })));
    }
    for (path, tuning) in paths() {
        let lu = gpu.clone().with_tuning(tuning).lu(&Array2::from_elem((300, 6), T::NAN))?;
        assert!(lu.pivots()?.iter().all(|&row| row < 300), "{path}");
    }
    Ok(())
}

fn determinant_matches_the_oracle(gpu: &Device) -> Outcome {
    for n in [1, 2, 3, 10, 41] {
        for a in [uniform::<f64, _>((n, n), 1), graded(n, 8, 2)] {
            let (expected, lu) = (oracle::determinant(&a), gpu.lu(&a)?);
            let (sign, logarithm) = lu.sln_det()?;
            for found in [lu.det()?, sign * logarithm.exp(), gpu.determinant(&a)?.value()] {
                assert!((found / expected - 1.0).abs() < 1e-11, "{found} for {expected}");
            }
        }
    }
    let wide = Array2::<f64>::ones((2, 3));
    assert!(matches!(gpu.lu(&wide)?.det(), Err(Error::Shape { .. })));
    assert!(matches!(gpu.determinant(&wide), Err(Error::Shape { .. })));
    Ok(())
}

fn determinant_never_overflows_on_the_way(gpu: &Device) -> Outcome {
    let extremes = Array2::from_diag(&array![1e200_f64, 1e200, 1e-200, 1e-200]);
    assert!((gpu.lu(&extremes)?.det()? - 1.0).abs() < 1e-15);
    assert_eq!(gpu.lu(&(Array2::<f64>::eye(3) * 2.0))?.det()?, 8.0);
    let lu = gpu.lu(&(Array2::<f64>::eye(400) * 10.0))?;
    let (sign, logarithm) = lu.sln_det()?;
    assert_eq!((sign, lu.det()?), (1.0, f64::INFINITY));
    assert!((logarithm - 921.0340371976).abs() < 1e-9, "{logarithm}");

    // Without scaling, the multiplier of the first underflows and the pivot of the second overflows.
    let uneven = gpu.determinant(&array![[1e200, 1e200], [1e-200, 2e-200]])?;
    assert!((uneven.value() - 1.0).abs() < 1e-15, "{uneven:?}");
    let huge = gpu.determinant(&array![[1e308, 1e308], [-1e308, 1e308]])?;
    assert!((huge.ln_abs() - (2f64.ln() + 2.0 * 1e308f64.ln())).abs() < 1e-9, "{huge:?}");
    Ok(())
}

fn determinant_survives_cancellation(gpu: &Device) -> Outcome {
    let a = Array2::<f32>::eye(3) + 10000.0;
    for found in [f64::from(gpu.lu(&a)?.det()?), gpu.determinant(&a)?.value()] {
        assert!((found / 30001.0 - 1.0).abs() < 0.01, "{found}");
    }
    Ok(())
}

fn takes_empty_matrices(gpu: &Device) -> Outcome {
    for shape in [(0, 0), (0, 3), (3, 0)] {
        assert!(checked(gpu, &Array2::<f64>::zeros(shape))?.pivots()?.is_empty());
    }
    let empty = Array2::<f64>::zeros((0, 0));
    let lu = gpu.lu(&empty)?;
    assert_eq!((lu.det()?, lu.sln_det()?, lu.rcond()?), (1.0, (1.0, 0.0), 1.0));
    assert_eq!(gpu.determinant(&empty)?.value(), 1.0);
    assert_eq!(lu.inv()?.download()?, empty);
    Ok(())
}

/// Too large for the oracle, so the factors are checked on a few random vectors.
fn factors_large_matrices<T: Real>(gpu: &Device) -> Outcome {
    let tall = [(10_249, 317), (15_001, 200), (17_000, 2500), (20_001, 131), (300_000, 9)];
    for (m, n) in tall.into_iter().chain([(1537, 1537), (131, 9001)]) {
        let (a, probes) = (uniform::<T, _>((m, n), 1), gpu.upload(&uniform::<T, _>((n, 2), 2))?);
        let lu = gpu.lu(&a)?;
        let found = gpu.matmul(&lu.l()?, &gpu.matmul(&lu.u()?, &probes)?)?.download()?;
        let expected = gpu.matmul(&a, &probes)?.download()?;
        let expected = expected.select(ndarray::Axis(0), &lu.permutation()?).mapv(T::to_f64);
        let distance = oracle::distance(&found, &expected);
        assert!(distance < m.min(n) as f64 + 10.0 * (n as f64).sqrt(), "{m} x {n}: {distance}");
    }
    Ok(())
}

fn indexes_past_two_billion_elements(gpu: &Device) -> Outcome {
    let n: usize = 46_342;
    let mut a = match gpu.zeros::<f32, _>((n, n)) {
        Ok(a) if gpu.context().free_memory()? > 5 * n * n => a,
        _ => return Err("this test needs 20 GB of free device memory".into()),
    };
    for row in 0..n {
        let column = if row < n - 2 { row } else { 2 * n - 3 - row };
        gpu.context().stream().upload_into(&[1.0], a.buffer_mut(), row * n + column)?;
    }
    assert_eq!(gpu.lu(&a)?.det()?, -1.0);
    Ok(())
}
