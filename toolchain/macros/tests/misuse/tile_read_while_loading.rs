use cuda_std::prelude::*;

#[kernel]
fn shift(tiles: &mut Tiles<f32, 1, 32>) {
    let [old] = tiles.load(|_, _| [1.0]);
    tiles.load(|i, j| [old[[i, 31 - j]]]);
}

fn main() {}
