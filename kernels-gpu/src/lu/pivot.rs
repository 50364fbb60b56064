//! Choosing a pivot, and dividing by it.

use bytemuck::{Pod, Zeroable};
use core::{array, hint::cold_path};
use cuda_std::prelude::*;

/// The last bits of a high word, which a [`Guess`] gives up for a row's number.
const INDEX: u32 = 127;

/// The position of a row that can no longer be a pivot.
pub const RETIRED: u32 = u32::MAX;

/// A row's claim to be the pivot. The largest magnitude wins, NaN above all, and of equals the
/// lowest position.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(16))]
pub struct Candidate {
    /// The high word of the magnitude plus 128, so that zero can mean no row at all.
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
        Self { high: if position == RETIRED { 0 } else { high + INDEX + 1 }, low, position, source }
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
    #[inline]
    pub(crate) fn best_lane<H: Tier>(self) -> usize {
        let guess = Guess::among::<H>([self.high], warp::lane());
        if guess.is_tied() {
            cold_path();
            return self.best_lane_of_tie::<H>();
        }
        guess.index()
    }

    /// [`Candidate::best_lane`], word by word.
    #[inline]
    pub(crate) fn best_lane_of_tie<H: Tier>(self) -> usize {
        let mut best = true;
        for word in [self.high, self.low, !self.position] {
            best &= warp::max::<H>(if best { word } else { 0 }) == word;
        }
        warp::max::<H>(if best { warp::lane() as u32 } else { 0 }) as usize
    }
}

/// The best of a warp's candidates by their leading bits alone. Those nearly always decide, and
/// they share a word with the row's number, so one reduction finds it.
#[derive(Clone, Copy)]
pub struct Guess<const N: usize> {
    keys: [u32; N],
    best: u32,
}

impl<const N: usize> Guess<N> {
    /// Each lane has the high words of up to four candidates.
    #[inline]
    pub fn among<H: Tier>(highs: [u32; N], lane: usize) -> Self {
        let keys = array::from_fn(|r| highs[r] & !INDEX | (lane + r * warp::SIZE) as u32);
        Self { keys, best: warp::max::<H>(keys.into_iter().fold(0, u32::max)) }
    }

    /// The guess that is certain of candidate 0, which has the leading bits of `word`.
    #[inline]
    pub fn sole(word: u32) -> Self {
        Self { keys: [0; N], best: word & !INDEX }
    }

    /// The guess as one word, to compare with other warps': the leading bits, then `number`.
    #[inline]
    pub fn word(self, number: usize) -> u32 {
        self.best & !INDEX | number as u32
    }

    /// 32 times the best one's place in its lane, plus that lane.
    #[inline]
    pub fn index(self) -> usize {
        (self.best & INDEX) as usize
    }

    /// Whether another has the same leading bits, so that the guess may be wrong. All lanes ask.
    #[inline]
    pub fn is_tied(self) -> bool {
        warp::ballot(self.has_rival(self.best, true)) != 0
    }

    /// Whether a candidate of this lane has the leading bits of `word`, which no guess exceeds. If
    /// the word is this warp's `own`, its best one does not count.
    #[inline]
    pub fn has_rival(self, word: u32, own: bool) -> bool {
        let rival =
            |key: u32| !(own & (key == self.best)) & (key >= (word & !INDEX).max(INDEX + 1));
        self.keys.into_iter().fold(false, |any, key| any | rival(key))
    }

    /// [`Real::has_reciprocal`] of the best one.
    #[inline]
    pub fn has_reciprocal<T: Real>(self) -> bool {
        let [least, most] =
            [T::MIN_POSITIVE, T::ONE / T::MIN_POSITIVE].map(|x| Candidate::new(x, 0, 0).high);
        (least..most).contains(&self.best)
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

    /// [`Divisor::divide`], where the divisor is known to have a reciprocal.
    #[inline]
    pub fn divide_normal(self, x: T) -> T {
        let estimate = x * self.reciprocal;
        (-estimate).mul_add(self.value, x).mul_add(self.reciprocal, estimate)
    }
}
