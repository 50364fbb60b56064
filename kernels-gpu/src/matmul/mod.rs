//! Matrix products, and the tile code that LU and the solves share with them.
//!
//! Every kernel computes `c = alpha * a * b + beta * c`, and does not read `c` where `beta` is
//! zero. Each takes its tiles from a [`Schedule`].

mod convert;
mod element;
mod fragment;
pub mod hopper;
mod join;
mod schedule;
mod slices;
mod staging;
mod tiled;
mod vector;

pub use convert::{CONVERT_TILE, convert};
pub(crate) use fragment::Fragment;
pub use schedule::Schedule;
pub use slices::{sum_slices, summing_threads};
pub(crate) use staging::{PADDING, load_tile, pipeline};
pub use tiled::{TileShape, matmul};
pub use vector::{VECTOR_REACH, VECTOR_THREADS, times_vector};
