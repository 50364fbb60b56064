//! Atomic accesses, through which the threads of one launch can talk.

use crate::{Global, Space, View, view::Access};
use bytemuck::Pod;
#[cfg(target_os = "cuda")]
use core::arch::asm;
use core::cell::UnsafeCell;

pub use crate::rust_cuda::atomic::*;

// SAFETY, for this file: the promise under which the view was made. The simulator runs one thread
// at a time, so there a plain access is atomic.

impl<T: Pod> Global<T> {
    /// Reads an element of up to 8 bytes that another thread may be writing. It orders nothing.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn load_relaxed(self, index: usize) -> T {
        #[cfg(not(target_os = "cuda"))]
        ferrowarp_simulator::poll();
        unsafe { self.element(index, Access::AtomicRead).read_volatile() }
    }

    /// Sets an element of up to 8 bytes that another thread may be reading. It orders nothing.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn store_relaxed(self, index: usize, value: T) {
        unsafe { self.element(index, Access::AtomicWrite).write_volatile(value) }
    }
}

impl Global<u32> {
    /// Adds `value` to an element, wrapping, and returns what it was. It orders nothing.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn fetch_add(self, index: usize, value: u32) -> u32 {
        self.atomic(index).fetch_add(value)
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

/// A number that many threads may update at once: a 32-bit or 64-bit integer or float.
///
/// A kernel takes a `&[Atomic<T>]` where the host passes a `&mut Buffer<T>`. No operation orders
/// other accesses; [`device_fence`](crate::thread::device_fence) does. Each that changes the
/// number returns what it was.
#[repr(transparent)]
pub struct Atomic<T>(UnsafeCell<T>);

impl<T: Pod, S: Space> View<T, S> {
    /// Element `index`, for atomic operations.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn atomic(&self, index: usize) -> &Atomic<T> {
        unsafe { &*self.element(index, Access::Address).cast() }
    }
}

impl<T: Pod> Atomic<T> {
    #[inline]
    fn view(&self) -> Global<T> {
        unsafe { Global::new(self.0.get(), 1) }
    }

    /// Replaces the number with `change` of it, on the simulator.
    #[cfg(not(target_os = "cuda"))]
    #[inline]
    #[track_caller]
    fn update(&self, change: impl FnOnce(T) -> T) -> T {
        let element = self.view().element(0, Access::Atomic);
        unsafe { element.replace(change(element.read())) }
    }
}

macro_rules! operation {
    ($(#[$doc:meta])* $name:ident($($operand:ident),+): $ty:ty, $register:ident, $ptx:expr, $change:expr $(, $spins:ident)?) => {
        $(#[$doc])*
        #[inline]
        #[cfg_attr(not(target_os = "cuda"), track_caller)]
        pub fn $name(&self, $($operand: $ty),+) -> $ty {
            cfg_select! {
                target_os = "cuda" => unsafe {
                    let old;
                    asm!(
                        concat!("atom.", $ptx, " {}, [{}]", $(", {", stringify!($operand), "}",)+ ";"),
                        out($register) old,
                        in(reg64) self.0.get(),
                        $($operand = in($register) $operand,)+
                    );
                    old
                },
                _ => {
                    $(ferrowarp_simulator::$spins();)?
                    self.update($change)
                }
            }
        }
    };
}

macro_rules! atomics {
    ($($ty:ident: $register:ident, $bits:literal, $sum:literal, $add:path $(, $ordered:literal)?;)*) => {$(
        impl Atomic<$ty> {
            /// The number.
            #[inline]
            #[cfg_attr(not(target_os = "cuda"), track_caller)]
            pub fn load(&self) -> $ty {
                self.view().load_relaxed(0)
            }

            /// Sets the number.
            #[inline]
            #[cfg_attr(not(target_os = "cuda"), track_caller)]
            pub fn store(&self, value: $ty) {
                self.view().store_relaxed(0, value);
            }

            operation! {
                /// Sets the number.
                swap(value): $ty, $register, concat!("exch.", $bits), |_| value, poll
            }
            operation! {
                /// Sets the number to `new` if it has the bits of `current`.
                compare_and_swap(current, new): $ty, $register, concat!("cas.", $bits),
                |old| if old.to_ne_bytes() == current.to_ne_bytes() { new } else { old }, poll
            }
            operation! {
                /// Adds `value`. Integers wrap, and a GPU takes a subnormal `f32` as zero.
                fetch_add(value): $ty, $register, concat!("add.", $sum), |old| $add(old, value)
            }
            $(
                operation! {
                    /// Keeps the smaller of the number and `value`.
                    fetch_min(value): $ty, $register, concat!("min.", $ordered), |old| old.min(value)
                }
                operation! {
                    /// Keeps the larger of the number and `value`.
                    fetch_max(value): $ty, $register, concat!("max.", $ordered), |old| old.max(value)
                }
                operation! {
                    /// Keeps the bits that `value` has too.
                    fetch_and(value): $ty, $register, concat!("and.", $bits), |old| old & value
                }
                operation! {
                    /// Sets the bits of `value`.
                    fetch_or(value): $ty, $register, concat!("or.", $bits), |old| old | value
                }
                operation! {
                    /// Flips the bits of `value`.
                    fetch_xor(value): $ty, $register, concat!("xor.", $bits), |old| old ^ value
                }
            )?
        }
    )*};
}

atomics! {
    u32: reg32, "b32", "u32", u32::wrapping_add, "u32";
    i32: reg32, "b32", "u32", i32::wrapping_add, "s32";
    u64: reg64, "b64", "u64", u64::wrapping_add, "u64";
    i64: reg64, "b64", "u64", i64::wrapping_add, "s64";
    f32: reg32, "b32", "f32", core::ops::Add::add;
    f64: reg64, "b64", "f64", core::ops::Add::add;
}
