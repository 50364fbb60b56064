//! Choosing a pivot, and dividing by it.

use bytemuck::{Pod, Zeroable};
use core::hint::cold_path;
use cuda_std::prelude::*;

/// The bits of a lane's number.
const LANE: u32 = 31;

/// The position of a row that can no longer be a pivot.
pub const RETIRED: u32 = u32::MAX;

/// A row's claim to be the pivot. The largest magnitude wins, NaN above all, and of equals the
/// lowest position.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(16))]
pub struct Candidate {
    /// The high word of the magnitude plus 32, so that zero can mean no row at all.
    pub(crate) high: u32,
    pub(crate) low: u32,
    /// Where the swaps so far would have put the row.
    pub(crate) position: u32,
    /// Where the row lies in memory.
    pub(crate) source: u32,
}

// SAFETY: four words fill the 16 bytes.
unsafe impl Zeroable for Candidate {}
unsafe impl Pod for Candidate {}

impl Candidate {
    pub(crate) const NONE: Self = Self { high: 0, low: 0, position: RETIRED, source: 0 };

    #[inline]
    pub(crate) fn new<T: Real>(value: T, position: u32, source: u32) -> Self {
        let [high, low] = value.magnitude_bits();
        Self { high: if position == RETIRED { 0 } else { high + LANE + 1 }, low, position, source }
    }

    #[inline]
    pub(crate) fn beats(self, other: Self) -> bool {
        let [own, theirs] = [self, other].map(|c| u64::from(c.high) << 32 | u64::from(c.low));
        (own > theirs) | (own == theirs) & (self.position < other.position)
    }

    #[inline]
    pub(crate) fn or_better(self, other: Self) -> Self {
        if other.beats(self) { other } else { self }
    }

    /// The lane with the best candidate of the warp.
    ///
    /// The leading bits nearly always decide, so they share a word with the lane. Ties show when
    /// the last of the leaders is not the first.
    #[inline]
    pub(crate) fn best_lane<H: Tier>(self) -> usize {
        let (lane, leading) = (warp::lane() as u32, self.high & !LANE);
        let last = warp::max::<H>(leading | lane);
        let first = warp::max::<H>(leading | lane ^ LANE) ^ LANE;
        if (last != first) & (last > LANE) {
            cold_path();
            let mut best = true;
            for word in [self.high, self.low, !self.position] {
                best &= warp::max::<H>(if best { word } else { 0 }) == word;
            }
            return warp::max::<H>(if best { lane } else { 0 }) as usize;
        }
        (first & LANE) as usize
    }
}

/// A number to divide by many times.
#[derive(Clone, Copy)]
pub struct Divisor<T> {
    pub value: T,
    pub reciprocal: T,
}

impl<T: Real> Divisor<T> {
    #[inline]
    pub fn new(value: T) -> Self {
        Self { value, reciprocal: value.reciprocal() }
    }

    /// `x / self`. A quotient that is a floating-point number comes out exactly.
    #[inline]
    pub fn divide(self, x: T) -> T {
        if self.value.has_reciprocal() {
            return self.divide_normal(x);
        }
        cold_path();
        x / self.value
    }

    /// The entries of L for the entries `column` below this pivot. Below a zero they are zero.
    #[inline]
    pub fn multipliers<const N: usize>(self, column: [T; N]) -> [T; N] {
        let mut quotients = column.map(|x| self.divide_normal(x));
        if !self.value.has_reciprocal() {
            cold_path();
            quotients =
                column.map(|x| if self.value == T::ZERO { T::ZERO } else { x / self.value });
        }
        quotients
    }

    #[inline]
    fn divide_normal(self, x: T) -> T {
        let estimate = x * self.reciprocal;
        (-estimate).mul_add(self.value, x).mul_add(self.reciprocal, estimate)
    }
}
