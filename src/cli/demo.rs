//! The demo: each basic operation on random numbers, timed on the device and checked on the host.

use super::{
    Failure, Result,
    arguments::{Dtype, Options},
    device,
    lessons::LESSONS,
    print, progress,
};
use ferrowarp::{
    Device, Real,
    ndarray::{Array, Array1, ArrayRef, ArrayRef1, ArrayRef2, Dimension, ShapeBuilder, Zip},
};
use serde_json::json;
use std::{any::type_name, time::Instant};

struct Demo {
    name: &'static str,
    about: &'static str,
    /// On the simulator and on a GPU.
    sizes: [usize; 2],
    run: fn(&Device, usize) -> Result<Measured>,
}

fn demos<T: Real>() -> [Demo; 3] {
    [
        Demo { name: "add", about: "add two vectors", sizes: [100_000, 1 << 25], run: add::<T> },
        Demo {
            name: "matmul",
            about: "multiply two matrices",
            sizes: [128, 4096],
            run: matmul::<T>,
        },
        Demo { name: "solve", about: "solve A x = b by LU", sizes: [128, 4096], run: solve::<T> },
    ]
}

struct Measured {
    shape: Vec<usize>,
    seconds: f64,
    /// The bytes moved or the operations made, and what to call a billion of them a second.
    work: (f64, &'static str),
    /// Relative to the size of the operands.
    error: f64,
    tolerance: f64,
}

pub fn list(options: &Options) -> Result {
    let demos = demos::<f64>().map(|demo| [demo.name, demo.about]);
    let entries = [&demos[..], &LESSONS.map(|lesson| [lesson.name, lesson.about])].concat();
    if options.json {
        let entries = entries.iter().map(|[name, about]| json!({"name": name, "about": about}));
        return Ok(print::line(json!({"demos": entries.collect::<Vec<_>>()}))?);
    }
    Ok(print::table(entries)?)
}

pub fn run(options: &Options, name: Option<&str>) -> Result {
    if let Some(lesson) = LESSONS.iter().find(|lesson| Some(lesson.name) == name) {
        return lesson.run(options);
    }
    match options.dtype {
        Some(Dtype::F32) => run_in::<f32>(options, name),
        _ => run_in::<f64>(options, name),
    }
}

fn run_in<T: Real>(options: &Options, name: Option<&str>) -> Result {
    let mut chosen = Vec::from(demos::<T>());
    if let Some(name) = name {
        chosen.retain(|demo| demo.name == name);
        if chosen.is_empty() {
            let advice = "`ferrowarp demo --list` names them";
            return Err(Failure::usage(format!("there is no demo {name:?}: {advice}")));
        }
    }
    let (device, dtype) = (device::open(options)?, type_name::<T>());
    let mut rows =
        vec![["demo", "size", "type", "time", "speed", "error", "check"].map(String::from)];
    let mut objects = Vec::new();
    for Demo { name, sizes, run, .. } in chosen {
        let size = sizes[usize::from(!device.is_simulator())];
        let Measured { shape, seconds, work: (work, unit), error, tolerance } =
            progress::show(name, None, |_| run(&device, size))?;
        if error > tolerance || error.is_nan() {
            let bound = format!("{error:.1e}, above {tolerance:.1e}");
            return Err(Failure::wrong(format!("the demo {name} has an error of {bound}")));
        }
        let speed = work / seconds / 1e9;
        objects.push(json!({
            "name": name, "shape": shape, "seconds": seconds, "speed": speed, "unit": unit,
            "error": error, "tolerance": tolerance,
        }));
        rows.push([
            name.into(),
            print::shape(&shape),
            dtype.into(),
            print::duration(seconds),
            format!("{} {unit}", print::three_digits(speed)),
            format!("{error:.1e}"),
            "ok".into(),
        ]);
    }
    Ok(match options.json {
        true => print::line(
            json!({"device": device::summary(&device), "dtype": dtype, "demos": objects}),
        ),
        false => print::table(rows),
    }?)
}

fn add<T: Real>(device: &Device, n: usize) -> Result<Measured> {
    let (a, b) = (random::<T, _>(n, 1), random::<T, _>(n, 2));
    let operands = (device.upload(&a)?, device.upload(&b)?);
    let (sum, seconds) = time(device, || device.add(&operands.0, &operands.1))?;
    let error = difference(&sum.download()?, &Zip::from(&a).and(&b).map_collect(|&a, &b| a + b));
    let work = ((3 * n * size_of::<T>()) as f64, "GB/s");
    Ok(Measured { shape: vec![n], seconds, work, error, tolerance: 0.0 })
}

/// Checked through a random vector: (A B) v = A (B v).
fn matmul<T: Real>(device: &Device, n: usize) -> Result<Measured> {
    let (a, b) = (random::<T, _>((n, n), 1), random::<T, _>((n, n), 2));
    let operands = (device.upload(&a)?, device.upload(&b)?);
    let (product, seconds) = time(device, || device.matmul(&operands.0, &operands.1))?;
    let v = random::<f64, _>(n, 3);
    let expected = apply(&a, &apply(&b, &v));
    let error = largest(&(apply(&product.download()?, &v) - &expected)) / largest(&expected);
    let work = (2.0 * (n as f64).powi(3), "GFLOP/s");
    Ok(Measured { shape: vec![n, n], seconds, work, error, tolerance: tolerance::<T>(n) })
}

/// The error is the backward error, |b - A x| / (|A| |x| + |b|) in the infinity norm.
fn solve<T: Real>(device: &Device, n: usize) -> Result<Measured> {
    let (a, b) = (random::<T, _>((n, n), 1), random::<T, _>(n, 2));
    let operands = (device.upload(&a)?, device.upload(&b)?);
    let (x, seconds) = time(device, || device.lu(&operands.0)?.solve(&operands.1))?;
    let (x, b) = (x.download()?.mapv(T::to_f64), b.mapv(T::to_f64));
    let row_sums = a.rows().into_iter().map(|row| row.fold(0.0, |sum, a| sum + a.to_f64().abs()));
    let scale = row_sums.fold(0.0, larger) * largest(&x) + largest(&b);
    let error = largest(&(apply(&a, &x) - b)) / scale;
    let work = (2.0 / 3.0 * (n as f64).powi(3), "GFLOP/s");
    Ok(Measured { shape: vec![n, n], seconds, work, error, tolerance: tolerance::<T>(n) })
}

/// The result and the best time. A GPU runs `work` several times, since the first loads kernels.
fn time<R>(device: &Device, work: impl Fn() -> ferrowarp::Result<R>) -> Result<(R, f64)> {
    let once = || -> Result<_> {
        device.synchronize()?;
        let start = Instant::now();
        let result = work()?;
        device.synchronize()?;
        Ok((result, start.elapsed().as_secs_f64()))
    };
    let (result, mut best) = once()?;
    for _ in 0..if device.is_simulator() { 0 } else { 4 } {
        best = best.min(once()?.1);
    }
    Ok((result, best))
}

pub fn tolerance<T: Real>(n: usize) -> f64 {
    n as f64 * T::EPSILON.to_f64()
}

pub fn random<T: Real, S: ShapeBuilder>(shape: S, seed: u64) -> Array<T, S::Dim> {
    let mut random = fastrand::Rng::with_seed(seed);
    Array::from_shape_simple_fn(shape, || T::from_f64(random.f64() - 0.5))
}

pub fn apply<T: Real>(matrix: &ArrayRef2<T>, vector: &ArrayRef1<f64>) -> Array1<f64> {
    matrix.rows().into_iter().map(|row| row.mapv(T::to_f64).dot(vector)).collect()
}

pub fn largest(vector: &ArrayRef1<f64>) -> f64 {
    vector.iter().copied().fold(0.0, larger)
}

/// The largest difference between two elements at the same place.
pub fn difference<T: Real, D: Dimension>(a: &ArrayRef<T, D>, b: &ArrayRef<T, D>) -> f64 {
    Zip::from(a).and(b).fold(0.0, |error, &a, &b| larger(error, (a - b).to_f64()))
}

/// The larger magnitude. Unlike `max` it keeps a NaN.
fn larger(a: f64, b: f64) -> f64 {
    std::cmp::max_by(a.abs(), b.abs(), f64::total_cmp)
}
