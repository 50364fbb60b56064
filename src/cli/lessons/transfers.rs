//! The lesson on moving data between the host and a device.

use super::{Part, ladder::Ladder, size};
use crate::cli::{
    Result,
    demo::{difference, random},
};
use ferrowarp::{
    Device, PROGRAM,
    host::{Buffer, Grid, PinnedBuffer, Priority, Stream},
    kernels::lessons::add::add_safely,
    ndarray::aview1,
};

/// The pieces of an overlapped transfer.
const PIECES: usize = 8;

pub fn transfers(device: &Device) -> Result<Vec<Part>> {
    let large = size(device, 1 << 12, 1 << 24);
    let text = |text: &str| Part::Text(text.into());
    Ok(vec![
        text(
            "Each step takes a vector from the host, doubles it, and brings it back. A device\n\
             reaches only pinned memory, so a pageable copy is really two, and the driver makes the\n\
             first with one thread. Data that is born pinned needs none, but pinning is slow.\n\
             The bus has a lane each way, which overlapped pieces and zero-copy both keep busy.",
        ),
        ladder(device, large, 1)?,
        text("A kernel on pinned memory crosses the bus at every pass. Copy what is used again."),
        ladder(device, large, 8)?,
        text("For a short vector only the number of steps counts, and zero-copy has one."),
        ladder(device, 256, 1)?,
    ])
}

/// `y = x + x`, computed `passes` times over. The kernel takes any kind of buffer.
fn double<M>(on: &Stream, passes: usize, x: &Buffer<f32, M>, y: &mut Buffer<f32, M>) -> Result {
    for _ in 0..passes {
        on.launch(&PROGRAM, add_safely(), Grid::auto(), (x, x, &mut *y))?;
    }
    Ok(())
}

fn ladder(device: &Device, n: usize, passes: usize) -> Result<Part> {
    let (context, stream) = (device.context(), device.context().stream());
    let input = random::<f32, _>(n, 1);
    let (x, expected) = (input.as_slice().expect("it is new"), &input * 2.0);
    let error = |y: &[f32]| Ok(difference(&aview1(y), &expected));
    let often = if passes == 1 { "once".into() } else { format!("{passes} times") };
    let mut ladder = Ladder::new(device, format!("{n} elements, used {often}"), 0.0, &[]);

    let pageable = || Ok(vec![f32::NAN; n]);
    let by_the_driver = |mut y: Vec<f32>| {
        let (mut given, mut doubled) = (stream.allocate(n)?, stream.allocate(n)?);
        stream.upload_pageable(x, &mut given)?;
        double(stream, passes, &given, &mut doubled)?;
        stream.download_pageable(&doubled, &mut y)?;
        Ok(y)
    };
    ladder.step("pageable, by the driver", pageable, by_the_driver, |y| error(&y))?;
    let staged = |mut y: Vec<f32>| {
        let mut doubled = stream.allocate(n)?;
        double(stream, passes, &stream.upload(x)?, &mut doubled)?;
        stream.download_into(&doubled, &mut y)?;
        Ok(y)
    };
    ladder.step("pageable, staged by threads", pageable, staged, |y| error(&y))?;

    let pin = || -> Result<[PinnedBuffer<f32>; 2]> {
        let mut pinned = stream.pinned(n)?;
        pinned.write()?.copy_from_slice(x);
        Ok([pinned, stream.pinned(n)?])
    };
    let pinned_error = |[_, y]: [PinnedBuffer<f32>; 2]| error(y.read()?);
    // Three streams, so that a piece is worked on while the next comes and the last goes.
    let (up, down) = (context.new_stream(Priority::High)?, context.new_stream(Priority::High)?);
    let in_pieces = |[x, mut y]: [PinnedBuffer<f32>; 2], len| {
        let room = |_| Ok((up.allocate(len)?, stream.allocate(len)?));
        let mut pieces = (0..n / len).map(room).collect::<Result<Vec<_>>>()?;
        up.claim(&x)?;
        down.claim(&y)?;
        for (i, (given, doubled)) in pieces.iter_mut().enumerate() {
            up.copy(x.slice(i * len..(i + 1) * len), given, 0)?;
            double(stream, passes, given, doubled)?;
            down.copy(&*doubled, &mut y, i * len)?;
        }
        stream.follow(&down)?;
        Ok([x, y])
    };
    ladder.step("pinned for this once", || Ok(()), |()| in_pieces(pin()?, n), pinned_error)?;
    ladder.step("pinned already", pin, |both| in_pieces(both, n), pinned_error)?;
    ladder.step("pinned, overlapped", pin, |both| in_pieces(both, n / PIECES), pinned_error)?;
    let zero_copy = |[x, mut y]: [PinnedBuffer<f32>; 2]| {
        double(stream, passes, &x, &mut y)?;
        Ok([x, y])
    };
    ladder.step("zero-copy", pin, zero_copy, pinned_error)?;
    Ok(Part::Ladder(ladder.into()))
}
