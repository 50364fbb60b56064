//! Copies of whole tiles from global to shared memory, which one thread starts (TMA).
//!
//! The bytes of a copy count towards a [`Barrier`], whose phase must be expecting them.

use super::{Bf16, LINE, Swizzled};
use crate::{Global, Shared, cluster::Barrier};
use bytemuck::{Pod, Zeroable};
#[cfg(not(target_os = "cuda"))]
use ferrowarp_simulator::hopper::bulk as simulator;
#[cfg(target_os = "cuda")]
use {crate::shared::address, core::arch::asm};

/// What the copy engine knows of a matrix of [`Bf16`]. The host makes it, and a kernel takes it by
/// reference.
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

/// Starts copying the [`LINE`] x [`LINE`] square at (`row`, `column`) of `source` to the one slab
/// of `target`, a row to a line. What lies outside the matrix arrives as zeros.
///
/// The square goes to `BLOCKS` blocks: this one, or all of the cluster. Each gets it in the same
/// place, and counts it on its own copy of `barrier`.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn copy_square<const K_MAJOR: bool, const BLOCKS: usize>(
    target: Swizzled<K_MAJOR, LINE>,
    source: &TensorMap,
    [row, column]: [usize; 2],
    barrier: Barrier,
) {
    check!(target.elements().len() == LINE * LINE, "a square fills exactly one slab");
    let target: *mut Bf16 = target.elements().as_ptr();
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
            _ => {
                let corner = [row, column];
                simulator::copy_square(target.cast(), &source.0, corner, barrier.as_ptr(), BLOCKS);
            }
        }
    }
}
