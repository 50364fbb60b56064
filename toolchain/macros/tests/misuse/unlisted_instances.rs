use cuda_std::prelude::*;

#[kernel]
fn clear<T: Real>(mut y: Output<T>) {
    y.fill(|_| T::ZERO);
}

fn main() {}
