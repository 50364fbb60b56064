//! The rest of rust-cuda's `thread`.

pub use crate::thread::device_fence as grid_fence;
use crate::thread::sync_threads_any;

cfg_select! {
    feature = "glam" => {
        pub use glam::{UVec2, UVec3};
    }
    _ => {
        /// A thread's or block's index, or a size, along two axes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs)]
        pub struct UVec2 {
            pub x: u32,
            pub y: u32,
        }

        /// A thread's or block's index, or a size, along three axes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs)]
        pub struct UVec3 {
            pub x: u32,
            pub y: u32,
            pub z: u32,
        }
    }
}

/// Waits for every thread of the block, and counts those whose `vote` is not 0.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn sync_threads_count(vote: u32) -> u32 {
    cfg_select! {
        target_os = "cuda" => {
            let mut word = vote;
            // SAFETY: a barrier touches no memory.
            unsafe {
                core::arch::asm!(
                    "{{ .reg .pred p; setp.ne.u32 p, {0}, 0; bar.red.popc.u32 {0}, 0, p; }}",
                    inout(reg32) word,
                );
            }
            word
        }
        _ => ferrowarp_simulator::sync::block_votes(vote != 0),
    }
}

/// Waits for every thread of the block. It is 1 if any `vote` is not 0, and else 0.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn sync_threads_or(vote: u32) -> u32 {
    sync_threads_any(vote != 0).into()
}

/// Waits for every thread of the block. It is 1 if no `vote` is 0, and else 0.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn sync_threads_and(vote: u32) -> u32 {
    (!sync_threads_any(vote == 0)).into()
}

/// Suspends the thread for about `nanoseconds`.
#[inline]
#[cfg_attr(not(target_os = "cuda"), allow(unused_variables))]
pub fn nanosleep(nanoseconds: u32) {
    cfg_select! {
        // SAFETY: sleeping changes no memory.
        target_os = "cuda" => unsafe {
            core::arch::asm!("nanosleep.u32 {};", in(reg32) nanoseconds);
        },
        _ => ferrowarp_simulator::poll(),
    }
}
