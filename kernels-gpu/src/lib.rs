//! The GPU kernels of ferrowarp.
//!
//! The crate compiles twice: to PTX for the GPU, and for the host, where each kernel is a typed
//! descriptor that also runs on the simulator.

#![no_std]

pub mod batched;
pub mod lessons;
pub mod lu;
pub mod matmul;
pub mod solve;
pub mod vector;
