//! Copies between host and device.

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests! {}
}
