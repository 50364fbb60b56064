//! Kernels as users write them.

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests! {}
}
