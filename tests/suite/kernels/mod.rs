//! Kernels as users write them.

#[cfg(feature = "cuda")]
mod rust_cuda;

use crate::{
    data::uniform,
    harness::{Outcome, Test},
};
use ferrowarp::{
    Device, Real,
    host::{Grid, Program},
    ndarray::{Array1, Array2, s},
};
use ferrowarp_fixtures::{MODULES, features, pairs};
use std::{env, process::Command};

static PROGRAM: Program = Program::new(MODULES);

pub fn tests() -> Vec<Test> {
    #[allow(unused_mut, reason = "only a build for GPUs adds to it")]
    let mut all: Vec<_> = tests! {
        everywhere: [
            safe_kernels_run_on_device_arrays,
            float_functions_agree_with_the_host<f32, f64>,
            atomics_lose_no_update,
            shuffles_and_votes_keep_to_their_groups,
            a_panic_names_its_kernel_file_and_line,
            println_reaches_stdout,
        ],
    };
    #[cfg(feature = "cuda")]
    all.extend(rust_cuda::tests());
    all
}

/// Small whole numbers, whose sums and products are exact.
fn whole(rows: usize, columns: usize, seed: u64) -> Array2<f32> {
    uniform::<f32, _>((rows, columns), seed).mapv(|value| (8.0 * value).round())
}

fn safe_kernels_run_on_device_arrays(device: &Device) -> Outcome {
    let stream = device.context().stream();
    for (m, k, n) in [(0, 3, 2), (1, 1, 1), (15, 17, 16), (33, 0, 70), (50, 40, 67)] {
        let (a, b, u) = (whole(m, k, 1), whole(n, k, 2).reversed_axes(), whole(m + 2, n + 2, 3));
        let [x, y, z] = [device.upload(&a)?, device.upload(&b)?, device.upload(&u)?];
        let (mut c, mut d) = (device.zeros((m, n))?, device.zeros((m, n))?);

        let arguments = (x.matrix(), y.matrix(), c.buffer_mut().matrix_mut(m, n));
        stream.launch(&PROGRAM, pairs::product(), Grid::auto(), arguments)?;
        assert_eq!(c.download()?, a.dot(&b));

        let arguments = (z.matrix(), d.buffer_mut().matrix_mut(m, n));
        stream.launch(&PROGRAM, pairs::stencil(), Grid::auto(), arguments)?;
        let near = |i: usize, j: usize| u.slice(s![i..i + m, j..j + n]).to_owned();
        let laplacian = near(0, 1) + near(2, 1) + near(1, 0) + near(1, 2) - 4.0 * near(1, 1);
        assert_eq!(d.download()?, laplacian);

        let mut e = device.zeros((m, n))?;
        let arguments = (2.0, c.buffer(), d.buffer(), e.buffer_mut());
        stream.launch(&PROGRAM, pairs::axpy(), Grid::auto(), arguments)?;
        assert_eq!(device.add(&e, &d)?.download()?, 2.0 * (a.dot(&b) + laplacian));
    }
    Ok(())
}

fn float_functions_agree_with_the_host<T: Real>(device: &Device) -> Outcome {
    let stream = device.context().stream();
    let inputs = [0.001, 0.3, 0.5, 1.0, 2.5, 7.0, 40.0].map(T::from_f64);
    let (x, mut out) = (stream.upload(&inputs)?, stream.allocate(inputs.len())?);
    stream.launch(&PROGRAM, features::functions::<T>(), Grid::auto(), (&x, &mut out))?;
    for (x, results) in inputs.map(T::to_f64).into_iter().zip(stream.download(&out)?) {
        let expected = [
            x.sqrt(),
            x.exp(),
            x.ln(),
            x.sin(),
            x.cos(),
            x.tan(),
            x.atan2(1.5),
            x.tanh(),
            x.powf(1.5),
            x.powi(-3),
            x.floor(),
            x.ceil(),
            x.round(),
            x.cbrt(),
            x.hypot(1.5),
            x.max(1.5),
        ];
        for (index, (found, expected)) in results.into_iter().zip(expected).enumerate() {
            let bound = 4.0 * T::EPSILON.to_f64() * expected.abs();
            assert!((found.to_f64() - expected).abs() <= bound, "function {index} of {x}: {found}");
        }
    }
    Ok(())
}

fn atomics_lose_no_update(device: &Device) -> Outcome {
    let stream = device.context().stream();
    let values: Array1<i32> = uniform::<f32, _>(700, 1).mapv(|value| (20.0 * value) as i32);
    let (mut bins, mut signed, mut wide) = (stream.zeros(3)?, stream.zeros(3)?, stream.zeros(2)?);
    let (mut single, mut double, input) =
        (stream.zeros(1)?, stream.zeros(1)?, device.upload(&values)?);
    let arguments = (input.buffer(), &mut bins, &mut signed, &mut wide, &mut single, &mut double);
    stream.launch(&PROGRAM, features::statistics(), Grid::blocks(3).threads(40), arguments)?;

    let bin = |rest| values.iter().filter(|value| value.abs() % 3 == rest).count() as u32;
    assert_eq!(stream.download(&bins)?, [0, 1, 2].map(bin));
    let folds = [i32::min, i32::max, |a, b| a ^ b].map(|f| values.iter().copied().fold(0, f));
    assert_eq!(stream.download(&signed)?, folds);
    assert_eq!(stream.download(&wide)?, [values.fold(0, |bits, v| bits | 1 << (v & 63)), 7u64]);
    let sums: (Vec<f32>, Vec<f64>) = (stream.download(&single)?, stream.download(&double)?);
    assert_eq!(sums, (vec![values.sum() as f32], vec![values.sum().into()]));
    Ok(())
}

fn shuffles_and_votes_keep_to_their_groups(device: &Device) -> Outcome {
    let stream = device.context().stream();
    let mut out = stream.allocate::<[u32; 12]>(32)?;
    stream.launch(&PROGRAM, features::lanes(), Grid::auto(), (&mut out,))?;
    let lanes = stream.download(&out)?;
    assert_eq!(lanes[9], [9, 11, 11, 12, 0, 1, 1, 1, 0x9249, 0, 1, 496]);
    assert_eq!(lanes[22], [20, 22, 19, 19, 1, 0, 1, 1, 0x4924_0000, 1, 0, 496]);
    Ok(())
}

/// The output of `work`, in a process of its own that runs only the trial of `test` on `device`.
/// In that process it is `None`.
fn output_of(
    test: &str,
    device: &Device,
    work: impl FnOnce() -> Outcome,
) -> Outcome<Option<String>> {
    const CHILD: &str = "FERROWARP_SUITE_CHILD";
    if env::var_os(CHILD).is_some() {
        return work().map(|()| None);
    }
    let kind = if device.is_simulator() { "sim" } else { "gpu" };
    let trial = format!("kernels::{test}::{kind}_{:?}", device.tier()).to_lowercase();
    let output =
        Command::new(env::current_exe()?).args(["--exact", &trial]).env(CHILD, "").output()?;
    Ok(Some(String::from_utf8(output.stdout)?))
}

/// A panic costs a process its GPU.
fn a_panic_names_its_kernel_file_and_line(device: &Device) -> Outcome {
    let stream = device.context().stream();
    let output = output_of("a_panic_names_its_kernel_file_and_line", device, || {
        let (table, indices) = (stream.upload(&[1.0; 4])?, stream.upload(&[0, 3, 4, 1])?);
        let arguments = (&table, &indices, &mut stream.allocate(4)?);
        stream.launch(&PROGRAM, features::lookup(), Grid::auto(), arguments)?;
        Ok(stream.synchronize()?)
    })?;
    let place = format!("kernels/src/features.rs:{}:9", features::LOOKUP_LINE + 1);
    let named = |text: &String| text.contains("lookup: panic at ") && text.contains(&place);
    assert!(output.as_ref().is_some_and(named), "{output:?}");
    Ok(())
}

fn println_reaches_stdout(device: &Device) -> Outcome {
    let stream = device.context().stream();
    let output = output_of("println_reaches_stdout", device, || {
        stream.launch(&PROGRAM, features::greet(), Grid::blocks(2).threads(1), (2.345,))?;
        Ok(stream.synchronize()?)
    })?;
    for (output, thread) in output.iter().flat_map(|output| [(output, 0), (output, 1)]) {
        assert!(output.contains(&format!("thread {thread} says 2.35 and [1, 2]\n")), "{output}");
    }
    Ok(())
}
