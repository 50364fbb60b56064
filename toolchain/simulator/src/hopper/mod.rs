//! Hopper's bulk copies (TMA) and warpgroup products (`wgmma`).

pub mod bulk;
pub mod wgmma;

pub use half::f16;

use crate::memory;

/// The form in which instructions take an address in the running block's shared memory.
pub fn shared_address<T>(pointer: *mut T) -> u32 {
    (pointer.addr() - memory::dynamic_shared().addr()) as u32
}

/// Where the byte at `address` lies under the 128-byte swizzle.
fn swizzle(address: usize) -> usize {
    address ^ (address >> 3 & 0x70)
}
