//! Devices, memory, streams and typed kernel launches, on a GPU or on the simulator.
//!
//! Every handle keeps its device alive and works from any thread, so handles can be dropped in
//! any order. A [`Buffer`] remembers the stream that last used it, and work on another stream
//! waits for that one.

mod arguments;
mod backend;
mod budget;
mod buffer;
mod context;
#[cfg(feature = "cuda")]
mod cuda;
mod error;
mod launch;
mod matrix;
mod matrix_mut;
mod pinned;
mod simulated;
mod staging;
mod stream;
mod tensor_map;
mod transfer;
mod watch;

pub use arguments::{Argument, Arguments};
pub use buffer::{Buffer, OnDevice, Slice};
pub use context::{Context, Properties};
pub use cuda_std::{Level, launch::Kernel};
#[cfg(feature = "cuda")]
pub use cust;
pub use error::{Error, Result};
pub use ferrowarp_simulator::{Counts, Tally};
pub use launch::{Grid, Program, SafeKernel};
pub use matrix::MatrixView;
pub use matrix_mut::MatrixViewMut;
pub use pinned::{Pinned, PinnedBuffer};
pub use simulated::Failure;
pub use staging::{PIECE_BYTES, copying_threads};
pub use stream::{Event, Priority, Span, Stream};
