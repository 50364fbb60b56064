//! Batches of small matrices.

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests! {}
}
