//! The layout in which tensor cores read shared memory.

use super::Half;
use crate::Shared;

/// The elements in a line of a [`Swizzled`] tile: 128 bytes, one for each byte of the banks.
pub const LINE: usize = 64;

/// The place of 16-byte chunk `chunk` within line `line`. Eight lines in a row keep the same chunk
/// in different banks.
#[inline]
pub const fn swizzle(line: usize, chunk: usize) -> usize {
    chunk ^ (line % 8)
}

/// An operand of a product: some rows of A, or some columns of B, over `DEPTH` values of k.
///
/// It is a row of slabs. A slab holds [`LINE`] of those rows or columns in `DEPTH` lines, whose
/// chunks are [`swizzle`]d. If `K_MAJOR`, a line runs along k, and `DEPTH` is [`LINE`]. If not,
/// each value of k has a line.
#[derive(Clone, Copy, Debug)]
pub struct Swizzled<T, const K_MAJOR: bool, const DEPTH: usize>(Shared<T>);

impl<T: Half, const K_MAJOR: bool, const DEPTH: usize> Swizzled<T, K_MAJOR, DEPTH> {
    /// The elements in a slab.
    pub const SLAB: usize = LINE * DEPTH;

    /// The tile in `elements`, which are whole slabs and aligned to 1024 bytes.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn new(elements: Shared<T>) -> Self {
        const { assert!(DEPTH.is_multiple_of(16) && (DEPTH == LINE || !K_MAJOR)) };
        check!(elements.as_ptr().addr().is_multiple_of(1024), "a misaligned swizzled tile");
        Self(elements)
    }

    /// The tile of `count` slabs from slab `first`.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn slabs(self, first: usize, count: usize) -> Self {
        Self(self.0.part(first * Self::SLAB, count * Self::SLAB))
    }

    /// The elements, in the order in which they lie.
    #[inline]
    pub fn elements(self) -> Shared<T> {
        self.0
    }

    /// The matrix descriptor of the 16 values of k from `k`, in a tile that is `_width` wide.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub(super) fn descriptor(self, k: usize, _width: usize) -> u64 {
        check!(self.0.len() == _width * DEPTH, "the product takes a tile that is {_width} wide");
        check!(k.is_multiple_of(16) && k < DEPTH, "no step starts at {k} in a depth of {DEPTH}");
        let start = cfg_select! {
            target_os = "cuda" => crate::shared::address(self.0.as_ptr()),
            _ => ferrowarp_simulator::hopper::shared_address(self.0.as_ptr()),
        };
        // All in units of 16 bytes. In a cluster an address has the block's rank above bit 18.
        let (step, slab) = if K_MAJOR { (k / 8, 1) } else { (k * LINE / 8, Self::SLAB / 8) };
        let low = (start >> 4 & 0x3fff) + (step | slab << 16) as u32;
        const EIGHT_LINES: u64 = (LINE as u64) << 32;
        const SWIZZLE_128: u64 = 1 << 62;
        SWIZZLE_128 | EIGHT_LINES | u64::from(low)
    }
}
