//! Matrix products, and the tile code that LU and the solves share with them.

mod fragment;
mod staging;
mod tiled;

pub(crate) use fragment::Fragment;
pub(crate) use staging::{PADDING, load_tile, pipeline};
pub use tiled::{TileShape, matmul};
