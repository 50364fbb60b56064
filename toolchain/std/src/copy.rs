//! Copies from global to shared memory that run while the thread goes on (`cp.async`).
//!
//! A thread starts copies, closes them into a group with [`commit`], and later [`wait`]s for the
//! group. Other threads see the data after that and a barrier. On the portable tier a copy is an
//! ordinary load and store, and the other two do nothing.

use crate::{Global, Shared, Tier, view::Access};
use bytemuck::Pod;
#[cfg(target_os = "cuda")]
use core::arch::asm;
#[cfg(not(target_os = "cuda"))]
use ferrowarp_simulator::copy as simulator;

/// Starts copying `source` to the start of `target`, and fills the rest of `target` with zeros.
/// `target` is 4, 8 or 16 bytes long, and both are aligned to that.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn start<H: Tier, T: Pod, U: Pod>(target: Shared<U>, source: Global<T>) {
    let valid = source.len() * size_of::<T>();
    check!(valid <= size_of::<U>(), "a copy of {valid} bytes into {}", size_of::<U>());
    if !H::HOPPER {
        return target.write(0, source.read_padded());
    }
    let target = target.element(0, Access::Write);
    cfg_select! {
        target_os = "cuda" => {
            let (target, source) = (crate::shared::address(target), source.as_ptr());
            // SAFETY: the promise under which the views were made.
            unsafe {
                if size_of::<U>() == 16 {
                    asm!(
                        "cp.async.cg.shared.global [{}], [{}], 16, {};",
                        in(reg32) target, in(reg64) source, in(reg32) valid as u32,
                    );
                } else {
                    asm!(
                        "cp.async.ca.shared.global [{}], [{}], {}, {};",
                        in(reg32) target, in(reg64) source, const size_of::<U>(), in(reg32) valid as u32,
                    );
                }
            }
        }
        _ => {
            check!(source.as_ptr().cast::<U>().is_aligned(), "a copy from a misaligned address");
            // SAFETY: shared memory outlives the block's threads.
            simulator::start(unsafe { simulator::Packet::new(target, source.read_padded()) });
        }
    }
}

/// Closes a group of the copies that this thread started since its last one.
#[inline]
pub fn commit<H: Tier>() {
    if H::HOPPER {
        cfg_select! {
            // SAFETY: it touches no memory.
            target_os = "cuda" => unsafe { asm!("cp.async.commit_group;") },
            _ => simulator::commit(),
        }
    }
}

/// Waits for all of this thread's groups but the newest `pending`, a constant of at most 3.
#[inline]
pub fn wait<H: Tier>(pending: usize) {
    if H::HOPPER {
        cfg_select! {
            // SAFETY: it only waits.
            target_os = "cuda" => unsafe {
                match pending {
                    0 => asm!("cp.async.wait_group 0;"),
                    1 => asm!("cp.async.wait_group 1;"),
                    2 => asm!("cp.async.wait_group 2;"),
                    _ => asm!("cp.async.wait_group 3;"),
                }
            },
            _ => simulator::wait(pending.min(3)),
        }
    }
}

/// Asks for the cache line that holds the start of `view` to be brought into the L2 cache.
#[inline]
pub fn prefetch<T: Pod>(_view: Global<T>) {
    #[cfg(target_os = "cuda")]
    // SAFETY: a prefetch changes nothing and cannot fault.
    unsafe {
        asm!("prefetch.global.L2 [{}];", in(reg64) _view.as_ptr(), options(nomem));
    }
}
