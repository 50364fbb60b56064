//! Reading and writing files.

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests! {}
}
