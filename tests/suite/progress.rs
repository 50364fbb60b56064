//! Reports of how far a job has come.

use crate::{
    data::uniform,
    harness::{Outcome, Test},
};
use ferrowarp::Device;
use ndarray::{Array2, Array3};
use std::sync::mpsc::channel;

pub fn tests() -> Vec<Test> {
    tests! { once: [grows_and_changes_no_result, counts_the_runs_of_a_batch] }
}

fn grows_and_changes_no_result() -> Outcome {
    let (sender, receiver) = channel();
    let watched = Device::simulator().with_progress(move |share| _ = sender.send(share));
    let a: Array2<f64> = uniform((280, 280), 1);
    assert_eq!(watched.inv(&a)?, Device::simulator().inv(&a)?);
    let shares: Vec<_> = receiver.try_iter().collect();
    assert!(shares.len() >= 3 && shares.is_sorted(), "{shares:?}");
    assert!(shares[0] < 0.2 && (0.3..=1.0).contains(&shares[shares.len() - 1]), "{shares:?}");
    Ok(())
}

fn counts_the_runs_of_a_batch() -> Outcome {
    let (sender, receiver) = channel();
    let watched = Device::simulator().with_progress(move |share| _ = sender.send(share));
    let a: Array3<f64> = uniform((600, 4, 4), 1);
    watched.with_memory_limit(100_000).inv_batch(&a)?.all()?;
    let shares: Vec<_> = receiver.try_iter().collect();
    assert!(shares.len() >= 3 && shares.is_sorted() && shares.ends_with(&[1.0]), "{shares:?}");
    Ok(())
}
