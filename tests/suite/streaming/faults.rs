//! What a failed allocation, a refused launch and a broken kernel leave behind.

use super::{cramped, through_the_host};
use crate::{
    data::uniform,
    harness::{Outcome, Test, private},
    oracle::{product_residual, solve_residual},
};
use ferrowarp::{
    Device, Error, Result,
    host::{self, Failure},
};
use ndarray::{Array2, array};

pub fn tests() -> Vec<Test> {
    tests! {
        everywhere: [stays_usable_after_running_out_of_memory],
        once: [
            survives_a_failed_allocation_anywhere,
            survives_a_refused_launch_anywhere,
            reports_a_fault_anywhere,
            says_what_to_do_in_every_call_after_a_fault,
        ],
    }
}

const N: usize = 40;

fn stays_usable_after_running_out_of_memory(gpu: &Device) -> Outcome {
    let (gpu, memory) = (private(gpu)?, gpu.properties().memory);
    let kept = gpu.upload(&array![1.0, 2.0])?;
    let error = gpu.zeros::<u8, _>(memory).unwrap_err();
    assert_eq!(error, Error::Device(host::Error::OutOfMemory { bytes: memory }));
    assert_eq!(gpu.solve(&(Array2::eye(2) * 2.0), &kept)?.download()?, array![0.5, 1.0]);
    Ok(())
}

/// A solve and a product, both checked.
fn work(gpu: &Device) -> Result<()> {
    let (a, b) = (uniform::<f64, _>((N, N), 1), uniform::<f64, _>((N, 1), 2));
    assert!(solve_residual(&a, &gpu.solve(&a, &b)?, &b) < 4.0);
    assert!(product_residual(&a, &b, &gpu.matmul(&a, &b)?) < 8.0);
    Ok(())
}

/// Lets `failure` strike ever later in [`work`], on a whole matrix, a streamed one and the second
/// of two devices. `judge` gets the devices and the error. No memory may stay held.
fn strike(failure: Failure, judge: impl Fn(&Device, host::Error) -> Outcome) -> Outcome {
    let two = || Device::simulator().with_peer(Device::simulator());
    let arrangements: [&dyn Fn() -> Device; 4] =
        [&Device::simulator, &|| cramped::<f64>(&Device::simulator(), 3 * N / 2), &two, &|| {
            through_the_host(two())
        }];
    let mut errors = 0;
    for open in arrangements {
        for after in [0, 1, 2, 3, 4, 6, 9, 14, 22, 35, 57, 92] {
            let gpu = open();
            let victim = gpu.members().last().unwrap().context();
            let free = victim.free_memory()?;
            victim.inject_failure(failure, after);
            match work(&gpu) {
                Ok(()) => {}
                Err(Error::Device(error)) => {
                    errors += 1;
                    judge(&gpu, error)?;
                }
                Err(error) => return Err(format!("after {after} calls: {error}").into()),
            }
            assert!(failure == Failure::Fault || victim.free_memory()? == free, "after {after}");
        }
    }
    assert!(errors > 10, "only {errors} calls failed");
    Ok(())
}

fn survives_a_failed_allocation_anywhere() -> Outcome {
    strike(Failure::Allocation, |gpu, error| {
        assert!(error.is_lack_of_memory(), "{error}");
        Ok(work(gpu)?)
    })
}

fn survives_a_refused_launch_anywhere() -> Outcome {
    strike(Failure::Launch, |gpu, error| {
        assert!(matches!(error, host::Error::Launch { .. }), "{error}");
        Ok(work(gpu)?)
    })
}

fn reports_a_fault_anywhere() -> Outcome {
    strike(Failure::Fault, |gpu, error| {
        assert!(matches!(error, host::Error::Fault(_)), "{error}");
        assert_eq!(work(gpu), Err(error.into()));
        Ok(())
    })
}

fn says_what_to_do_in_every_call_after_a_fault() -> Outcome {
    let (gpu, host) = (Device::simulator(), Array2::<f64>::eye(3));
    let (a, lu) = (gpu.upload(&host)?, gpu.lu(&host)?);
    let pinned = gpu.context().stream().pinned::<u8>(1)?;
    gpu.context().inject_failure(Failure::Fault, 0);
    let errors = [
        gpu.add(&host, &host).err(),
        gpu.synchronize().err(),
        gpu.upload(&host).err(),
        a.download().err(),
        gpu.matmul(&a, &a).err(),
        gpu.lu(&a).err(),
        gpu.solve(&a, &host).err(),
        lu.det().err(),
        lu.download_l().err(),
        pinned.read().err().map(Error::from),
    ];
    for (call, error) in errors.into_iter().enumerate() {
        let message = error.ok_or(format!("call {call} succeeded"))?.to_string();
        assert!(message.contains("add") && message.contains("program restarts"), "{message}");
    }
    Ok(())
}
