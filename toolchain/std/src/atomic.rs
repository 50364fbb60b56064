//! Atomic accesses to global memory, through which the blocks of one launch can talk.

use crate::{Global, view::Access};
use bytemuck::Pod;
#[cfg(target_os = "cuda")]
use core::arch::asm;

// SAFETY, for this file: the promise under which the view was made. The simulator runs one thread
// at a time, so there a plain access is atomic.

impl<T: Pod> Global<T> {
    /// Reads an element of up to 8 bytes that another thread may be writing. It orders nothing.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn load_relaxed(self, index: usize) -> T {
        #[cfg(not(target_os = "cuda"))]
        ferrowarp_simulator::poll();
        unsafe { self.element(index, Access::Atomic).read_volatile() }
    }

    /// Sets an element of up to 8 bytes that another thread may be reading. It orders nothing.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn store_relaxed(self, index: usize, value: T) {
        unsafe { self.element(index, Access::Atomic).write_volatile(value) }
    }
}

impl Global<u32> {
    /// Adds `value` to an element, wrapping, and returns what it was. It orders nothing.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn fetch_add(self, index: usize, value: u32) -> u32 {
        let element = self.element(index, Access::Atomic);
        cfg_select! {
            target_os = "cuda" => unsafe {
                let old;
                asm!("atom.global.add.u32 {}, [{}], {};", out(reg32) old, in(reg64) element, in(reg32) value);
                old
            },
            _ => unsafe { element.replace(element.read().wrapping_add(value)) },
        }
    }

    /// Adds `value` to an element, and publishes what this thread has written or seen.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn add_release(self, index: usize, value: u32) {
        let element = self.element(index, Access::Release);
        cfg_select! {
            target_os = "cuda" => unsafe {
                asm!("red.release.gpu.global.add.u32 [{}], {};", in(reg64) element, in(reg32) value);
            },
            _ => unsafe { element.write(element.read().wrapping_add(value)) },
        }
    }

    /// Reads an element, and sees what the releases that made its value published.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn load_acquire(self, index: usize) -> u32 {
        #[cfg(not(target_os = "cuda"))]
        ferrowarp_simulator::poll();
        let element = self.element(index, Access::Acquire);
        cfg_select! {
            target_os = "cuda" => unsafe {
                let value;
                asm!("ld.acquire.gpu.global.u32 {}, [{}];", out(reg32) value, in(reg64) element);
                value
            },
            _ => unsafe { element.read() },
        }
    }
}
