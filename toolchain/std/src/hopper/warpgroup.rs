//! Groups of four warps, which can trade registers within their block.

use crate::{thread, warp};
#[cfg(target_os = "cuda")]
use core::arch::asm;

/// The threads of a warpgroup.
pub const SIZE: usize = 128;

/// The warpgroup's index in a one-dimensional block. A whole warp calls this, so that the compiler
/// knows the result to be the same in all lanes.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn rank() -> usize {
    warp::shuffle((thread::rank() / SIZE) as u32, 0) as usize
}

/// The warp's index in its warpgroup. A whole warp calls this too.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn warp_rank() -> usize {
    warp::shuffle(warp::rank() as u32 % 4, 0) as usize
}

/// Gives up all but `COUNT` registers of each thread, a multiple of 8 from 24. The whole warpgroup
/// calls this, in a kernel that states its `threads` and `resident`.
#[inline]
pub fn shrink_registers<const COUNT: usize>() {
    #[cfg(target_os = "cuda")]
    // SAFETY: the assembler keeps the code that follows within the count.
    unsafe {
        asm!("setmaxnreg.dec.sync.aligned.u32 {};", const COUNT);
    }
}

/// Waits until each thread can have `COUNT` registers, out of what [`shrink_registers`] gave up.
#[inline]
pub fn grow_registers<const COUNT: usize>() {
    #[cfg(target_os = "cuda")]
    // SAFETY: it only waits.
    unsafe {
        asm!("setmaxnreg.inc.sync.aligned.u32 {};", const COUNT);
    }
}
