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

/// The thread's lane, in a block of any shape.
#[inline]
pub fn lane_id() -> u32 {
    thread::in_block().0 % SIZE as u32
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
        _ => sync::lanes(mask),
    }
}

/// The `value` of lane `source`, modulo 32. `T` is 4 or 8 bytes long.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn shuffle<T: bytemuck::Pod>(value: T, source: usize) -> T {
    shuffle_among(ALL, value, source)
}

#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
fn shuffle_among<T: bytemuck::Pod>(mask: u32, value: T, source: usize) -> T {
    const { assert!(size_of::<T>() == 4 || size_of::<T>() == 8) };
    cfg_select! {
        target_os = "cuda" => {
            let word = |mut word: u32| {
                // SAFETY: the instruction touches only registers.
                unsafe {
                    asm!(
                        "shfl.sync.idx.b32 {0}, {0}, {1}, 31, {2};",
                        inout(reg32) word,
                        in(reg32) source as u32,
                        in(reg32) mask,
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
            sync::warp(mask, &mut operand, |lanes| {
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
    warp_vote_ballot(ALL, vote)
}

/// The mask of the lanes in `mask` whose `vote` is true.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn warp_vote_ballot(mask: u32, vote: bool) -> u32 {
    cfg_select! {
        target_os = "cuda" => {
            let votes;
            // SAFETY: the instructions touch only registers.
            unsafe {
                asm!(
                    "{{ .reg .pred p; setp.ne.u32 p, {}, 0; vote.sync.ballot.b32 {}, p, {}; }}",
                    in(reg32) u32::from(vote),
                    out(reg32) votes,
                    in(reg32) mask,
                    options(nomem),
                );
            }
            votes
        }
        _ => {
            let mut operand = (vote, 0);
            sync::warp(mask, &mut operand, |lanes| {
                let mut all = 0;
                lanes.for_each(|lane, (vote, _)| all |= u32::from(*vote) << lane);
                lanes.for_each(|_, (_, votes)| *votes = all);
            });
            operand.1
        }
    }
}

/// Whether any lane in `mask` votes true.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn warp_vote_any(mask: u32, vote: bool) -> bool {
    warp_vote_ballot(mask, vote) != 0
}

/// Whether all lanes in `mask` vote true.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn warp_vote_all(mask: u32, vote: bool) -> bool {
    !warp_vote_any(mask, !vote)
}

macro_rules! shuffles {
    ($($(#[$doc:meta])* $name:ident($operand:ident) = |$own:pat, $first:pat, $width:pat_param| $source:expr;)*) => {$(
        $(#[$doc])*
        ///
        /// The lanes in `mask` call it, in groups of `width`, a power of two up to 32. Where the
        /// source is outside its group a lane keeps its value, and the flag is false.
        #[inline]
        #[cfg_attr(not(target_os = "cuda"), track_caller)]
        pub fn $name<T: bytemuck::Pod>(mask: u32, value: T, $operand: u32, width: u32) -> (T, bool) {
            assert!(width.is_power_of_two() && width <= 32, "a width is a power of two up to 32");
            let own = lane_id();
            let ($own, $first, $width) = (own, own & !(width - 1), width);
            let source: Option<u32> = $source;
            (shuffle_among(mask, value, source.unwrap_or(own) as usize), source.is_some())
        }
    )*};
}

shuffles! {
    /// The `value` of the lane `delta` below.
    warp_shuffle_up(delta) = |own, first, _| own.checked_sub(delta).filter(|&lane| lane >= first);
    /// The `value` of the lane `delta` above.
    warp_shuffle_down(delta) =
        |own, first, width| own.checked_add(delta).filter(|&lane| lane < first + width);
    /// The `value` of lane `index` of the group, modulo its width.
    warp_shuffle_idx(index) = |_, first, width| Some(first | index & (width - 1));
    /// The `value` of the lane whose number differs in `bits`. As in CUDA, it may be in an earlier
    /// group.
    warp_shuffle_xor(bits) = |own, first, width| Some(own ^ bits).filter(|&lane| lane < first + width);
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
