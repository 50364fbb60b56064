//! Matrices larger than the device.

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests! {}
}
