use cuda_std::prelude::*;

#[kernel]
fn clear(y: &mut [f32]) {
    y[0] = 0.0;
}

fn main() {}
