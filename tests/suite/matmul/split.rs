//! `f32` on tensor cores is as right as plain `f32`. Kernel 0 is the split one, where there is one.

use super::{LAYOUTS, forced, operands, tuned};
use crate::{
    data::uniform,
    harness::{Outcome, Test, simulated_or},
    oracle::{product, product_residual},
};
use ferrowarp::{Device, Level, ProductTuning};
use ndarray::{Array2, Axis, s};

pub fn tests() -> Vec<Test> {
    tests! {
        everywhere: [
            the_split_errs_no_more_than_plain_sums,
            the_split_permutes_exactly,
            the_split_multiplies_integers_exactly,
            extreme_values_give_what_plain_sums_give,
            the_rough_split_errs_little_at_any_scale,
            the_rough_split_hides_no_infinity,
        ],
        on_gpu: [the_simulator_splits_as_the_gpu_does],
    }
}

/// The product by fused multiply-adds in the order of k.
fn plain(a: &Array2<f32>, b: &Array2<f32>) -> Array2<f32> {
    Array2::from_shape_fn((a.nrows(), b.ncols()), |(i, j)| {
        a.row(i).iter().zip(b.column(j)).fold(0.0, |sum, (x, y)| x.mul_add(*y, sum))
    })
}

/// As `forced(gpu, 0, slices)`, with rough products.
fn rough(gpu: &Device, slices: usize) -> Device {
    tuned(gpu, ProductTuning { rough: true, ..forced(gpu, 0, slices).tuning().product })
}

/// Each element with a magnitude from 1 to 2, times a power of two in `±exponent`.
fn widened(matrix: &Array2<f32>, exponent: f32) -> Array2<f32> {
    let scales = uniform::<f32, _>(matrix.dim(), matrix[[0, 0]].to_bits().into());
    (matrix + matrix.signum()) * scales.mapv(|x| (x * exponent).round().exp2())
}

fn the_split_errs_no_more_than_plain_sums(gpu: &Device) -> Outcome {
    for depth in [64, 256, simulated_or(gpu, 600, 4096)] {
        let mixed = operands::<f32>([64, 64, depth], LAYOUTS[0]);
        let wide = mixed.each_ref().map(|matrix| widened(matrix, 20.0));
        let [positive, both] =
            [&mixed, &wide].map(|pair| pair.each_ref().map(|matrix| matrix.abs()));
        for (kind, [a, b]) in [mixed, positive, wide, both].iter().enumerate() {
            let ours = product_residual(a, b, &forced(gpu, 0, 1).matmul(a, b)?);
            let limit = product_residual(a, b, &plain(a, b));
            assert!(
                ours <= 1.5 * limit,
                "{ours} against {limit}, for kind {kind} at depth {depth}"
            );
        }
    }
    Ok(())
}

fn the_split_permutes_exactly(gpu: &Device) -> Outcome {
    let mut order: Vec<usize> = (0..100).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut order);
    let permutation = Array2::<f32>::eye(100).select(Axis(0), &order);
    // The second range is beyond what the split serves.
    for (exponent, slices) in [(48.0, 1), (48.0, 2), (126.0, 1), (126.0, 2)] {
        let (gpu, a) = (forced(gpu, 0, slices), widened(&uniform((100, 100), 1), exponent));
        assert_eq!(gpu.matmul(&permutation, &a)?, a.select(Axis(0), &order));
        assert_eq!(gpu.matmul(&a, &permutation.t())?, a.select(Axis(1), &order));
    }
    Ok(())
}

fn the_split_multiplies_integers_exactly(gpu: &Device) -> Outcome {
    // No sum of magnitudes passes 2^24.
    for (depth, left, right) in [(256, 255.0, 255.0), (16, 1023.0, 1023.0), (16, 300_000.0, 3.0)] {
        let [a, b] = operands::<f32>([40, 40, depth], LAYOUTS[0]);
        let (a, b) = ((a * left).round(), (b * right).round());
        assert_eq!(forced(gpu, 0, 1).matmul(&a, &b)?.mapv(f64::from), product(&a, &b));
    }
    Ok(())
}

fn extreme_values_give_what_plain_sums_give(gpu: &Device) -> Outcome {
    let bits = |matrix: Array2<f32>| matrix.mapv(|x| (!x.is_nan()).then(|| x.to_bits()));
    let same = |a: &Array2<f32>, b: &Array2<f32>| -> Outcome {
        assert_eq!(bits(forced(gpu, 0, 1).matmul(a, b)?), bits(plain(a, b)));
        Ok(())
    };
    let [a, b] = operands::<f32>([20, 130, 40], LAYOUTS[0]);
    for value in [f32::INFINITY, f32::NEG_INFINITY, f32::NAN, f32::MAX, -3.39e38, 1e-40, -1e-37] {
        let (mut left, mut right) = (a.clone(), b.clone());
        (left[[19, 39]], right[[0, 129]]) = (value, value);
        same(&left, &b)?;
        same(&a, &right)?;
    }
    // Sums that overflow, products that are subnormal, and subnormal factors of normal products.
    [(1.8e19, 1.8e19), (1e-20, 1e-21), (1e-40, 1e30)]
        .into_iter()
        .try_for_each(|(left, right)| same(&(&a * left), &(&b * right)))
}

fn the_rough_split_errs_little_at_any_scale(gpu: &Device) -> Outcome {
    let shape = simulated_or(gpu, [130, 140, 200], [300, 270, 1000]);
    for (slices, exponents) in [(1, [0, 0]), (2, [-90, 70]), (1, [100, -3])] {
        let [mut a, mut b] = operands::<f32>(shape, LAYOUTS[slices]);
        // Every piece has a scale of its own, and one has only zeros.
        let power = |exponent: i32, x: usize, k: usize| {
            2f32.powi(exponent + (x / 128 * 9 + k / 32 % 3) as i32)
        };
        a.indexed_iter_mut().for_each(|((i, k), x)| *x *= power(exponents[0], i, k));
        b.indexed_iter_mut().for_each(|((k, j), x)| *x *= power(exponents[1], j, k));
        a.slice_mut(s![..128, 32..64]).fill(0.0);
        let ours = product_residual(&a, &b, &rough(gpu, slices).matmul(&a, &b)?);
        let limit = product_residual(&a, &b, &plain(&a, &b));
        assert!(ours <= 1.5 * limit, "{ours} against {limit}, for {exponents:?}");
    }
    Ok(())
}

fn the_rough_split_hides_no_infinity(gpu: &Device) -> Outcome {
    for bad in [f32::INFINITY, f32::NAN] {
        let [mut a, b] = operands::<f32>([9, 9, 40], LAYOUTS[0]);
        a[[4, 35]] = bad;
        assert!(rough(gpu, 1).matmul(&a, &b)?.row(4).iter().all(|x| !x.is_finite()));
    }
    Ok(())
}

fn the_simulator_splits_as_the_gpu_does(gpu: &Device) -> Outcome {
    let simulator = Device::simulator().with_tier(gpu.tier());
    let mixed = operands::<f32>([130, 70, 100], LAYOUTS[0]);
    let splits: [fn(&Device) -> Device; 2] = [|on| forced(on, 0, 1), |on| rough(on, 1)];
    for [a, b] in [mixed.each_ref().map(|matrix| widened(matrix, 12.0)), mixed] {
        for split in splits {
            let [real, simulated] = [gpu, &simulator].map(|device| split(device).matmul(&a, &b));
            let (real, simulated) = (real?, simulated?);
            let different = real.iter().zip(&simulated).filter(|(x, y)| x != y).count();
            assert_eq!(different, 0, "of {}", real.len());
            // Tensor cores round in their own way, so this shows that they ran.
            assert_eq!(real != plain(&a, &b), gpu.tier() == Level::Hopper);
        }
    }
    Ok(())
}
