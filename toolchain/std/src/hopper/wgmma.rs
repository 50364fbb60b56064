//! Products that the four warps of a warpgroup make together, straight from shared memory.

use super::{Half, Swizzled};
#[cfg(target_os = "cuda")]
use core::arch::asm;
#[cfg(not(target_os = "cuda"))]
use ferrowarp_simulator::hopper::wgmma as simulator;

/// A 64 x `2 * N` matrix of `f32` in a warpgroup's registers, `N` to a thread.
///
/// All its threads make the same calls: [`begin`](Self::begin), some products,
/// [`commit`](Self::commit), and later a [`wait`](Self::wait).
///
/// With `g = lane / 4` and `t = lane % 4`, value `i` of a thread in warp `w` of the group is in row
/// `16 * w + g + i / 2 % 2 * 8` and column `i / 4 * 8 + 2 * t + i % 2`.
pub struct Accumulator<const N: usize> {
    values: [f32; N],
    #[cfg(not(target_os = "cuda"))]
    queue: simulator::Queue,
}

/// The sizes of [`Accumulator`] that there is an instruction for.
pub trait Instruction {
    /// Starts the product of two matrix descriptors.
    #[doc(hidden)]
    #[cfg(target_os = "cuda")]
    fn start<T: Half, const A: bool, const B: bool>(&mut self, a: u64, b: u64, add: bool);

    /// Keeps the compiler from moving a use of the values across this point.
    #[doc(hidden)]
    #[cfg(target_os = "cuda")]
    fn pin(&mut self);
}

// SAFETY, for this file: the instructions touch only their registers and the tiles.
impl<const N: usize> Accumulator<N>
where
    Self: Instruction,
{
    /// Zeros.
    #[inline]
    pub fn zeros() -> Self {
        Self {
            values: const { [0.0; N] },
            #[cfg(not(target_os = "cuda"))]
            queue: simulator::Queue::default(),
        }
    }

    /// Opens a group of products.
    #[inline]
    pub fn begin(&mut self) {
        cfg_select! {
            target_os = "cuda" => {
                self.pin();
                unsafe { asm!("wgmma.fence.sync.aligned;") }
            }
            _ => self.queue.begin(),
        }
    }

    /// Starts `self = a * b`, or `self += a * b` if `add`, over the 16 values of k from `k`. `a` is
    /// 64 wide and `b` is `2 * N` wide, and neither may change until the wait.
    ///
    /// The products are exact. They and the old value are cut to two bits below the last of the
    /// largest, and their sum is rounded towards zero.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn multiply<T: Half, const A: bool, const B: bool, const DEPTH: usize>(
        &mut self,
        a: Swizzled<T, A, DEPTH>,
        b: Swizzled<T, B, DEPTH>,
        k: usize,
        add: bool,
    ) {
        let (a, b) = (a.descriptor(k, 64), b.descriptor(k, 2 * N));
        cfg_select! {
            target_os = "cuda" => self.start::<T, A, B>(a, b, add),
            _ => self.queue.start([(a, A), (b, B)], T::BRAIN, add),
        }
    }

    /// Closes the group.
    #[inline]
    pub fn commit(&mut self) {
        cfg_select! {
            target_os = "cuda" => unsafe { asm!("wgmma.commit_group.sync.aligned;") },
            _ => self.queue.commit(),
        }
    }

    /// Waits for all groups but the newest `PENDING`.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn wait<const PENDING: usize>(&mut self) {
        cfg_select! {
            target_os = "cuda" => {
                unsafe { asm!("wgmma.wait_group.sync.aligned {};", const PENDING) };
                self.pin();
            }
            _ => self.queue.wait(PENDING, &mut self.values),
        }
    }

    /// This thread's values, once no product is under way.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn values(&self) -> &[f32; N] {
        check!(self.queue.is_empty(), "a read of an accumulator before the wait for its products");
        &self.values
    }
}

/// An instruction names every register, so each size needs a text of its own.
macro_rules! instruction {
    (@next $register:literal) => { ", {}" };
    ($size:literal, $shape:literal, $($register:literal)*) => {
        impl Instruction for Accumulator<$size> {
            #[cfg(target_os = "cuda")]
            #[inline]
            fn start<T: Half, const A: bool, const B: bool>(&mut self, a: u64, b: u64, add: bool) {
                macro_rules! start {
                    ($types:literal) => {
                        asm!(
                            "{{ .reg .pred sum; setp.ne.u32 sum, {}, 0;",
                            concat!("wgmma.mma_async.sync.aligned.", $shape, $types),
                            concat!("{{{}", $(instruction!(@next $register),)* "}},"),
                            "{}, {}, sum, 1, 1, {}, {}; }}",
                            in(reg32) u32::from(add),
                            inout(reg32) self.values[0],
                            $(inout(reg32) self.values[$register],)*
                            in(reg64) a,
                            in(reg64) b,
                            const !A as u32,
                            const !B as u32,
                        )
                    };
                }
                unsafe { if T::BRAIN { start!(".f32.bf16.bf16") } else { start!(".f32.f16.f16") } }
            }

            #[cfg(target_os = "cuda")]
            #[inline]
            fn pin(&mut self) {
                unsafe {
                    asm!(
                        concat!("// {}", $(instruction!(@next $register)),*),
                        inout(reg32) self.values[0],
                        $(inout(reg32) self.values[$register],)*
                    );
                }
            }
        }
    };
}

instruction! {
    64, "m64n128k16",
    1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34
    35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63
}

instruction! {
    128, "m64n256k16",
    1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34
    35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64 65
    66 67 68 69 70 71 72 73 74 75 76 77 78 79 80 81 82 83 84 85 86 87 88 89 90 91 92 93 94 95 96
    97 98 99 100 101 102 103 104 105 106 107 108 109 110 111 112 113 114 115 116 117 118 119 120
    121 122 123 124 125 126 127
}
