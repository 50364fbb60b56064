//! Copies of whole tiles from global to shared memory, which one thread starts (TMA).
//!
//! The bytes of a copy count towards a [`Barrier`], whose phase must be expecting them.

use crate::{Global, Shared, cluster::Barrier};
use bytemuck::{Pod, Zeroable};
#[cfg(not(target_os = "cuda"))]
use ferrowarp_simulator::hopper::bulk as simulator;
#[cfg(target_os = "cuda")]
use {crate::shared::address, core::arch::asm};

/// What the copy engine knows of a matrix. The host makes it, and a kernel takes it by reference.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(16))]
pub struct TensorMap(pub [u64; 16]);

// SAFETY: it is integers without padding.
unsafe impl Zeroable for TensorMap {}
unsafe impl Pod for TensorMap {}

/// Starts copying `source` to `target`. Both are aligned to 16 bytes, and have the same length,
/// which is a multiple of that.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn copy<T: Pod>(target: Shared<T>, source: Global<T>, barrier: Barrier) {
    check!(target.len() == source.len(), "a copy of {} into {}", source.len(), target.len());
    let (bytes, target, source) = (target.len() * size_of::<T>(), target.as_ptr(), source.as_ptr());
    // SAFETY: the promise under which the views were made.
    unsafe {
        cfg_select! {
            target_os = "cuda" => asm!(
                "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes",
                "[{}], [{}], {}, [{}];",
                in(reg32) address(target),
                in(reg64) source,
                in(reg32) bytes as u32,
                in(reg32) address(barrier.as_ptr()),
            ),
            _ => simulator::copy(target.cast(), source.cast(), bytes, barrier.as_ptr()),
        }
    }
}

/// Asks for `view` to be brought into the L2 cache. It is aligned to 16 bytes, and a multiple of
/// that long.
#[inline]
pub fn prefetch<T: Pod>(_view: Global<T>) {
    #[cfg(target_os = "cuda")]
    // SAFETY: a prefetch changes nothing.
    unsafe {
        asm!(
            "cp.async.bulk.prefetch.L2.global [{}], {};",
            in(reg64) _view.as_ptr() as usize,
            in(reg32) (_view.len() * size_of::<T>()) as u32,
            options(nomem),
        );
    }
}

/// The side of the squares that [`copy_square`] takes from a matrix of `T`: a line of 128 bytes.
pub const fn square_side<T>() -> usize {
    128 / size_of::<T>()
}

/// Starts copying the square at (`row`, `column`) of `source`, a map of elements of type `T`, to
/// `target`, which is aligned to 1024 bytes. A row becomes a line, whose chunks are
/// [`swizzle`](super::swizzle)d. What lies outside the matrix arrives as zeros.
///
/// The square goes to `BLOCKS` blocks: this one, or all of the cluster. Each gets it in the same
/// place, and counts it on its own copy of `barrier`.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn copy_square<T: Pod, const BLOCKS: usize>(
    target: Shared<T>,
    source: &TensorMap,
    [row, column]: [usize; 2],
    barrier: Barrier,
) {
    check!(target.len() == square_side::<T>().pow(2), "a square into {} elements", target.len());
    check!(target.as_ptr().addr().is_multiple_of(1024), "a square into a misaligned place");
    let target = target.as_ptr();
    // SAFETY: the promise under which the view and the map were made.
    unsafe {
        cfg_select! {
            target_os = "cuda" => {
                macro_rules! start {
                    ($suffix:literal, $mask:literal $(, $blocks:expr)?) => {
                        asm!(
                            concat!(
                                "cp.async.bulk.tensor.2d.shared::cluster.global",
                                ".mbarrier::complete_tx::bytes", $suffix,
                                " [{}], [{}, {{{}, {}}}], [{}]", $mask, ";"
                            ),
                            in(reg32) address(target),
                            in(reg64) source,
                            in(reg32) column as u32,
                            in(reg32) row as u32,
                            in(reg32) address(barrier.as_ptr()),
                            $(in(reg16) $blocks,)?
                        )
                    };
                }
                match BLOCKS {
                    1 => start!("", ""),
                    _ => start!(".multicast::cluster", ", {}", u16::MAX >> (16 - BLOCKS)),
                }
            }
            _ => simulator::copy_square(target, &source.0, [row, column], barrier.as_ptr(), BLOCKS),
        }
    }
}
