//! Hopper's bulk copies (TMA) and warpgroup products (`wgmma`).
//!
//! One thread starts [bulk copies](bulk) into the stages of a [`Pipeline`]. Warpgroups, of four
//! warps each, take the stages as they fill, see them as [`Swizzled`] tiles, and multiply those
//! into [`Accumulator`]s. Copies and products both run while their threads go on.

pub mod bulk;
mod halves;
mod pipeline;
mod swizzled;
pub mod warpgroup;
mod wgmma;

pub use halves::{Bf16, Element, F16, Half};
pub use pipeline::Pipeline;
pub use swizzled::{LINE, Swizzled, swizzle};
pub use wgmma::{Accumulator, Instruction};
