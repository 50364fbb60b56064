//! The lessons on the device and on vectors.

use super::{
    Part,
    ladder::{ATOMICS, BARRIERS, Ladder, REQUESTS, SECTORS, SHARED, UNCOALESCED},
    show, size,
};
use crate::cli::{
    Result,
    demo::{difference, random},
};
use ferrowarp::{
    Device, DeviceArray, PROGRAM,
    host::{Buffer, Grid},
    kernels::lessons::{add, reduce},
    ndarray::{Array1, Axis, Ix1, stack},
};

type Vector = DeviceArray<f32, Ix1>;

pub fn device(device: &Device) -> Result<Vec<Part>> {
    let has = device.properties();
    let (major, minor) = has.capability;
    let gibibytes = |bytes| bytes as f64 / f64::from(1 << 30);
    let (memory, free) = (gibibytes(has.memory), gibibytes(device.context().free_memory()?));
    let lines = [
        format!(
            "{}, with compute capability {major}.{minor}: the version of its instructions.",
            has.name
        ),
        format!(
            "{} multiprocessors. Each runs whole blocks, of up to 1024 threads.",
            has.multiprocessors
        ),
        "A block's threads run in warps of 32, which make each step together.".into(),
        format!("{memory:.1} GiB of global memory, {free:.1} of them free. All threads see it."),
        format!(
            "Up to {} KiB of shared memory for a block: fast, and its own.",
            has.shared_memory >> 10
        ),
    ];
    Ok(vec![Part::Text(lines.join("\n"))])
}

pub fn threads(device: &Device) -> Result<Vec<Part>> {
    let (stream, grid) = (device.context().stream(), Grid::blocks(1).threads(16));
    let (a, b) = (Array1::range(0.0, 16.0, 1.0), Array1::range(100.0, 900.0, 50.0));
    let (on_device, expected) = ((device.upload(&a)?, device.upload(&b)?), &a + &b);
    let (x, y) = (on_device.0.buffer(), on_device.1.buffer());
    let mut ladder = Ladder::new(device, "16 elements".into(), 0.0, &[]);
    let (zeros, mut sum) = (|| Ok(device.zeros(16)?), Array1::zeros(16));

    let raw = |mut c: Vector| {
        let arguments = (x.as_slice(), y.as_slice(), c.buffer_mut());
        // SAFETY: one block has a thread for each element.
        unsafe { stream.launch_unchecked(&PROGRAM, add::add_one_each(), grid, arguments)? };
        Ok(c)
    };
    ladder.step("a thread an element", zeros, raw, |c| {
        sum = c.download()?;
        Ok(difference(&sum, &expected))
    })?;
    let safe = |mut c: Vector| {
        stream.launch(&PROGRAM, add::add_safely(), grid, (x, y, c.buffer_mut()))?;
        Ok(c)
    };
    ladder.step("with no unsafe", zeros, safe, |c| Ok(difference(&c.download()?, &expected)))?;

    let rows = stack![Axis(0), a, b, sum];
    let lines = ["a    ", "b    ", "a + b"].into_iter().zip(show(&rows, 4, 0));
    let lines: Vec<_> = lines.map(|(name, row)| name.to_owned() + &row).collect();
    let text = "One block of 16 threads. Thread i reads a[i] and b[i], and writes their sum.";
    Ok(vec![Part::Text(text.into()), Part::Text(lines.join("\n")), Part::Ladder(ladder.into())])
}

pub fn grid_stride(device: &Device) -> Result<Vec<Part>> {
    let (stream, n) = (device.context().stream(), size(device, 10_000, 10_000_000));
    let (a, b) = (random::<f32, _>(n, 1), random::<f32, _>(n, 2));
    let (x, y, expected) = (device.upload(&a)?, device.upload(&b)?, a + b);
    let error = |c: Vector| Ok(difference(&c.download()?, &expected));
    let columns = &[REQUESTS, SECTORS, UNCOALESCED];
    let mut ladder = Ladder::new(device, format!("{n} elements"), 0.0, columns);
    for (name, grid) in [
        ("one block", Grid::blocks(1)),
        ("a block a multiprocessor", Grid::blocks(device.properties().multiprocessors)),
        ("a thread an element", Grid::cover(n)),
    ] {
        let run = |mut c: Vector| {
            let arguments = (x.buffer().as_slice(), y.buffer().as_slice(), c.buffer_mut());
            // SAFETY: the three are equally long.
            unsafe { stream.launch_unchecked(&PROGRAM, add::add_grid_stride(), grid, arguments)? };
            Ok(c)
        };
        ladder.step(name, || Ok(device.zeros(n)?), run, error)?;
    }
    ladder.step("the library's", || Ok(()), |()| Ok(device.add(&x, &y)?), error)?;
    let text = "One kernel on three grids. All move the same bytes, but a GPU hides the wait for\n\
        memory only when it has many warps to switch among. The library's kernel moves 16 bytes\n\
        a thread, and so makes a quarter of the requests.";
    Ok(vec![Part::Text(text.into()), Part::Ladder(ladder.into())])
}

pub fn reduction(device: &Device) -> Result<Vec<Part>> {
    let (stream, n) = (device.context().stream(), size(device, 1 << 13, 1 << 20));
    // Sums of small whole numbers are exact, in whatever order the atomics come.
    let values = random::<f32, _>(n, 1).mapv(|value| (8.0 * value).round());
    let (on_device, expected) = (device.upload(&values)?, values.sum());
    let (values, grid) = (on_device.buffer(), Grid::cover(n / 4));
    let mut ladder =
        Ladder::new(device, format!("{n} elements"), 0.0, &[ATOMICS, BARRIERS, SHARED]);
    let mut step = |name, launch: &dyn Fn(&mut Buffer<f32>) -> ferrowarp::host::Result<()>| {
        let run = |mut total| Ok(launch(&mut total).map(|()| total)?);
        let error = |total| Ok(f64::from(stream.download(&total)?[0] - expected).abs());
        ladder.step(name, || Ok(stream.zeros(1)?), run, error)
    };
    step("an atomic an element", &|total| {
        stream.launch(&PROGRAM, reduce::sum_with_atomics(), grid, (values, total))
    })?;
    // SAFETY: the grid is one row, with the kernel's own shared memory.
    step("a tree in shared memory", &|total| unsafe {
        stream.launch_unchecked(&PROGRAM, reduce::sum_in_a_tree(), grid, (values, total))
    })?;
    step("warp shuffles", &|total| {
        stream.launch(&PROGRAM, reduce::sum_with_shuffles(), grid, (values, total))
    })?;
    let text = "Atomic updates of one address happen one after another. A block that first adds up\n\
        its own share makes only one. Shuffles do that with fewer barriers than a tree.";
    Ok(vec![Part::Text(text.into()), Part::Ladder(ladder.into())])
}
