//! The command line.

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests! {}
}
