//! A batch in runs gives what a whole one does.

use crate::{
    data::uniform,
    harness::{Outcome, Test, private},
    oracle::distance,
};
use ferrowarp::{Device, Status};
use ndarray::{Array2, Array3, ShapeBuilder, s};

pub fn tests() -> Vec<Test> {
    tests! { everywhere: [gives_the_answers_and_statuses_of_a_whole_batch] }
}

fn gives_the_answers_and_statuses_of_a_whole_batch(gpu: &Device) -> Outcome {
    let (mut a, b): (Array3<f64>, Array2<f64>) =
        (uniform((101, 5, 5), 1), uniform((101, 5).f(), 2));
    a.slice_mut(s![77, .., 2]).fill(0.0);
    let answers = |gpu: &Device| -> Outcome<_> {
        let (x, statuses) = gpu.solve_batch(&a, &b)?.into_parts()?;
        assert_eq!(statuses.iter().position(|&status| status != Status::Solved), Some(77));
        let (inverses, of_inverses) = gpu.inv_batch(&a)?.into_parts()?;
        assert_eq!(of_inverses, statuses);
        let (determinants, products) = (gpu.det_batch(&a)?.all()?, gpu.matmul_batch(&a, &b)?);
        let all = [x.into_dyn(), inverses.into_dyn(), determinants.into_dyn(), products.into_dyn()];
        Ok(all.map(|array| array.mapv(|x| if x.is_nan() { 1.0 } else { x })))
    };
    let (expected, whole) = (answers(gpu)?, gpu.lu_batch(&a)?);
    let three = gpu.clone().with_peer(private(gpu)?).with_peer(private(gpu)?);
    for parts in [gpu.clone().with_memory_limit(15_000), three.clone()] {
        for (found, expected) in answers(&parts)?.iter().zip(&expected) {
            assert!(distance(found, expected) < 1e3);
        }
    }
    let spread = three.lu_batch(&a)?;
    assert_eq!((spread.pivots()?, spread.statuses()?), (whole.pivots()?, whole.statuses()?));
    assert!(distance(&spread.packed()?.download()?, &whole.packed()?.download()?) < 1e3);
    Ok(())
}
