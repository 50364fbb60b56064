//! Operations among the 32 lanes of a warp. Unless one takes a mask, all lanes must call it.

use crate::{Real, Tier, thread};
#[cfg(target_os = "cuda")]
use core::arch::asm;
#[cfg(not(target_os = "cuda"))]
use ferrowarp_simulator::sync;

/// The lanes of a warp.
pub const SIZE: usize = 32;

/// The mask of all lanes.
pub const ALL: u32 = u32::MAX;

/// The thread's lane, in a one-dimensional block.
#[inline]
pub fn lane() -> usize {
    thread::rank() % SIZE
}

/// The warp's index in a one-dimensional block.
#[inline]
pub fn rank() -> usize {
    thread::rank() / SIZE
}

/// The whole warps of a one-dimensional block.
#[inline]
pub fn count() -> usize {
    thread::count() / SIZE
}

/// Waits for the lanes in `mask`. What each wrote before, all can read after.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn sync_warp(mask: u32) {
    cfg_select! {
        // SAFETY: a barrier touches no memory.
        target_os = "cuda" => unsafe { asm!("bar.warp.sync {};", in(reg32) mask) },
        _ => sync::warp(mask, &mut (), |_| {}),
    }
}

/// The `value` of lane `source`, modulo 32. `T` is 4 or 8 bytes long.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn shuffle<T: bytemuck::Pod>(value: T, source: usize) -> T {
    const { assert!(size_of::<T>() == 4 || size_of::<T>() == 8) };
    cfg_select! {
        target_os = "cuda" => {
            let word = |mut word: u32| {
                // SAFETY: the instruction touches only registers.
                unsafe {
                    asm!(
                        "shfl.sync.idx.b32 {0}, {0}, {1}, 31, -1;",
                        inout(reg32) word,
                        in(reg32) source as u32,
                        options(nomem),
                    );
                }
                word
            };
            match size_of::<T>() {
                4 => bytemuck::cast(word(bytemuck::cast(value))),
                _ => {
                    let bits: u64 = bytemuck::cast(value);
                    let [low, high] = [bits as u32, (bits >> 32) as u32].map(word);
                    bytemuck::cast(u64::from(high) << 32 | u64::from(low))
                }
            }
        }
        _ => {
            let mut operand = (value, source % SIZE);
            sync::warp(ALL, &mut operand, |lanes| {
                let mut values = [None; SIZE];
                lanes.for_each(|lane, (value, _)| values[lane] = Some(*value));
                lanes.for_each(|_, (value, source)| *value = values[*source].unwrap_or(*value));
            });
            operand.0
        }
    }
}

/// The mask of the lanes whose `vote` is true.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn ballot(vote: bool) -> u32 {
    cfg_select! {
        target_os = "cuda" => {
            let mask;
            // SAFETY: the instructions touch only registers.
            unsafe {
                asm!(
                    "{{ .reg .pred p; setp.ne.u32 p, {}, 0; vote.sync.ballot.b32 {}, p, -1; }}",
                    in(reg32) u32::from(vote),
                    out(reg32) mask,
                    options(nomem),
                );
            }
            mask
        }
        _ => reduce(u32::from(vote) << ferrowarp_simulator::place().lane, |a, b| a | b),
    }
}

/// Combines the values of all lanes in a fixed order, and gives every lane the result.
/// `combine` must be commutative.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn reduce<T: bytemuck::Pod>(mut value: T, combine: impl Fn(T, T) -> T) -> T {
    cfg_select! {
        target_os = "cuda" => {
            for distance in [16, 8, 4, 2, 1] {
                value = combine(value, shuffle(value, lane() ^ distance));
            }
        }
        _ => sync::warp(ALL, &mut value, |lanes| {
            let mut values = [None; SIZE];
            lanes.for_each(|lane, value| values[lane] = Some(*value));
            for distance in [16, 8, 4, 2, 1] {
                for lane in 0..distance {
                    let pair = values[lane].into_iter().chain(values[lane + distance]);
                    values[lane] = pair.reduce(&combine);
                }
            }
            lanes.for_each(|_, value| *value = values[0].unwrap_or(*value));
        }),
    }
    value
}

/// The sum of the values of all lanes.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn sum<T: Real>(value: T) -> T {
    reduce(value, |a, b| a + b)
}

/// The largest `value` of any lane. On Hopper it is one instruction.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn max<H: Tier>(value: u32) -> u32 {
    #[cfg(target_os = "cuda")]
    if H::HOPPER {
        let most;
        // SAFETY: the instruction touches only registers.
        unsafe {
            asm!("redux.sync.max.u32 {}, {}, -1;", out(reg32) most, in(reg32) value, options(nomem));
        }
        return most;
    }
    reduce(value, u32::max)
}
