//! Dense linear algebra on NVIDIA GPUs, with every kernel written in Rust.
//!
//! ```
//! use ferrowarp::{Device, ndarray::array};
//!
//! let gpu = Device::auto()?; // the simulator where there is no GPU
//! let a = array![[1.0, 2.0], [3.0, 4.0]];
//! assert_eq!(gpu.matmul(&a, &array![1.0, 2.0])?, array![5.0, 11.0]);
//! # Ok::<(), ferrowarp::Error>(())
//! ```
//!
//! Every call takes `ndarray` arrays of any layout, or [`DeviceArray`]s, which chain without
//! copies. A result lies where the last operand does.

mod add;
mod array;
mod batch;
mod device;
mod error;
pub mod io;
mod lu;
mod matmul;
mod operand;
mod progress;
mod queue;
mod solve;
mod spread;
mod transfer;
mod tuning;

pub use array::DeviceArray;
pub use batch::{Batch, BatchLu, BatchTuning, Status, VectorsOrMatrices};
pub use cuda_std::Real;
pub use device::Device;
pub use error::{Error, Result};
pub use ferrowarp_host::{self as host, Level};
pub use ferrowarp_kernels as kernels;
pub use half;
pub use lu::{Determinant, Lu};
pub use matmul::{Multiply, ProductTuning};
pub use ndarray;
pub use operand::{Operand, VectorOrMatrix};
pub use queue::PROGRAM;
pub use solve::{Report, Trust};
pub use tuning::Tuning;

/// The code in the manual's pages on kernels.
#[cfg(doctest)]
#[doc = include_str!("../docs/tutorial.md")]
#[doc = include_str!("../docs/kernels.md")]
#[doc = include_str!("../docs/simulator.md")]
struct Manual;
