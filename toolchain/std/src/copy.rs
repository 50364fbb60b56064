//! Copies from global to shared memory that run while the thread goes on (`cp.async`).
//!
//! A thread starts copies, closes them into a group with [`commit`], and later [`wait`]s for the
//! group. Other threads see the data after that and a barrier. On the portable tier a copy is an
//! ordinary load and store, and the other two do nothing.

use crate::{Global, Shared, Tier, cluster::Barrier, view::Access};
use bytemuck::Pod;
#[cfg(target_os = "cuda")]
use core::arch::asm;
#[cfg(not(target_os = "cuda"))]
use ferrowarp_simulator::copy as simulator;

/// The bytes in a line of the caches. A copy or a [`prefetch`] brings all of one into the L2 cache.
pub const LINE_BYTES: usize = 128;

/// The bytes that move between the caches at a time.
pub const SECTOR_BYTES: usize = 32;

/// Starts copying `source`, or zeros if it is empty, to the first element of `target`. That is 4, 8
/// or 16 bytes long, and both are aligned to that.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn start<H: Tier, T: Pod, U: Pod>(target: Shared<U>, source: Global<T>) {
    if !H::HOPPER {
        return target.write(0, fetch(source));
    }
    let target = target.element(0, Access::Write);
    cfg_select! {
        target_os = "cuda" => {
            macro_rules! start {
                ($cache:literal) => {
                    asm!(
                        "{{ .reg .pred zeros; setp.ne.u32 zeros, {}, 0;",
                        concat!("cp.async.", $cache, ".shared.global.L2::128B"),
                        "[{}], [{}], {}, zeros; }}",
                        in(reg32) u32::from(source.is_empty()),
                        in(reg32) crate::shared::address(target),
                        in(reg64) source.as_ptr(),
                        const size_of::<U>(),
                    )
                };
            }
            // SAFETY: the promise under which the views were made.
            unsafe { if size_of::<U>() == 16 { start!("cg") } else { start!("ca") } }
        }
        // SAFETY: shared memory outlives the block's threads.
        _ => simulator::start(unsafe { simulator::Packet::new(target, fetch(source)) }),
    }
}

/// All of `source` as one aligned `U` of 4, 8 or 16 bytes, or zeros if it is empty. It takes no
/// branch, so a thread can have many of these loads in flight.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn fetch<T: Pod, U: Pod>(source: Global<T>) -> U {
    let bytes = source.len() * size_of::<T>();
    check!(
        bytes == 0 || bytes == size_of::<U>(),
        "a copy of {bytes} bytes into {}",
        size_of::<U>()
    );
    cfg_select! {
        target_os = "cuda" => {
            let mut words = [0u32; 4];
            macro_rules! load {
                ($form:literal $(, $word:literal)*) => {
                    asm!(
                        "{{ .reg .pred some; setp.ne.u32 some, {0}, 0;",
                        concat!("@some ld.global", $form, ", [{1}]; }}"),
                        in(reg32) bytes as u32,
                        in(reg64) source.as_ptr(),
                        $(inout(reg32) words[$word],)*
                        options(pure, readonly),
                    )
                };
            }
            // SAFETY: the promise under which the view was made.
            unsafe {
                match size_of::<U>() {
                    4 => load!(".b32 {2}", 0),
                    8 => load!(".v2.b32 {{{2}, {3}}}", 0, 1),
                    _ => load!(".v4.b32 {{{2}, {3}, {4}, {5}}}", 0, 1, 2, 3),
                }
                core::mem::transmute_copy(&words)
            }
        }
        _ => if bytes == 0 { U::zeroed() } else { source.cast().read(0) },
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

/// Arrives at `barrier` once all the copies that this thread has started have landed. The thread
/// goes on meanwhile. Hopper only.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn arrive_on_landing(barrier: Barrier) {
    cfg_select! {
        // SAFETY: it touches only the barrier.
        target_os = "cuda" => unsafe {
            let barrier = crate::shared::address(barrier.as_ptr());
            asm!("cp.async.mbarrier.arrive.noinc.shared.b64 [{}];", in(reg32) barrier);
        },
        _ => {
            simulator::commit();
            simulator::wait(0);
            barrier.arrive();
        }
    }
}

/// Asks for the cache line that holds the start of `view` to be brought into the L2 cache.
#[inline]
pub fn prefetch<T: Pod>(_view: Global<T>) {
    #[cfg(target_os = "cuda")]
    // SAFETY: a prefetch changes nothing and cannot fault.
    unsafe {
        asm!("prefetch.global.L2 [{}];", in(reg64) _view.as_ptr() as usize, options(nomem));
    }
}
