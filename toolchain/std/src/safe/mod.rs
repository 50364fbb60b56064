//! The views of safe kernels. See the crate's safety model.
//!
//! None of them can be sent to another thread, and only a launch can make one.

mod input;
mod output;
mod tiles;

pub use input::InputMatrix;
pub use output::{Output, OutputMatrix, Patch};
pub use tiles::{TileRef, Tiles};
