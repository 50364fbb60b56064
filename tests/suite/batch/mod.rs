//! Batches: every size class, and the verdict on each member.

mod answers;
mod verdicts;

use crate::harness::Test;
use ferrowarp::{BatchTuning, Device, Tuning};
use ndarray::{Array2, Array3, Axis};

pub fn tests() -> Vec<Test> {
    answers::tests().into_iter().chain(verdicts::tests()).collect()
}

/// The device as it is, and tuned so that small members take each path of large ones: a block for
/// each, in wide and in narrow strips; the single LU side by side; and the single solve.
fn paths(gpu: &Device) -> [(&'static str, Device); 5] {
    let tuned = |batch| gpu.clone().with_tuning(Tuning { batch, ..gpu.tuning().clone() });
    let blocks = BatchTuning { small_orders: [0; 2], ..BatchTuning::default() };
    [
        ("default", gpu.clone()),
        ("wide strips", tuned(blocks.clone())),
        ("narrow strips", tuned(BatchTuning { wide_strip_order: 0, ..blocks.clone() })),
        ("side by side", tuned(BatchTuning { few_elements: 0, ..blocks.clone() })),
        ("one by one", tuned(BatchTuning { large_order: 0, ..blocks })),
    ]
}

fn batch_of<T: Clone>(members: &[Array2<T>]) -> Array3<T> {
    let views: Vec<_> = members.iter().map(|member| member.view()).collect();
    ndarray::stack(Axis(0), &views).expect("the members have one shape")
}
