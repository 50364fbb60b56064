use cuda_std::prelude::*;

#[kernel]
fn stage(a: &mut Tiles<f32, 4, 4>, b: &mut Tiles<f32, 4, 4>) {}

fn main() {}
