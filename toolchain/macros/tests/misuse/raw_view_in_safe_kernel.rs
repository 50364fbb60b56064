use cuda_std::prelude::*;

#[kernel]
fn clear(y: Global<f32>) {
    y.write(0, 0.0);
}

fn main() {}
