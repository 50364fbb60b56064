//! Copies between host and device, pinned buffers and the memory limit.

use crate::{
    data::uniform,
    harness::{Outcome, Test, private},
};
use ferrowarp::{
    Device, Error, PROGRAM,
    host::{self, Grid, PIECE_BYTES, Priority},
    kernels::vector,
};
use ndarray::{Array1, ArrayD, Axis, Slice, arr0, s};
use std::thread;

pub fn tests() -> Vec<Test> {
    tests! {
        everywhere: [
            keeps_every_byte_around_the_pieces,
            takes_random_layouts,
            takes_large_layouts,
            lets_the_source_change_at_once,
            serves_several_threads,
            runs_a_kernel_on_pinned_buffers,
            orders_pinned_copies_among_streams,
            copies_from_a_peer,
            refuses_a_copy_that_does_not_fit,
            holds_a_memory_limit,
        ],
    }
}

fn counting(len: usize) -> Vec<u32> {
    (0..len as u32).collect()
}

fn keeps_every_byte_around_the_pieces(gpu: &Device) -> Outcome {
    let stream = gpu.context().stream();
    let mut bytes = vec![0; 5 * PIECE_BYTES + 5];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    for len in [0, 1, PIECE_BYTES - 1, PIECE_BYTES, PIECE_BYTES + 1, bytes.len()] {
        assert!(stream.download(&stream.upload(&bytes[..len])?)? == bytes[..len], "{len} bytes");
    }
    // A piece ends in the middle of one of these elements.
    let triples: &[[u8; 3]] = bytes.as_chunks().0;
    assert!(stream.download(&stream.upload(triples)?)? == triples);
    Ok(())
}

fn takes_random_layouts(gpu: &Device) -> Outcome {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..200 {
        let shape: Vec<_> = (0..random.usize(1..5)).map(|_| random.usize(..7)).collect();
        let whole = ArrayD::from_shape_vec(&shape[..], counting(shape.iter().product()))?;
        let mut axes: Vec<_> = (0..shape.len()).collect();
        random.shuffle(&mut axes);
        let step = |_| Slice::new(0, None, [1, 1, 2, -1, -3][random.usize(..5)]);
        let view = whole.slice_each_axis(step).permuted_axes(axes);
        assert_eq!(gpu.upload(&view)?.download()?, view, "strides {:?}", view.strides());
    }
    assert_eq!(gpu.upload(&arr0(7))?.download()?, arr0(7));
    Ok(())
}

fn takes_large_layouts(gpu: &Device) -> Outcome {
    let flat = Array1::from(counting(1500 * 1200));
    let square = flat.view().into_shape_with_order((1500, 1200))?;
    let long_rows = flat.view().into_shape_with_order((3, 600_000))?;
    let broadcast = square.row(1).insert_axis(Axis(0));
    for view in [
        square.slice(s![1.., 3..]),
        square.slice(s![..;-1, 5..]).reversed_axes(),
        square.slice(s![.., ..;3]),
        long_rows.slice(s![..;-1, 1..]),
        broadcast.broadcast((700, 1200)).unwrap(),
    ] {
        assert!(gpu.upload(&view)?.download()? == view, "strides {:?}", view.strides());
    }
    Ok(())
}

fn lets_the_source_change_at_once(gpu: &Device) -> Outcome {
    let (stream, mut source) = (gpu.context().stream(), vec![0u8; 3 * PIECE_BYTES]);
    let mut buffers = Vec::new();
    for round in 0..5 {
        source.fill(round);
        buffers.push((round, stream.upload(&source)?));
    }
    for (round, buffer) in &buffers {
        assert!(stream.download(buffer)? == vec![*round; source.len()]);
    }
    Ok(())
}

fn serves_several_threads(gpu: &Device) -> Outcome {
    let round_trip = |byte: u8| {
        let (stream, source) = (gpu.context().stream(), vec![byte; 2 * PIECE_BYTES]);
        (0..3).all(|_| stream.download(&stream.upload(&source).unwrap()).unwrap() == source)
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..6).map(|byte| scope.spawn(move || round_trip(byte))).collect();
        assert!(threads.into_iter().all(|thread| thread.join().unwrap()));
    });
    Ok(())
}

fn runs_a_kernel_on_pinned_buffers(gpu: &Device) -> Outcome {
    let (stream, len) = (gpu.context().stream(), 5000);
    let [a, b]: [Array1<f32>; 2] = [1, 2].map(|seed| uniform(len, seed));
    let (mut pinned, mut sum) = (stream.pinned::<f32>(len)?, stream.pinned::<f32>(len)?);
    assert!(sum.read()?.iter().all(|&x| x == 0.0));
    pinned.write()?.copy_from_slice(a.as_slice().unwrap());
    let on_device = gpu.upload(&b)?;
    let arguments = (pinned.as_slice(), on_device.buffer().as_slice(), &mut sum);
    // SAFETY: the buffers are equally long and aligned, and the grid covers their chunks.
    unsafe {
        stream.launch_unchecked(&PROGRAM, vector::add::<f32>(), Grid::cover(len), arguments)
    }?;
    // Neither of these may overtake the kernel.
    pinned.write()?.fill(f32::NAN);
    drop(pinned);
    assert_eq!(sum.read()?, (a + b).as_slice().unwrap());
    Ok(())
}

fn orders_pinned_copies_among_streams(gpu: &Device) -> Outcome {
    let (there, back) = (gpu.context().stream(), gpu.context().new_stream(Priority::Low)?);
    let (mut source, mut target) = (there.pinned(100)?, there.pinned(100)?);
    let mut on_device = there.allocate(100)?;
    source.write()?.copy_from_slice(&counting(100));
    there.copy(&source, &mut on_device, 0)?;
    back.copy(on_device.slice(50..100), &mut target, 0)?;
    back.copy(on_device.slice(0..50), &mut target, 50)?;
    there.fill_bytes(&mut on_device, 0)?;
    assert_eq!(target.read()?, (50..100).chain(0..50).collect::<Vec<_>>());
    Ok(())
}

fn copies_from_a_peer(gpu: &Device) -> Outcome {
    let peer = private(gpu)?;
    assert!(gpu.context().reaches(peer.context())?);
    let (here, there) = (gpu.context().stream(), peer.context().stream());
    let (mut source, mut target) = (there.upload(&counting(1000))?, here.allocate(1000)?);
    here.copy_from_peer(there, &source, &mut target)?;
    there.fill_bytes(&mut source, 0)?;
    assert_eq!(here.download(&target)?, counting(1000));
    assert_eq!(here.copy(&source, &mut target, 0), Err(host::Error::WrongDevice));
    Ok(())
}

fn refuses_a_copy_that_does_not_fit(gpu: &Device) -> Outcome {
    let stream = gpu.context().stream();
    let mut buffer = stream.zeros::<u32>(4)?;
    let too_long = Err(host::Error::Length { host: 3, device: 2 });
    assert_eq!(stream.upload_into(&[1, 2, 3], &mut buffer, 2), too_long);
    assert!(stream.upload_into(&[1], &mut buffer, usize::MAX).is_err());
    assert_eq!(stream.download(&buffer)?, [0; 4]);
    Ok(())
}

fn holds_a_memory_limit(gpu: &Device) -> Outcome {
    let limited = gpu.clone().with_memory_limit(1000);
    let first = limited.zeros::<u8, _>(600)?;
    assert_eq!(limited.context().free_memory()?, 400);
    let over = host::Error::OverLimit { bytes: 401, limit: 1000 };
    assert_eq!(limited.clone().zeros::<u8, _>(401).unwrap_err(), Error::Device(over.clone()));
    let stream = limited.context().new_stream(Priority::Low)?;
    assert_eq!(stream.allocate::<u8>(401).err(), Some(over));
    // The handle without the limit has none.
    gpu.zeros::<u8, _>(5000)?;
    drop(first);
    assert_eq!(limited.zeros::<u8, _>(1000)?.download()?.len(), 1000);
    Ok(())
}
