//! A block's shared memory.

use crate::{Shared, Tile};
use bytemuck::Pod;
#[cfg(not(target_os = "cuda"))]
#[doc(hidden)]
pub use ferrowarp_simulator::statics::{Static, register};

/// A `*mut $ty` to `$len` elements of shared memory, which start with arbitrary bytes.
#[macro_export]
macro_rules! shared_array {
    ($ty:ty; $len:expr) => {{
        #[$crate::address_space(shared)]
        static mut ARRAY: ::core::mem::MaybeUninit<[$ty; $len]> =
            ::core::mem::MaybeUninit::uninit();
        (&raw mut ARRAY).cast::<$ty>()
    }};
}

#[cfg(target_os = "cuda")]
// The builder defines these two, because Rust has no address spaces.
unsafe extern "C" {
    safe fn __ferrowarp_dynamic_shared() -> *mut u8;
    safe fn __ferrowarp_shared_address(generic: *mut u8) -> u32;
}

/// The start of the block's dynamic shared memory, aligned to 1024 bytes.
#[inline]
pub fn dynamic_shared_mem<T>() -> *mut T {
    cfg_select! {
        target_os = "cuda" => __ferrowarp_dynamic_shared().cast(),
        _ => ferrowarp_simulator::memory::dynamic_shared().cast(),
    }
}

/// The form in which PTX instructions take an address in shared memory.
#[cfg(target_os = "cuda")]
#[inline]
pub(crate) fn address<T>(pointer: *mut T) -> u32 {
    __ferrowarp_shared_address(pointer.cast())
}

/// Hands out the block's dynamic shared memory, piece by piece. Every thread makes its own arena
/// and takes the same pieces in the same order, so all get the same views.
#[derive(Debug)]
pub struct Arena {
    used: usize,
}

impl Arena {
    /// An arena over all of the block's dynamic shared memory.
    ///
    /// # Safety
    /// The launch gives the block room for every piece, each padded to 16 bytes, and the caller
    /// answers for every access through the views.
    #[inline]
    pub unsafe fn new() -> Self {
        Self { used: 0 }
    }

    /// The next `len` elements, aligned to 16 bytes and not initialised.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn take<T: Pod>(&mut self, len: usize) -> Shared<T> {
        let start = dynamic_shared_mem::<u8>().wrapping_add(self.used);
        self.used += bytes::<T>(len);
        check!(
            self.used <= ferrowarp_simulator::shape().shared_bytes,
            "{} bytes of shared memory are taken, but the launch has {}",
            self.used,
            ferrowarp_simulator::shape().shared_bytes
        );
        // SAFETY: the contract of `new`.
        unsafe { Shared::new(start.cast(), len) }
    }

    /// The next `rows * pitch` elements, as a tile whose rows start `pitch` elements apart.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn tile<T: Pod>(&mut self, rows: usize, columns: usize, pitch: usize) -> Tile<T> {
        self.take(rows * pitch).matrix(rows, columns, pitch)
    }
}

/// The room that [`Arena::take`] uses for `len` elements.
#[inline]
pub const fn bytes<T>(len: usize) -> usize {
    (len * size_of::<T>()).next_multiple_of(16)
}
