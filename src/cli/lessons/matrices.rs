//! The lessons on transposing and multiplying matrices.

use super::{
    Part,
    ladder::{CONFLICTS, Ladder, SECTORS, SHARED, UNCOALESCED},
    size,
};
use crate::cli::{
    Result,
    demo::{apply, difference, largest, random, tolerance},
};
use ferrowarp::{
    Device, DeviceArray, PROGRAM,
    host::{self, Grid, MatrixViewMut},
    kernels::lessons::{matmul::*, transpose::*},
    ndarray::Ix2,
};

type Square = DeviceArray<f32, Ix2>;

/// Adds a step whose `launch` writes a matrix of order `n`.
fn step(
    (ladder, device, n): (&mut Ladder, &Device, usize),
    name: &'static str,
    launch: impl Fn(MatrixViewMut<f32>) -> host::Result<()>,
    error: impl FnOnce(Square) -> Result<f64>,
) -> Result {
    let run =
        |mut result: Square| Ok(launch(result.buffer_mut().matrix_mut(n, n)).map(|()| result)?);
    ladder.step(name, || Ok(device.zeros((n, n))?), run, error)
}

pub fn transpose(device: &Device) -> Result<Vec<Part>> {
    let (stream, n) = (device.context().stream(), size(device, 96, 4096));
    let on_host = random::<f32, _>((n, n), 1);
    let on_device = device.upload(&on_host)?;
    let (a, grid) = (on_device.matrix(), Grid::auto());
    let error = |b: Square| Ok(difference(&b.download()?, &on_host.t()));
    let columns = &[SECTORS, UNCOALESCED, SHARED, CONFLICTS];
    let mut ladder = Ladder::new(device, format!("{n} x {n}"), 0.0, columns);

    let direct = |b: MatrixViewMut<_>| stream.launch(&PROGRAM, transpose_directly(), grid, (a, b));
    step((&mut ladder, device, n), "global memory alone", direct, error)?;
    for (name, kernel) in [
        ("through a shared tile", transpose_in_tiles::<0>()),
        ("with padded rows", transpose_in_tiles::<1>()),
    ] {
        step(
            (&mut ladder, device, n),
            name,
            |b| stream.launch(&PROGRAM, kernel, grid, (a, b)),
            error,
        )?;
    }
    let text = "Global memory comes in sectors of 32 bytes. A warp that reads down a column uses 4\n\
        bytes of each. A tile in shared memory lets it both read and write along rows, and\n\
        padding spreads the tile's columns over the banks.";
    Ok(vec![Part::Text(text.into()), Part::Ladder(ladder.into())])
}

pub fn matmul(device: &Device) -> Result<Vec<Part>> {
    let (stream, n) = (device.context().stream(), size(device, 64, 2048));
    let on_host = [1, 2].map(|seed| random::<f32, _>((n, n), seed));
    let on_device = [device.upload(&on_host[0])?, device.upload(&on_host[1])?];
    let ([a, b], grid) = (on_device.each_ref().map(Square::matrix), Grid::auto());
    // Checked through a random vector: (A B) v = A (B v).
    let v = random::<f64, _>(n, 3);
    let expected = apply(&on_host[0], &apply(&on_host[1], &v));
    let error =
        |c: Square| Ok(difference(&apply(&c.download()?, &v), &expected) / largest(&expected));
    let columns = &[SECTORS, UNCOALESCED, SHARED];
    let mut ladder = Ladder::new(device, format!("{n} x {n}"), tolerance::<f32>(n), columns);

    let mut add = |name, launch: &dyn Fn(MatrixViewMut<f32>) -> host::Result<()>| {
        step((&mut ladder, device, n), name, launch, error)
    };
    add("naive", &|c| stream.launch(&PROGRAM, matmul_naive(), grid, (a, b, c.t())))?;
    add("coalesced", &|c| stream.launch(&PROGRAM, matmul_coalesced(), grid, (a, b, c)))?;
    add("shared tiles", &|c| stream.launch(&PROGRAM, matmul_in_tiles::<16, 1>(), grid, (a, b, c)))?;
    add("register tiles", &|c| {
        stream.launch(&PROGRAM, matmul_in_tiles::<64, 4>(), grid, (a, b, c))
    })?;
    let library = |()| Ok(device.matmul(&on_device[0], &on_device[1])?);
    ladder.step("the library's", || Ok(()), library, error)?;
    let text = "Every step makes the same multiplications, and brings their operands from nearer by:\n\
        whole sectors, then shared memory, then registers. The library's kernel also loads the\n\
        next tile while it computes.";
    Ok(vec![Part::Text(text.into()), Part::Ladder(ladder.into())])
}
