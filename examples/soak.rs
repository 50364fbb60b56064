//! Runs mixed operations of random sizes from several threads, and checks every answer.
//!
//! `cargo run --release --example soak -- --seconds 180`
//!
//! It fails on a wrong answer, an error, a call that does not return, and memory that grows.

use clap::Parser;
use fastrand::Rng;
use ferrowarp::{
    Device, Real,
    ndarray::{Array1, Array2, Array3, ArrayRef2, Axis, ShapeBuilder, s},
};
use std::{
    error::Error,
    process,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;
type Operation = fn(&Device, usize, &mut Rng) -> Outcome;

/// Memory is measured after each round. The first half warms the pools and loads the kernels.
const ROUNDS: u32 = 6;
/// A round that overruns by this much has hung.
const PATIENCE: Duration = Duration::from_secs(90);
/// What the host's allocator may keep beyond its level at half time.
const SLACK_BYTES: u64 = 128 << 20;

#[derive(Parser)]
#[command(about = "Runs mixed operations from several threads, and checks every answer")]
struct Options {
    /// How long to run
    #[arg(long, default_value_t = 10)]
    seconds: u64,
    /// The threads that share the device
    #[arg(long, default_value_t = 8)]
    threads: u64,
    /// The largest order of a matrix [default: 1500, on the simulator 60]
    #[arg(long)]
    largest: Option<usize>,
    /// Decides the operations and their data
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

fn main() {
    if let Err(error) = soak(&Options::parse()) {
        eprintln!("soak failed: {error}");
        process::exit(1);
    }
}

fn soak(options: &Options) -> Outcome {
    let devices = [Device::auto()?, Device::auto()?];
    println!("{} threads on {}", options.threads, devices[0].properties().name);
    let mut random = Rng::with_seed(options.seed);
    let mut at_half_time = 0;
    for round in 1..=ROUNDS {
        let checked = run_round(&devices, options, &mut random)?;
        let (held, resident) = (held_bytes(&devices[0])? + held_bytes(&devices[1])?, resident()?);
        println!(
            "round {round}: {checked} right answers, {held} bytes held on the device, {} MB on the host",
            resident >> 20
        );
        if round <= ROUNDS / 2 {
            at_half_time = resident.max(at_half_time);
        }
        if held > 0 || resident > at_half_time + SLACK_BYTES {
            return Err("memory has grown".into());
        }
    }
    println!("no wrong answer, no hang, no growth in memory");
    Ok(())
}

/// The number of answers that all threads checked.
fn run_round(devices: &[Device; 2], options: &Options, random: &mut Rng) -> Outcome<u64> {
    let largest = options.largest.unwrap_or(if devices[0].is_simulator() { 60 } else { 1500 });
    let end = Instant::now() + Duration::from_secs(options.seconds) / ROUNDS;
    let (sender, results) = mpsc::channel();
    for _ in 0..options.threads {
        let (devices, sender, mut random) = (devices.clone(), sender.clone(), random.fork());
        thread::spawn(move || {
            let more = |count: &u64| *count == 0 || Instant::now() < end;
            let outcomes = (0..).take_while(more).map(|_| run_one(&devices, largest, &mut random));
            sender.send(outcomes.map(|outcome| outcome.map(|()| 1)).sum::<Outcome<u64>>())
        });
    }
    drop(sender);
    let next = |_| match results.recv_timeout((end + PATIENCE).duration_since(Instant::now())) {
        Ok(result) => result,
        Err(RecvTimeoutError::Timeout) => Err("a call has not returned".into()),
        Err(RecvTimeoutError::Disconnected) => Err("a thread has panicked".into()),
    };
    (0..options.threads).map(next).sum()
}

/// One operation, of a size that is even on a logarithmic scale, whole, streamed or spread.
fn run_one([first, second]: &[Device; 2], largest: usize, random: &mut Rng) -> Outcome {
    fn operations<T: Real>() -> [(&'static str, Operation); 6] {
        [
            ("copy", copy::<T>),
            ("matmul", matmul::<T>),
            ("lu", lu::<T>),
            ("solve", solve::<T>),
            ("inv", inv::<T>),
            ("batch", batch::<T>),
        ]
    }
    let n = (largest as f64).powf(random.f64()).ceil() as usize;
    let (element, bytes, operations) = match random.bool() {
        true => ("f32", 4, operations::<f32>()),
        false => ("f64", 8, operations::<f64>()),
    };
    let (name, operation) = operations[random.usize(..operations.len())];
    let (way, device) = match random.u8(..6) {
        0 if name != "copy" => {
            ("streamed", first.clone().with_memory_limit(bytes * n * (n / 2 + 64)))
        }
        1 => ("spread", first.clone().with_peer(second.clone())),
        2 => ("on the second handle", second.clone()),
        _ => ("whole", first.clone()),
    };
    let failed = |error| format!("{name} of order {n} in {element}, {way}: {error}").into();
    operation(&device, n, random).map_err(failed)
}

fn copy<T: Real>(gpu: &Device, n: usize, random: &mut Rng) -> Outcome {
    let a = uniform::<T>(n, random.usize(1..=n), random);
    let a = a.slice(s![..;-1, ..]);
    let cramped = gpu.clone().with_memory_limit(a.len());
    let on_device = gpu.upload(&a)?;
    require(cramped.upload(&a).is_err() && gpu.add(&on_device, &a)? == &a + &a)
}

fn matmul<T: Real>(gpu: &Device, n: usize, random: &mut Rng) -> Outcome {
    let [m, k] = [(); 2].map(|()| random.usize(1..=n));
    let (a, b) = (uniform::<T>(m, k, random), uniform::<T>(k, n, random));
    require_product(&a, &b, &gpu.matmul(&a, &b)?, random)
}

fn lu<T: Real>(gpu: &Device, n: usize, random: &mut Rng) -> Outcome {
    let a = uniform::<T>(n, random.usize(1..=n), random);
    let lu = gpu.lu(&a)?;
    let permuted = a.select(Axis(0), &lu.permutation()?);
    require_product(&lu.download_l()?, &lu.download_u()?, &permuted, random)
}

fn solve<T: Real>(gpu: &Device, n: usize, random: &mut Rng) -> Outcome {
    let (a, b) = (regular::<T>(n, random), uniform::<T>(n, random.usize(1..24), random));
    require_product(&a, &gpu.solve(&a, &b)?, &b, random)
}

fn inv<T: Real>(gpu: &Device, n: usize, random: &mut Rng) -> Outcome {
    let a = regular::<T>(n.div_ceil(4), random);
    let identity = Array2::from_diag_elem(a.nrows(), 1.0).mapv(T::from_f64);
    require_product(&a, &gpu.inv(&a)?, &identity, random)
}

fn batch<T: Real>(gpu: &Device, size: usize, random: &mut Rng) -> Outcome {
    let (n, count) = (random.usize(1..=size.isqrt()), random.usize(1..=size));
    let (mut a, b) =
        (Array3::zeros((count, n, n)).mapv(T::from_f64), uniform::<T>(count, n, random));
    a.outer_iter_mut().for_each(|mut member| member.assign(&regular(n, random)));
    let (x, b) = (gpu.solve_batch(&a, &b)?.all()?.insert_axis(Axis(2)), b.insert_axis(Axis(2)));
    (0..count).try_for_each(|k| {
        let [a, x, b] = [&a, &x, &b].map(|all| all.index_axis(Axis(0), k));
        require_product(&a, &x, &b, random)
    })
}

/// Uniform in -1..1, by rows or by columns.
fn uniform<T: Real>(rows: usize, columns: usize, random: &mut Rng) -> Array2<T> {
    let shape = (rows, columns).set_f(random.bool());
    Array2::from_shape_simple_fn(shape, || T::from_f64(2.0 * random.f64() - 1.0))
}

/// A well-conditioned matrix that needs pivoting.
fn regular<T: Real>(n: usize, random: &mut Rng) -> Array2<T> {
    let (mut a, shift) = (uniform(n, n, random), random.usize(..n));
    (0..n).for_each(|i| a[[i, (i + shift) % n]] = T::from_f64(4.0 * (n as f64).sqrt()));
    a
}

/// Checks `a b = c` along a random vector, which one wrong element is enough to spoil.
fn require_product<T: Real>(
    a: &ArrayRef2<T>,
    b: &ArrayRef2<T>,
    c: &ArrayRef2<T>,
    random: &mut Rng,
) -> Outcome {
    let x = Array1::from_shape_simple_fn(b.ncols(), || {
        (1.0 + random.f64()).copysign(random.f64() - 0.5)
    });
    let [a, b, c] = [a, b, c].map(|matrix| matrix.mapv(T::to_f64));
    let errors = a.dot(&b.dot(&x)) - c.dot(&x);
    // Rounding errors are independent, so they add up as squares do.
    let squares = a.pow2().dot(&b.pow2().dot(&x.pow2()));
    let size = squares.fold(0.0, |most, &square| square.max(most)).sqrt();
    let limit = (32.0 + 8.0 * (a.ncols() as f64).sqrt()) * T::EPSILON.to_f64() * size;
    require(errors.iter().all(|error| error.abs() <= limit))
}

fn require(right: bool) -> Outcome {
    right.then_some(()).ok_or_else(|| "the answer is wrong".into())
}

/// The bytes in the device's buffers now: the peak of a time in which nothing is allocated.
fn held_bytes(device: &Device) -> Outcome<usize> {
    device.context().release_memory()?;
    device.context().take_peak_memory()?;
    let probe = device.zeros::<u8, _>(1)?;
    Ok(device.context().take_peak_memory()?.saturating_sub(probe.shape()[0]))
}

/// The host memory of this process, in bytes.
fn resident() -> Outcome<u64> {
    let (mut system, own) = (sysinfo::System::new()?, sysinfo::get_current_pid()?);
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[own]), false);
    Ok(system.process(own).ok_or("the system does not list this process")?.memory())
}
