//! Host matrices that do not fit, and several devices.

mod batches;
mod faults;
mod systems;

use crate::{
    data::{of_rank, uniform},
    harness::{Outcome, Test, private, simulated_or},
    oracle::{self, factor_residual, product_residual},
};
use ferrowarp::{
    Device, Error, Real, Tuning,
    half::bf16,
    host::{self, Context},
};
use ndarray::{Array1, Array2, ArrayRef2, Axis, ShapeBuilder, s};

pub fn tests() -> Vec<Test> {
    let own: Vec<Test> = tests! {
        everywhere: [
            factors_a_square_matrix<f32, f64>,
            factors_any_shape,
            factors_any_layout,
            names_the_first_zero_pivot,
            stays_within_the_limit,
            refuses_a_limit_below_a_few_columns,
            multiplies<f32, f64>,
            multiplies_a_device_array,
            rounds_a_product_of_bf16_once,
        ],
        on_simulator: [gives_the_same_bits_in_any_order_of_streams, keeps_every_device_busy],
    };
    own.into_iter().chain(systems::tests()).chain(batches::tests()).chain(faults::tests()).collect()
}

/// An order at which a matrix has many slabs, the last of them ragged.
fn order(gpu: &Device) -> usize {
    simulated_or(gpu, 85, 1001)
}

/// `gpu` with room for a third of an `n` x `n` matrix.
fn cramped<T>(gpu: &Device, n: usize) -> Device {
    gpu.clone().with_memory_limit(n * n * size_of::<T>() / 3)
}

fn through_the_host(gpu: Device) -> Device {
    let tuning = Tuning { peer_copies: false, ..gpu.tuning().clone() };
    gpu.with_tuning(tuning)
}

/// The ways in which work on an `n` x `n` matrix goes in parts.
fn arrangements<T>(gpu: &Device, n: usize) -> Outcome<[(&'static str, Device); 4]> {
    let two = gpu.clone().with_peer(private(gpu)?);
    let three = two.clone().with_peer(private(gpu)?);
    Ok([
        ("one cramped device", cramped::<T>(gpu, n)),
        ("two cramped devices", cramped::<T>(&two, n)),
        ("two devices through the host", through_the_host(two)),
        ("three devices", three),
    ])
}

/// Checks the factors of `a`, and returns its permutation.
fn check_factors<T: Real>(name: &str, gpu: &Device, a: &ArrayRef2<T>) -> Outcome<Vec<usize>> {
    let lu = gpu.lu(a)?;
    let (l, u, permutation) = (lu.download_l()?, lu.download_u()?, lu.permutation()?);
    let residual = factor_residual(a, &permutation, &l, &u);
    assert!(residual < 1.0, "{name}, {:?}: residual {residual}", a.dim());
    assert!(l.iter().all(|x| x.to_f64().abs() <= 1.0), "{name}: a pivot was not the largest");
    Ok(permutation)
}

fn factors_a_square_matrix<T: Real>(gpu: &Device) -> Outcome {
    let n = order(gpu);
    let a = uniform::<T, _>((n, n), 1);
    for (name, gpu) in arrangements::<T>(gpu, n)? {
        let permutation = check_factors(name, &gpu, &a)?;
        assert!(!T::DOUBLE || permutation == oracle::permutation(&a), "{name}");
    }
    Ok(())
}

fn factors_any_shape(gpu: &Device) -> Outcome {
    let n = order(gpu) * 3 / 4;
    for (name, gpu) in arrangements::<f64>(gpu, n)? {
        for shape in [(n, n / 2), (n / 2, n + 3), (1, 2 * n), (0, n), (n, 0)] {
            check_factors(name, &gpu, &uniform::<f64, _>(shape, 2))?;
        }
    }
    Ok(())
}

fn factors_any_layout(gpu: &Device) -> Outcome {
    let n = order(gpu) * 3 / 4;
    let (gpu, large) = (cramped::<f64>(gpu, n), uniform::<f64, _>((2 * n, n).f(), 3));
    let expected = gpu.lu(&large.slice(s![..;-2, ..]).as_standard_layout())?.download_packed()?;
    let lu = gpu.lu(&large.slice(s![..;-2, ..]))?;
    assert!(lu.factors().is_none() && lu.download_packed()? == expected);
    check_factors("reversed columns", &gpu, &large.slice(s![..n, ..;-1]).t())?;
    Ok(())
}

fn names_the_first_zero_pivot(gpu: &Device) -> Outcome {
    let n = order(gpu) * 3 / 4;
    let mut a = of_rank::<f64>(n, n, n, 4);
    a.column_mut(n - 9).fill(0.0);
    for (name, gpu) in arrangements::<f64>(gpu, n)? {
        assert_eq!(gpu.lu(&a)?.first_zero_pivot()?, Some(n - 9), "{name}");
    }
    Ok(())
}

fn stays_within_the_limit(gpu: &Device) -> Outcome {
    let (gpu, n) = (private(gpu)?, order(gpu));
    let (a, limited) = (uniform::<f64, _>((n, n), 5), cramped::<f64>(&gpu, n));
    let limit = limited.context().memory_limit().unwrap();
    limited.solve(&a, &Array1::ones(n))?;
    limited.matmul(&a, &a)?;
    gpu.synchronize()?;
    let peak = gpu.context().take_peak_memory()?;
    assert!(limit / 2 < peak && peak < limit + limit / 50, "{peak} bytes of {limit}");
    assert_eq!(limited.context().free_memory()?, limit);
    Ok(())
}

fn refuses_a_limit_below_a_few_columns(gpu: &Device) -> Outcome {
    let error = gpu.clone().with_memory_limit(1000).lu(&Array2::<f64>::eye(64)).unwrap_err();
    assert!(matches!(error, Error::Device(host::Error::OverLimit { limit: 1000, .. })), "{error}");
    Ok(())
}

fn multiplies<T: Real>(gpu: &Device) -> Outcome {
    let n = order(gpu) * 3 / 4;
    for (name, gpu) in arrangements::<T>(gpu, n)? {
        for [m, k, n] in [[n, n, n], [3, 9 * n, 2], [5 * n, 7, n / 2], [2, n, 2 * n], [n, 0, n]] {
            let (a, b) = (uniform::<T, _>((m, k), 6), uniform::<T, _>((k, n).f(), 7));
            let a = a.slice(s![..;-1, ..]);
            let residual = product_residual(&a, &b, &gpu.matmul(&a, &b)?);
            assert!(residual < 8.0, "{name}, {m} x {k} x {n}: residual {residual}");
        }
    }
    Ok(())
}

fn multiplies_a_device_array(gpu: &Device) -> Outcome {
    let (n, gpu) = (order(gpu), cramped::<f64>(gpu, order(gpu)));
    let (a, x) = (uniform::<f64, _>((n, n), 8), uniform::<f64, _>(n, 9));
    let y = gpu.matmul(&a, &gpu.upload(&x)?)?.download()?;
    assert!(product_residual(&a, &x.insert_axis(Axis(1)), &y.insert_axis(Axis(1))) < 8.0);
    Ok(())
}

fn rounds_a_product_of_bf16_once(gpu: &Device) -> Outcome {
    // Sums of small whole numbers are exact in `f32`, in any order.
    let whole = |shape, seed| uniform::<f32, _>(shape, seed).mapv(|x| (8.0 * x).round());
    let (a, b) = (whole((40, 300), 12), whole((300, 9), 13));
    let limited = gpu.clone().with_memory_limit(24_000);
    let product = limited.matmul(&a.mapv(bf16::from_f32), &b.mapv(bf16::from_f32))?;
    assert_eq!(product, a.dot(&b).mapv(bf16::from_f32));
    Ok(())
}

/// A missing wait between two streams would show under some seed.
fn gives_the_same_bits_in_any_order_of_streams(gpu: &Device) -> Outcome {
    let a = uniform::<f64, _>((60, 60), 10);
    let run = |seed: u64| -> Outcome<_> {
        let open = |seed| Device::new(Context::seeded_simulator(seed));
        let two = open(seed)?.with_peer(open(!seed)?).with_tier(gpu.tier());
        let two =
            cramped::<f64>(&if seed.is_multiple_of(2) { two } else { through_the_host(two) }, 60);
        Ok((two.lu(&a)?.download_packed()?, two.matmul(&a, &a)?))
    };
    let expected = run(0)?;
    for seed in 1..6 {
        assert!(run(seed)? == expected, "seed {seed}");
    }
    Ok(())
}

fn keeps_every_device_busy(gpu: &Device) -> Outcome {
    let (peer, a) = (private(gpu)?, uniform::<f64, _>((64, 64), 11));
    let both = gpu.clone().with_peer(peer.clone());
    let ran = |kernel: &str, spans: &[host::Span]| spans.iter().any(|s| s.kernel.contains(kernel));
    let (lu, spans) = peer.context().timeline(|| both.lu(&a))?;
    assert!(ran("panel", &spans) && ran("matmul", &spans));
    assert!(lu?.factors().is_some(), "factors that fit come to the first device");
    let (product, spans) = peer.context().timeline(|| both.matmul(&a, &a))?;
    assert!(product.is_ok() && ran("matmul", &spans));
    Ok(())
}
