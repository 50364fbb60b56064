//! Kernels written for rust-cuda, launched by `cust` alone.

use crate::harness::{Outcome, Test};
use ferrowarp::{
    Device,
    host::cust::{self, launch, prelude::*},
};
use ferrowarp_fixtures::RUST_CUDA_PTX;
use std::ffi::CStr;

pub fn tests() -> Vec<Test> {
    tests! { on_gpu: [plain_cust_launches_the_ptx] }
}

fn plain_cust_launches_the_ptx(_: &Device) -> Outcome {
    let _context = cust::quick_init()?;
    let module = Module::from_ptx(RUST_CUDA_PTX, &[])?;
    let stream = Stream::new(StreamFlags::DEFAULT, None)?;

    let numbers: Vec<u32> = (0..128).collect();
    let (input, output) = (numbers.as_slice().as_dbuf()?, [0u32; 128].as_slice().as_dbuf()?);
    let reversed = numbers.iter().map(|i| i ^ 63).collect();
    let digits = numbers.iter().map(|i| i.pow(3).checked_ilog10().map_or(0, |n| n + 1)).collect();
    for (kernel, expected) in
        [("reverse", reversed), ("block_sums", vec![2016, 6112]), ("count_digits", digits)]
    {
        let (kernel, start) = (module.get_function(kernel)?, input.as_device_ptr());
        // SAFETY: the arguments are the kernel's, and there is a thread for each element.
        unsafe {
            launch!(kernel<<<2, 64, 0, stream>>>(start, input.len(), output.as_device_ptr()))?
        };
        stream.synchronize()?;
        assert_eq!(output.as_host_vec()?[..expected.len()], expected);
    }

    let (tallies, sum) = ([0, 0, 0, 0, 200u32].as_slice().as_dbuf()?, [0f32].as_slice().as_dbuf()?);
    let (start, outputs) = (input.as_device_ptr(), (tallies.as_device_ptr(), sum.as_device_ptr()));
    // SAFETY: as above.
    unsafe {
        launch!(module.tally<<<2, 64, 0, stream>>>(start, input.len(), outputs.0, outputs.1))?
    };
    stream.synchronize()?;
    assert_eq!(tallies.as_host_vec()?, [64, 1, 1, 127, 72]);
    assert_eq!(sum.as_host_vec()?, [8128.0]);

    let name: &CStr = c"FIXTURE_OFFSET";
    module.get_global::<f32>(name)?.copy_from(&100.0)?;
    let (x, scale) = ([4.0f32, 9.0].as_slice().as_dbuf()?, [10.0f32].as_slice().as_dbuf()?);
    let (out, line) = ([0.0f32; 2].as_slice().as_dbuf()?, [2.0f32, 1.0]);
    let [x_start, scale, out_start] = [&x, &scale, &out].map(|buffer| buffer.as_device_ptr());
    // SAFETY: the arguments are the kernel's; an array of two floats is its `Line`.
    unsafe {
        launch!(module.scaled_root<<<1, 32, 0, stream>>>(x_start, x.len(), line, scale, true, out_start))?;
    }
    stream.synchronize()?;
    assert_eq!(out.as_host_vec()?, [50.0, 30.0]);
    Ok(())
}
