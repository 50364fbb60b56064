//! One implicit time step of a million stiff chemical systems.
//!
//! Every cell of a reacting flow holds Robertson's three species, whose rates span nine orders of
//! magnitude. An explicit method would need steps of under a millisecond. Backward Euler takes a
//! whole second at once, and each of its Newton iterations is one batch of 3 x 3 solves.
//!
//! `cargo run --release --example stiff_chemistry`

use ferrowarp::{
    Device,
    ndarray::{Array2, Array3, Axis, Zip, arr2, aview1},
};
use std::{error::Error, time::Instant};

/// The time step in seconds.
const STEP: f64 = 1.0;

const MOST_ITERATIONS: usize = 40;

/// The rates of change of the concentrations `y`, and their Jacobian, where reactions run `speed`
/// times as fast as Robertson's.
fn kinetics([a, b, c]: [f64; 3], speed: f64) -> ([f64; 3], [[f64; 3]; 3]) {
    let [slow, fast, middle] = [0.04, 3e7, 1e4].map(|rate| rate * speed);
    let (made, used) = (slow * a - middle * b * c, fast * b * b);
    let of_made = [slow, -middle * c, -middle * b];
    let of_used = [0.0, 2.0 * fast * b, 0.0];
    let jacobian = [of_made.map(|x| -x), [0, 1, 2].map(|j| of_made[j] - of_used[j]), of_used];
    ([-made, made - used, used], jacobian)
}

fn main() -> Result<(), Box<dyn Error>> {
    let gpu = Device::auto()?;
    let cells = if gpu.is_simulator() { 500 } else { 1_000_000 };
    // The cells grow hotter along the tube, and the reactions ten times as fast.
    let speed = |cell: usize| 10f64.powf(cell as f64 / cells as f64);
    let start = Array2::from_shape_fn((cells, 3), |(_, species)| [0.99, 1e-5, 0.00999][species]);

    // Newton's method on y - start - STEP * f(y) = 0.
    let (mut y, mut solving) = (start.clone(), 0.0);
    let (mut matrices, mut residuals) = (Array3::zeros((cells, 3, 3)), Array2::zeros((cells, 3)));
    for iteration in 1..=MOST_ITERATIONS {
        Zip::indexed(y.rows()).and(matrices.outer_iter_mut()).and(residuals.rows_mut()).for_each(
            |cell, y, mut matrix, mut residual| {
                let (rates, jacobian) = kinetics([y[0], y[1], y[2]], speed(cell));
                matrix.assign(&(Array2::eye(3) - STEP * arr2(&jacobian)));
                residual.assign(&(&start.row(cell) - &y + STEP * &aview1(&rates)));
            },
        );
        let clock = Instant::now();
        // `all` fails if any cell's system does, and names the first.
        let correction = gpu.solve_batch(&matrices, &residuals)?.all()?;
        solving += clock.elapsed().as_secs_f64();
        y += &correction;

        if (&correction / &y).iter().all(|change: &f64| change.abs() < 1e-10) {
            let drift =
                y.sum_axis(Axis(1)).fold(0.0, |most, mass: &f64| (mass - 1.0).abs().max(most));
            println!("{cells} cells on {}: {iteration} iterations", gpu.properties().name);
            println!("solving took {:.1} ms, copies included", solving * 1e3);
            println!("coldest cell {:.4e}\nhottest cell {:.4e}", y.row(0), y.row(cells - 1));
            println!("mass is conserved to {drift:.0e}");
            return Ok(());
        }
    }
    Err("Newton's method did not converge".into())
}
