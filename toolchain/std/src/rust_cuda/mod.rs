//! What kernels written for rust-cuda's `cuda_std` call besides.

pub mod atomic;
#[cfg(all(feature = "alloc", target_os = "cuda"))]
mod heap;
pub mod intrinsics;
pub mod thread;
