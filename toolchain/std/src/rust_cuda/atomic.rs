//! rust-cuda's atomics, on [`Atomic`]. Those for one block are those for the whole device.

use crate::{Atomic, thread::device_fence};
use core::{
    cell::UnsafeCell,
    sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst},
};
use pastey::paste;

/// Makes a relaxed `access` to the number at `place`, between the fences that give it `order`.
///
/// # Safety
/// `place` is valid and aligned, and other threads reach it only atomically meanwhile.
#[inline]
unsafe fn ordered<T, R>(place: *mut T, order: Ordering, access: impl FnOnce(&Atomic<T>) -> R) -> R {
    if matches!(order, Release | AcqRel | SeqCst) {
        mid::device_thread_fence(order);
    }
    let result = access(unsafe { &*place.cast() });
    if matches!(order, Acquire | AcqRel | SeqCst) {
        device_fence();
    }
    result
}

/// Defines the function `$name` with `_device` appended, and the same with `_block`.
macro_rules! scoped {
    ($name:ident($($parameters:tt)*) -> $result:ty = $body:expr) => { paste! {
        /// # Safety
        /// `place` is valid and aligned, and other threads reach it only atomically meanwhile.
        #[inline]
        pub unsafe fn [<$name _device>]($($parameters)*) -> $result {
            unsafe { $body }
        }
        pub use [<$name _device>] as [<$name _block>];
    }};
}

/// Calls `$define!(name, type, change)` for each operation with one operand.
macro_rules! operations {
    ($define:ident) => {
        operations!($define, wrapping_neg: u32 i32 u64 i64);
        operations!($define, neg: f32 f64);
        operations!($define, [min max and or xor], [u32 i32 u64 i64]);
    };
    ($define:ident, $negate:ident: $($ty:ident)*) => {$(
        $define!(add, $ty, Atomic::<$ty>::fetch_add);
        $define!(sub, $ty, |number: &Atomic<$ty>, value: $ty| number.fetch_add(value.$negate()));
        $define!(exch, $ty, Atomic::<$ty>::swap);
    )*};
    ($define:ident, [$($name:ident)*], $types:tt) => { $(operations!($define, $name, $types);)* };
    ($define:ident, $name:ident, [$($ty:ident)*]) => {
        paste! { $($define!($name, $ty, Atomic::<$ty>::[<fetch_ $name>]);)* }
    };
}

/// Atomic operations on pointers, which take their order as an argument. Each that changes a number
/// returns what it was.
pub mod mid {
    use super::*;
    use core::ops::Neg;
    pub use device_thread_fence as block_thread_fence;

    /// A fence among the threads of the device.
    #[inline]
    pub fn device_thread_fence(order: Ordering) {
        match order {
            Relaxed => {}
            // SAFETY: a fence changes no memory.
            #[cfg(target_os = "cuda")]
            SeqCst => unsafe { core::arch::asm!("fence.sc.gpu;") },
            _ => device_fence(),
        }
    }

    macro_rules! fetch {
        ($name:ident, $ty:ident, $change:expr) => {
            paste! { scoped! {
                [<atomic_fetch_ $name _ $ty>](place: *mut $ty, order: Ordering, value: $ty) -> $ty =
                    ordered(place, order, |number| $change(number, value))
            }}
        };
    }
    operations!(fetch);

    macro_rules! compare_and_swap {
        ($($ty:ident)*) => { paste! { $(scoped! {
            [<atomic_compare_and_swap_ $ty>](place: *mut $ty, current: $ty, new: $ty, order: Ordering)
                -> $ty = ordered(place, order, |number| number.compare_and_swap(current, new))
        })* }};
    }
    compare_and_swap!(u32 i32 u64 i64 f32 f64);

    macro_rules! load_and_store {
        ($($bits:literal $ty:ident)*) => { paste! { $(
            scoped! {
                [<atomic_load_ $bits>](place: *mut $ty, order: Ordering) -> $ty =
                    ordered(place, order, Atomic::<$ty>::load)
            }
            scoped! {
                [<atomic_store_ $bits>](place: *mut $ty, order: Ordering, value: $ty) -> () =
                    ordered(place, order, |number| number.store(value))
            }
        )* }};
    }
    load_and_store!(32 u32 64 u64);
}

/// The relaxed operations of [`mid`], with their order in their names.
pub mod intrinsics {
    use super::*;

    macro_rules! fetch {
        ($name:ident, $ty:ident, $change:expr) => {
            paste! { scoped! {
                [<atomic_fetch_ $name _relaxed_ $ty>](place: *mut $ty, value: $ty) -> $ty =
                    mid::[<atomic_fetch_ $name _ $ty _device>](place, Relaxed, value)
            }}
        };
    }
    operations!(fetch);

    macro_rules! compare_and_swap {
        ($($ty:ident)*) => { paste! { $(scoped! {
            [<atomic_fetch_cas_relaxed_ $ty>](place: *mut $ty, current: $ty, new: $ty) -> $ty =
                mid::[<atomic_compare_and_swap_ $ty _device>](place, current, new, Relaxed)
        })* }};
    }
    compare_and_swap!(u32 i32 u64 i64 f32 f64);
}

macro_rules! floats {
    ($($name:ident: $ty:ident)*) => { paste! { $(
        #[doc = concat!("An `", stringify!($ty), "` that many threads may update at once.")]
        #[repr(transparent)]
        pub struct $name(UnsafeCell<$ty>);
        pub use $name as [<Block $name>];

        // SAFETY, here and below: every access to the number is atomic.
        unsafe impl Sync for $name {}

        impl $name {
            /// One that holds `value`.
            pub const fn new(value: $ty) -> Self {
                Self(UnsafeCell::new(value))
            }

            /// The number, once no other thread can reach it.
            pub fn into_inner(self) -> $ty {
                self.0.into_inner()
            }

            /// The number.
            #[inline]
            pub fn load(&self, order: Ordering) -> $ty {
                unsafe { ordered(self.0.get(), order, Atomic::<$ty>::load) }
            }

            /// Sets the number.
            #[inline]
            pub fn store(&self, value: $ty, order: Ordering) {
                unsafe { ordered(self.0.get(), order, |number| number.store(value)) }
            }

            /// Adds `value`, and returns what the number was.
            #[inline]
            pub fn fetch_add(&self, value: $ty, order: Ordering) -> $ty {
                unsafe { ordered(self.0.get(), order, |number| number.fetch_add(value)) }
            }

            /// Subtracts `value`, and returns what the number was.
            #[inline]
            pub fn fetch_sub(&self, value: $ty, order: Ordering) -> $ty {
                self.fetch_add(-value, order)
            }
        }
    )* }};
}

floats!(AtomicF32: f32 AtomicF64: f64);
