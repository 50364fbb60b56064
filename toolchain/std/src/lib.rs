//! What a GPU kernel may call.
//!
//! Every primitive stands here twice: as the PTX that it is on the GPU, and as a call into the
//! simulator everywhere else. A kernel built on them runs unchanged on both.
//!
//! # Safety model
//!
//! A kernel that is a plain `fn` can neither race nor write out of bounds. It reads slices and
//! [`InputMatrix`]es, which nothing writes during the launch. It writes [`Output`]s and
//! [`OutputMatrix`]es, in which every element belongs to one thread, [`Atomic`]s, and [`Tiles`],
//! which bring their own barriers. An index out of bounds is a panic.
//!
//! [`Global`], [`Shared`], [`Matrix`] and [`Tile`] are raw views. Their accesses are checked on the
//! simulator and not on the GPU. A kernel that holds one is an `unsafe fn`, and its author
//! promises that every access is in bounds and free of races when the launch meets the kernel's
//! `# Safety` section. That one promise covers the body, so the accesses need no `unsafe` block.

#![no_std]
#![cfg_attr(target_os = "cuda", feature(asm_experimental_arch, stdarch_nvptx, core_float_math))]

#[cfg(not(target_os = "cuda"))]
extern crate std;

#[cfg(feature = "alloc")]
extern crate alloc;

/// On the simulator, ends the launch with a message unless the condition holds.
macro_rules! check {
    ($condition:expr, $($message:tt)*) => {
        #[cfg(not(target_os = "cuda"))]
        if !$condition {
            ferrowarp_simulator::fault(format_args!($($message)*));
        }
    };
}

/// Panics on the GPU too unless the condition holds. There only the short message is known.
macro_rules! ensure {
    ($condition:expr, $short:literal, $($message:tt)*) => {
        check!($condition, $($message)*);
        #[cfg(target_os = "cuda")]
        assert!($condition, $short);
    };
}

pub mod atomic;
pub mod cluster;
pub mod copy;
pub mod float;
pub mod hopper;
pub mod launch;
mod matrix;
pub mod mma;
mod predicated;
mod real;
#[cfg(target_os = "cuda")]
#[doc(hidden)]
pub mod runtime;
mod rust_cuda;
mod safe;
pub mod shared;
pub mod thread;
mod tier;
mod view;
pub mod warp;

pub use atomic::Atomic;
pub use bytemuck::Pod;
#[doc(no_inline)]
pub use core::{assert_eq, assert_ne};
pub use ferrowarp_macros::{address_space, gpu_only, kernel};
pub use float::GpuFloat;
#[cfg(feature = "glam")]
pub use glam;
#[cfg(feature = "half")]
pub use half::{self, bf16, f16};
pub use matrix::{Matrix, Tile};
pub use real::{Chunk, Real};
pub use rust_cuda::intrinsics;
pub use safe::{InputMatrix, Output, OutputMatrix, Patch, TileRef, Tiles};
#[cfg(not(target_os = "cuda"))]
#[doc(no_inline)]
pub use std::{print, println};
pub use tier::{Hopper, Level, Portable, Tier};
pub use view::{Global, InGlobal, InShared, Shared, Space, View};

/// What most kernels use.
pub mod prelude {
    pub use crate::{
        Atomic, Global, GpuFloat, InputMatrix, Matrix, Output, OutputMatrix, Real, Shared, Tier,
        Tile, Tiles, kernel, print, println, shared, thread, warp,
    };
    #[cfg(feature = "alloc")]
    #[doc(no_inline)]
    pub use alloc::{
        borrow::ToOwned,
        boxed::Box,
        format,
        rc::Rc,
        string::{String, ToString},
        vec::Vec,
    };
    #[cfg(feature = "half")]
    pub use half::f16;
}
