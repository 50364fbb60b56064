//! Factors, solutions, inverses, determinants and products against the oracle.

use super::{batch_of, paths};
use crate::{
    data::{narrow, uniform, widen},
    harness::{Outcome, Test, private, simulated_or},
    oracle::{self, factor_residual, product_residual, solve_residual},
};
use ferrowarp::{Device, Error, Real};
use ndarray::{Array1, Array2, Array3, Axis, ShapeBuilder, array, s};

pub fn tests() -> Vec<Test> {
    tests! {
        everywhere: [
            is_right_at_every_order<f32, f64>,
            is_right_on_every_path<f32, f64>,
            breaks_ties_as_lapack<f32, f64>,
            solves_many_sides<f32, f64>,
            solves_seventy_thousand_systems,
            takes_any_layout_on_either_side,
            takes_empty_batches,
            refuses_wrong_shapes,
            multiplies<f32, f64>,
        ],
        on_gpu: [
            is_right_at_large_orders<f32, f64>,
            inverts_alike_on_two_threads,
            passes_two_billion_elements,
        ],
    }
}

/// Checks every call on `count` random members of order `n`, at both ends of the batch.
fn check<T: Real>(gpu: &Device, name: &str, count: usize, n: usize) -> Outcome {
    let a = uniform::<T, _>((count, n, n), n as u64);
    let b = uniform::<T, _>((count, n), !(n as u64));
    let lu = gpu.lu_batch(&a)?;
    let (l, u, orders) = (lu.l()?.download()?, lu.u()?.download()?, lu.permutations()?);
    let (x, inverses) = (gpu.solve_batch(&a, &b)?, gpu.inv_batch(&a)?);
    let ((x, solved), (inverses, inverted)) = (x.into_parts()?, inverses.into_parts()?);
    let determinants = gpu.determinant_batch(&a)?.all()?;
    let (identity, limit) = (narrow::<T, _>(&Array2::eye(n)), 4.0 + (n as f64).sqrt());

    for k in (0..count).filter(|&k| k < 2 || count - k <= 2) {
        let [a, l, u, inverse] = [&a, &l, &u, &inverses].map(|all| all.index_axis(Axis(0), k));
        let (order, place) = (orders.row(k).to_vec(), format!("{name}, order {n}, member {k}"));
        assert!(factor_residual(&a, &order, &l, &u) < 1.0, "{place}");
        assert!(oracle::largest(&widen(&l)) <= 1.0, "{place}");
        let expected = oracle::inverse(&a);
        let condition = oracle::norm(&widen(&a).reversed_axes()) * oracle::norm(&expected.t());
        let doubt = condition * T::EPSILON.to_f64();
        if doubt < 0.2 {
            assert_eq!(Error::of_batch(&[solved[k], inverted[k]]), None, "{place}");
            assert!(solve_residual(&a, &x.row(k), &b.row(k)) < limit, "{place}");
            assert!(solve_residual(&a, &inverse, &identity.view()) < limit, "{place}");
        }
        if n <= 130 {
            let ratio = determinants[k].value() / oracle::determinant(&a);
            assert!((ratio - 1.0).abs() < 8.0 * doubt, "{place}: {ratio}");
        }
    }
    Ok(())
}

fn is_right_at_every_order<T: Real>(gpu: &Device) -> Outcome {
    let edges = vec![1, 2, 3, 4, 5, 7, 8, 9, 12, 13, 16, 17, 32, 33, 66];
    for n in simulated_or(gpu, edges, (1..=130).collect()) {
        // The last warp is never full.
        check::<T>(gpu, "default", simulated_or(gpu, 1 + 130 / n.max(4), 37), n)?;
    }
    Ok(())
}

fn is_right_on_every_path<T: Real>(gpu: &Device) -> Outcome {
    for (name, gpu) in &paths(gpu)[1..] {
        for (count, n) in [(2, 3), (simulated_or(gpu, 2, 9), 37)] {
            check::<T>(gpu, name, count, n)?;
        }
    }
    Ok(())
}

fn is_right_at_large_orders<T: Real>(gpu: &Device) -> Outcome {
    let mut random = fastrand::Rng::with_seed(1);
    // With more members than the tuning calls few, and with fewer.
    for n in (0..3).map(|_| random.usize(131..400)).chain([256]) {
        check::<T>(gpu, "default", 6, n)?;
    }
    let (_, blocks) = &paths(gpu)[1];
    for (gpu, count, n) in [(gpu, 2, 300), (blocks, 33, 1024), (gpu, 2, 1030)] {
        let (a, b) = (uniform::<T, _>((count, n, n), 1), uniform::<T, _>((count, n), 2));
        let (x, statuses) = gpu.solve_batch(&a, &b)?.into_parts()?;
        let k = statuses.iter().rposition(|&status| status == ferrowarp::Status::Solved);
        let k = k.ok_or("no member was solved")?;
        assert!(solve_residual(&a.index_axis(Axis(0), k), &x.row(k), &b.row(k)) < 32.0, "{n}");
    }
    Ok(())
}

fn breaks_ties_as_lapack<T: Real>(gpu: &Device) -> Outcome {
    // The first step swaps rows 0 and 2, and the second finds a tie between what were rows 1 and 0.
    let displaced = array![[0.0, 1.0, 0.0], [0.0, -1.0, 1.0], [1.0, 0.0, 0.0]];
    // These differ only in their last bit.
    let close = array![[1.0, 0.0, 0.0], [1.0 + T::EPSILON.to_f64(), 1.0, 0.0], [0.0, 0.0, 1.0]];
    let singular = array![[2.0, 2.0, 1.0], [4.0, 4.0, 3.0], [1.0, 1.0, 5.0]];
    let small = narrow::<T, _>(&batch_of(&[displaced, close, singular]));
    // Every step of a Hadamard matrix is exact, and ties among all the rows that it may take.
    let sign =
        |(i, j): (usize, usize)| if ((i * 37 % 64) & j).count_ones() % 2 == 0 { 1.0 } else { -1.0 };
    let hadamard = narrow::<T, _>(&Array2::from_shape_fn((64, 64), sign));
    let alone = gpu.lu(&hadamard)?.pivots()?;
    for (name, gpu) in &paths(gpu)[..2] {
        let lu = gpu.lu_batch(&small)?;
        assert_eq!(lu.pivots()?, array![[2, 1, 2], [1, 1, 2], [1, 1, 2]], "{name}");
        let packed = array![[4.0, 4.0, 3.0], [0.5, 0.0, -0.5], [0.25, 0.0, 4.25]];
        assert_eq!(widen(&lu.packed()?.download()?.index_axis(Axis(0), 2)), packed, "{name}");
        let pivots = gpu.lu_batch(&hadamard.view().insert_axis(Axis(0)))?.pivots()?;
        assert_eq!(pivots.row(0).to_vec(), alone, "{name}");
    }
    Ok(())
}

fn solves_many_sides<T: Real>(gpu: &Device) -> Outcome {
    for (name, gpu) in &paths(gpu)[..2] {
        for (n, sides) in [(3, 9), (10, 4), (12, 35), (20, 7)] {
            let (a, b) = (uniform::<T, _>((3, n, n), 1), uniform::<T, _>((3, n, sides), 2));
            let x = gpu.solve_batch(&a, &b)?.all()?;
            for k in 0..3 {
                let [a, x, b] = [&a, &x, &b].map(|all| all.index_axis(Axis(0), k));
                assert!(solve_residual(&a, &x, &b) < 4.0, "{name}, {n} x {sides}, member {k}");
            }
        }
    }
    Ok(())
}

fn solves_seventy_thousand_systems(gpu: &Device) -> Outcome {
    // More members than a grid has blocks along y or z.
    let count = 70_001;
    let a = Array3::from_shape_fn((count, 2, 2), |(k, i, j)| [[0, 1], [k + 1, 0]][i][j] as f64);
    let b = Array2::from_shape_fn((count, 2), |(k, i)| (k + i) as f64);
    let expected = Array2::from_shape_fn((count, 2), |(k, i)| [1, k][i] as f64);
    assert!(gpu.solve_batch(&a, &b)?.all()? == expected);
    Ok(())
}

fn takes_any_layout_on_either_side(gpu: &Device) -> Outcome {
    let (all, b) = (uniform::<f64, _>((5, 12, 5).f(), 1), uniform::<f64, _>((6, 5).f(), 2));
    let a = all.view().permuted_axes([1, 2, 0]).slice_move(s![..;-2, .., ..]);
    let (plain_a, plain_b) = (a.as_standard_layout(), b.as_standard_layout());
    let x = gpu.solve_batch(&plain_a, &plain_b)?.all()?;
    assert_eq!(gpu.solve_batch(&a, &b)?.all()?, x);

    let (resident_a, resident_b) = (gpu.upload(&a)?, gpu.upload(&b)?);
    let resident_x = gpu.solve_batch(&resident_a, &resident_b)?.all()?;
    assert_eq!(resident_x.download()?, x);
    let again = gpu.matmul_batch(&resident_a, &resident_x)?.download()?;
    assert!(oracle::largest(&(again - &b)) < 1e-12);
    assert_eq!(gpu.matmul_batch(&a, &b)?, gpu.matmul_batch(&plain_a, &plain_b)?);
    assert_eq!(gpu.det_batch(&resident_a)?.all()?.download()?, gpu.det_batch(&a)?.all()?);
    Ok(())
}

fn takes_empty_batches(gpu: &Device) -> Outcome {
    for (count, n) in [(0, 3), (0, 200), (2, 0), (0, 0)] {
        let a = Array3::<f64>::zeros((count, n, n));
        let lu = gpu.lu_batch(&a)?;
        assert_eq!((lu.u()?.download()?, lu.permutations()?.dim()), (a.clone(), (count, n)));
        assert_eq!(gpu.inv_batch(&a)?.all()?, a);
        assert_eq!(gpu.solve_batch(&a, &Array2::zeros((count, n)))?.all()?.dim(), (count, n));
        assert_eq!(gpu.det_batch(&a)?.all()?, Array1::<f64>::ones(count));
        assert_eq!(gpu.matmul_batch(&a, &a)?, a);
    }
    let (a, b) = (Array3::<f64>::zeros((4, 2, 0)), Array3::zeros((4, 0, 3)));
    assert_eq!(gpu.matmul_batch(&a, &b)?, Array3::<f64>::zeros((4, 2, 3)));
    // Without right-hand sides the matrices are still judged.
    let (a, b) = (array![[[1.0]], [[0.0]]], Array3::zeros((2, 1, 0)));
    assert!(matches!(gpu.solve_batch(&a, &b)?.all(), Err(Error::Batch { first: 1, .. })));
    Ok(())
}

fn refuses_wrong_shapes(gpu: &Device) -> Outcome {
    let (square, wide) = (Array3::<f64>::ones((4, 2, 2)), Array3::<f64>::ones((4, 2, 3)));
    let errors = [
        gpu.lu_batch(&wide).err(),
        gpu.inv_batch(&wide).err(),
        gpu.det_batch(&wide).err(),
        gpu.solve_batch(&square, &Array2::ones((2, 2))).err(),
        gpu.solve_batch(&square, &Array3::ones((4, 3, 1))).err(),
        gpu.matmul_batch(&wide, &square).err(),
    ];
    for error in errors {
        assert!(matches!(error, Some(Error::Shape { .. })), "{error:?}");
    }
    Ok(())
}

fn multiplies<T: Real>(gpu: &Device) -> Outcome {
    let shapes = [(70, 3, 3, 3), (3, 40, 1, 21), (2, 5, 150, 7), (3, 33, 17, 19), (2, 64, 60, 36)];
    let large = (!gpu.is_simulator()).then_some((2, 800, 801, 802));
    for (count, m, n, depth) in shapes.into_iter().chain(large) {
        let (a, b) = (uniform::<T, _>((count, m, depth), 1), uniform((count, depth, n), 2));
        let c = gpu.matmul_batch(&a, &b)?;
        for k in 0..count {
            let [a, b, c] = [&a, &b, &c].map(|all| all.index_axis(Axis(0), k));
            assert!(product_residual(&a, &b, &c) < 4.0, "{m} x {n} x {depth}, member {k}");
        }
    }
    Ok(())
}

fn inverts_alike_on_two_threads(gpu: &Device) -> Outcome {
    let gpu = &private(gpu)?;
    let scaled = |sizes: [f64; 2]| batch_of(&sizes.map(|size| Array2::<f64>::eye(3) * size));
    let (a, expected) = (&scaled([2.0, 4.0]), &scaled([0.5, 0.25]));
    let invert = || {
        (0..100_000).try_for_each(|turn| -> Outcome {
            assert_eq!(&gpu.inv_batch(a)?.all()?, expected, "turn {turn}");
            Ok(())
        })
    };
    std::thread::scope(|scope| {
        let other = scope.spawn(invert);
        invert().and(other.join().map_err(|_| "the other thread panicked")?)
    })
}

fn passes_two_billion_elements(gpu: &Device) -> Outcome {
    let (count, n) = ((1 << 23) + 1001, 16);
    if gpu.context().free_memory()? < 3 * count * n * n * size_of::<f32>() {
        return Err("this test needs 26 GB of free device memory".into());
    }
    // All members are zero but the first and the last.
    let (mut a, ends) = (gpu.zeros::<f32, _>((count, n, n))?, uniform::<f32, _>((2, n, n), 1));
    let (stream, places) = (gpu.context().stream(), [0, count - 1]);
    for (member, k) in ends.outer_iter().zip(places) {
        stream.upload_into(member.as_slice().ok_or("it has gaps")?, a.buffer_mut(), k * n * n)?;
    }
    let both_ends = |all: ferrowarp::DeviceArray<f32, _>| -> Outcome<Vec<f32>> {
        let [first, last] =
            places.map(|k| stream.download(all.buffer().slice(k * n * n..(k + 1) * n * n)));
        Ok([first?, last?].concat())
    };
    let flat = |all: Array3<f32>| all.into_raw_vec_and_offset().0;

    let (inverses, statuses) = gpu.inv_batch(&a)?.into_parts()?;
    let failed =
        Error::Batch { failed: count - 2, count, first: 1, status: ferrowarp::Status::Singular };
    assert_eq!(Error::of_batch(&statuses), Some(failed));
    assert_eq!(both_ends(inverses)?, flat(gpu.inv_batch(&ends)?.all()?));
    assert_eq!(both_ends(gpu.matmul_batch(&a, &a)?)?, flat(gpu.matmul_batch(&ends, &ends)?));
    let lu = gpu.lu_batch(&a)?;
    drop(a);
    assert_eq!(both_ends(lu.packed()?)?, flat(gpu.lu_batch(&ends)?.packed()?.download()?));
    Ok(())
}
