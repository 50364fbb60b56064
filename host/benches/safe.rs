//! Safe kernels against the same kernels on raw views: `cargo bench -p ferrowarp-host`.

use ferrowarp_fixtures::{MODULES, pairs::*};
use ferrowarp_host::{Context, Grid, Program, Result, Stream};

static PROGRAM: Program = Program::new(MODULES);

/// The median time of one launch, in milliseconds.
fn time(stream: &Stream, mut launch: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..11 {
        let (launched, time) = stream.time(|| (0..10).try_for_each(|_| launch()))?;
        times.push(launched.map(|()| time / 10)?);
    }
    times.sort();
    Ok(times[times.len() / 2].as_secs_f64() * 1e3)
}

fn main() -> Result<()> {
    let context = Context::auto()?;
    if context.is_simulator() {
        println!("there is no GPU to time");
        return Ok(());
    }
    let (stream, n) = (context.stream(), 8192);
    let [x, y] = [(); 2].map(|()| stream.zeros::<f32>((n + 2) * (n + 2)));
    let (x, y, mut z) = (x?, y?, stream.zeros::<f32>(n * n)?);
    let report = |name, safe: f64, raw: f64| {
        println!("{name:8} safe {safe:.4} ms, raw {raw:.4} ms, ratio {:.3}", safe / raw);
    };

    // SAFETY, for this function: each raw launch has the shapes and the grid of the safe one.
    let safe =
        time(stream, || stream.launch(&PROGRAM, axpy(), Grid::auto(), (2.0, &x, &y, &mut z)))?;
    let raw = time(stream, || unsafe {
        let arguments = (2.0, x.slice(0..n * n), y.slice(0..n * n), &mut z);
        stream.launch_unchecked(&PROGRAM, raw_axpy(), Grid::cover(n * n), arguments)
    })?;
    report("axpy", safe, raw);

    let (u, grid) = (x.matrix(n + 2, n + 2), Grid::blocks_3d([n / 64, n / 4, 1]));
    let safe = time(stream, || stream.launch(&PROGRAM, stencil(), grid, (u, z.matrix_mut(n, n))))?;
    let raw = time(stream, || unsafe {
        stream.launch_unchecked(&PROGRAM, raw_stencil(), grid, (u, z.matrix(n, n)))
    })?;
    report("stencil", safe, raw);

    let n = 2048;
    let (a, b, grid) = (x.matrix(n, n), y.matrix(n, n), Grid::blocks_3d([n / TILE, n / TILE, 1]));
    let safe =
        time(stream, || stream.launch(&PROGRAM, product(), grid, (a, b, z.matrix_mut(n, n))))?;
    let raw = time(stream, || unsafe {
        stream.launch_unchecked(&PROGRAM, raw_product(), grid, (a, b, z.matrix(n, n)))
    })?;
    report("product", safe, raw);
    Ok(())
}
