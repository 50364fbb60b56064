//! Products of `bf16` matrices.

use super::{LAYOUTS, forced, operands, tuned};
use crate::{
    data::uniform,
    harness::{Outcome, Test, simulated_or},
    oracle::product,
};
use ferrowarp::{Device, ProductTuning, half::bf16};
use ndarray::{Array1, Array2, ShapeBuilder};

pub fn tests() -> Vec<Test> {
    tests! {
        everywhere: [
            bf16_is_rounded_once_in_every_layout,
            bf16_goes_on_from_tile_to_tile,
            bf16_takes_alpha_and_beta,
            bf16_goes_in_parts,
            bf16_takes_vectors_and_empty_matrices,
        ],
    }
}

/// Small integers, whose sums are exact in `f32`. So the nearest `bf16` is the only right answer.
fn integers(matrix: Array2<f32>) -> Array2<bf16> {
    matrix.mapv(|x| bf16::from_f32((x * 50.0).round()))
}

fn exact(a: &Array2<bf16>, b: &Array2<bf16>) -> Array2<f64> {
    product(&a.mapv(f64::from), &b.mapv(f64::from))
}

fn rounded(matrix: Array2<f64>) -> Array2<bf16> {
    matrix.mapv(|x| bf16::from_f32(x as f32))
}

fn check(gpu: &Device, shape: [usize; 3], layout: [bool; 2]) -> Outcome {
    let [a, b] = operands(shape, layout).map(integers);
    assert!(gpu.matmul(&a, &b)? == rounded(exact(&a, &b)), "{shape:?}, {layout:?}");
    Ok(())
}

fn bf16_is_rounded_once_in_every_layout(gpu: &Device) -> Outcome {
    LAYOUTS.into_iter().try_for_each(|layout| {
        check(&forced(gpu, 0, 1), [144, 264, 72], layout)?;
        check(&forced(gpu, 0, 2), [131, 67, 129], layout)
    })
}

fn bf16_goes_on_from_tile_to_tile(gpu: &Device) -> Outcome {
    let shapes = simulated_or(gpu, &[[1040, 256, 8]][..], &[[4100, 4352, 72], [2560, 2048, 1104]]);
    shapes.iter().try_for_each(|&shape| check(gpu, shape, LAYOUTS[0]))
}

fn bf16_takes_alpha_and_beta(gpu: &Device) -> Outcome {
    let [a, b] = operands([20, 256, 70], LAYOUTS[0]).map(integers);
    for (beta, slices, by_columns) in [(0.0, 1, false), (2.0, 1, true), (2.0, 2, false)] {
        let old = integers(uniform((20, 256).set_f(by_columns), 3));
        let mut c = gpu.upload(&old.mapv(|x| if beta == 0.0 { bf16::NAN } else { x }))?;
        forced(gpu, 0, slices).gemm(-0.5, &a, &b, beta, &mut c)?;
        let expected = exact(&a, &b) * -0.5 + old.mapv(f64::from) * f64::from(beta);
        assert_eq!(c.download()?, rounded(expected));
    }
    Ok(())
}

fn bf16_goes_in_parts(gpu: &Device) -> Outcome {
    let gpu = tuned(gpu, ProductTuning { workspace: 0, ..Default::default() });
    check(&gpu, [301, 261, 9], LAYOUTS[2])
}

fn bf16_takes_vectors_and_empty_matrices(gpu: &Device) -> Outcome {
    let (a, x) = (Array2::from_elem((3, 600), bf16::ONE), Array1::from_elem(600, bf16::ONE));
    assert_eq!(gpu.matmul(&a, &x)?, Array1::from_elem(3, bf16::from_f32(600.0)));
    [[1, 8, 8], [1, 1, 1], [2, 3, 0], [0, 3, 2]]
        .into_iter()
        .try_for_each(|shape| check(gpu, shape, LAYOUTS[0]))
}
