//! The lesson on two devices at work together.

use super::{Part, ladder::Ladder, size};
use crate::cli::{
    Result,
    demo::{difference, random},
};
use ferrowarp::{
    Device, Lu, PROGRAM, Tuning,
    host::{Buffer, Grid, Stream},
    kernels::lessons::add::add_safely,
    ndarray::{Array2, ArrayRef2, Axis, aview1},
};

pub fn two_devices(device: &Device) -> Result<Vec<Part>> {
    let (first, opened_twice) = (device.alone(), device.members().count() == 1);
    let second = match (device.members().nth(1), device.properties().ordinal) {
        (Some(peer), _) => peer.clone(),
        (None, Some(ordinal)) => Device::gpu(ordinal)?.with_tier(device.tier()),
        (None, None) => Device::simulator().with_tier(device.tier()),
    };
    let mut text =
        "A launch does not wait, so one thread keeps two devices busy. Each has memory of\n\
        its own, and what one needs of the other's must be copied."
            .to_owned();
    if opened_twice {
        text += "\nHere one device is opened twice, which can gain no speed. With two GPUs, add\n\
            `--device gpu:0,gpu:1`.";
    }
    let mut parts = vec![Part::Text(text), halves(&first, &second)?];
    parts.extend(factor(&first, &second)?);
    Ok(parts)
}

fn doubled(on: &Stream, x: &[f32]) -> Result<Buffer<f32>> {
    let (x, mut y) = (on.upload(x)?, on.allocate(x.len())?);
    on.launch(&PROGRAM, add_safely(), Grid::auto(), (&x, &x, &mut y))?;
    Ok(y)
}

/// Doubles a vector, whose halves both end on the first device.
fn halves(first: &Device, second: &Device) -> Result<Part> {
    let (here, there) = (first.context().stream(), second.context().stream());
    let input = random::<f32, _>(size(first, 1 << 12, 1 << 24), 1);
    let (front, back) = input.as_slice().expect("it is new").split_at(input.len() / 2);
    let error = |[front, back]: [Buffer<f32>; 2]| {
        let whole = [here.download(&front)?, here.download(&back)?].concat();
        Ok(difference(&aview1(&whole), &(&input * 2.0)))
    };
    let mut ladder = Ladder::new(first, format!("{} elements", input.len()), 0.0, &[]);
    let alone = |()| Ok([doubled(here, front)?, doubled(here, back)?]);
    ladder.step("one device", || Ok(()), alone, error)?;
    let by_the_host = |()| {
        let (far, near) = (doubled(there, back)?, doubled(here, front)?);
        Ok([near, here.upload(&there.download(&far)?)?])
    };
    ladder.step("two, through the host", || Ok(()), by_the_host, error)?;
    if first.context().reaches(second.context())? {
        let by_a_peer_copy = |()| {
            let (far, near) = (doubled(there, back)?, doubled(here, front)?);
            let mut fetched = here.allocate(far.len())?;
            here.copy_from_peer(there, &far, &mut fetched)?;
            Ok([near, fetched])
        };
        ladder.step("two, with a peer copy", || Ok(()), by_a_peer_copy, error)?;
    }
    Ok(Part::Ladder(ladder.into()))
}

fn factor(first: &Device, second: &Device) -> Result<[Part; 2]> {
    let n = size(first, 64, 4096);
    let (a, both) = (random::<f32, _>((n, n), 2), first.clone().with_peer(second.clone()));
    let (timed, near) = first.context().timeline(|| second.context().timeline(|| both.lu(&a)))?;
    let (lu, far) = timed?;
    lu?;
    let text = format!(
        "LU deals slabs of columns to the devices in turn, so that both keep some work as the\n\
         matrix shrinks. A slab's owner factors it and sends the panel to the other. Both update\n\
         their slabs, and the next owner starts with the one that it must factor.\n\
         Here the first device launched {} kernels, and the second {}.",
        near.len(),
        far.len()
    );

    let by_the_host = Tuning { peer_copies: false, ..first.tuning().clone() };
    let mut ladder = Ladder::new(first, format!("LU of {n} x {n}"), 1e-5 * n as f64, &[]);
    for (name, device) in [
        ("one device", first.clone()),
        ("two, through the host", both.clone().with_tuning(by_the_host)),
        ("two, with peer copies if any", both),
    ] {
        ladder.step(name, || Ok(()), |()| Ok(device.lu(&a)?), |lu| residual(first, &a, &lu))?;
    }
    Ok([Part::Text(text), Part::Ladder(ladder.into())])
}

fn residual(device: &Device, a: &ArrayRef2<f32>, lu: &Lu<f32>) -> Result<f64> {
    let product: Array2<f32> = device.matmul(&lu.download_l()?, &lu.download_u()?)?;
    Ok(difference(&product, &a.select(Axis(0), &lu.permutation()?)))
}
