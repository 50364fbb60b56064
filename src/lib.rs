//! Dense linear algebra on NVIDIA GPUs.

pub mod io;
