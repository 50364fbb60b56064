//! What a GPU kernel may call.
//!
//! Every primitive stands here twice: as the PTX that it is on the GPU, and as a call into the
//! simulator everywhere else. A kernel built on them runs unchanged on both.
//!
//! # Safety model
//!
//! [`Global`], [`Shared`], [`Matrix`] and [`Tile`] are raw views. Their accesses are checked on the
//! simulator and not on the GPU. A kernel that holds one is an `unsafe fn`, and its author
//! promises that every access is in bounds and free of races when the launch meets the kernel's
//! `# Safety` section. That one promise covers the body, so the accesses need no `unsafe` block.

#![no_std]
#![cfg_attr(target_os = "cuda", feature(asm_experimental_arch, stdarch_nvptx, core_float_math))]

#[cfg(not(target_os = "cuda"))]
extern crate std;

/// On the simulator, ends the launch with a message unless the condition holds.
macro_rules! check {
    ($condition:expr, $($message:tt)*) => {
        #[cfg(not(target_os = "cuda"))]
        if !$condition {
            ferrowarp_simulator::fault(format_args!($($message)*));
        }
    };
}

pub mod atomic;
pub mod cluster;
pub mod copy;
pub mod hopper;
pub mod launch;
mod matrix;
pub mod mma;
mod real;
pub mod shared;
pub mod thread;
mod tier;
mod view;
pub mod warp;

pub use ferrowarp_macros::kernel;
pub use matrix::{Matrix, Tile};
pub use real::{Chunk, Real};
pub use tier::{Hopper, Level, Portable, Tier};
pub use view::{Global, InGlobal, InShared, Shared, Space, View};

/// What most kernels use.
pub mod prelude {
    pub use crate::{Global, Matrix, Real, Shared, Tier, Tile, kernel, shared, thread, warp};
}

#[cfg(target_os = "cuda")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: a trap ends the launch.
    unsafe { core::arch::nvptx::trap() }
}
