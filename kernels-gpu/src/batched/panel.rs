//! Eliminating a few columns whose rows lie in the registers of a team.
//!
//! A row stays in its thread until it is the pivot. It is then written to its final place in shared
//! memory, and that is also how the other threads learn it.

use super::{
    scaling::key,
    team::Team,
    triangle::{read_line, write_line},
};
use crate::lu::pivot::Divisor;
use core::{array, hint::cold_path};
use cuda_std::prelude::*;

/// The most rows that a thread holds.
pub const MOST_ROWS: usize = 4;

/// The bits of a row's number in a [`Tag`].
const BITS: u32 = 10;

/// The largest order that the batched kernels take.
pub const LARGEST_ORDER: usize = 1 << BITS;

/// Three numbers of a row. Tags order as their positions do.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Tag(u32);

impl Tag {
    /// Stands for a row that can no longer be a pivot.
    const RETIRED: Self = Self(u32::MAX);

    #[inline]
    pub fn new(position: usize, origin: usize, source: usize) -> Self {
        Self((position as u32) << (2 * BITS) | (origin as u32) << BITS | source as u32)
    }

    /// Where LAPACK's swaps have put the row. For a pivot, where they had put it before its step.
    #[inline]
    pub fn position(self) -> usize {
        (self.0 >> (2 * BITS)) as usize
    }

    /// This tag with the position of `other`.
    #[inline]
    fn at(self, other: Self) -> Self {
        const POSITION: u32 = u32::MAX << (2 * BITS);
        Self(self.0 & !POSITION | other.0 & POSITION)
    }

    /// Where the row lies in the original matrix.
    #[inline]
    pub fn origin(self) -> usize {
        (self.0 >> BITS) as usize % LARGEST_ORDER
    }

    /// Where the row lay before the latest panel.
    #[inline]
    pub fn source(self) -> usize {
        self.0 as usize % LARGEST_ORDER
    }
}

/// The tag of each row of a member, padding included.
#[derive(Clone, Copy)]
pub struct Tags(pub Shared<u32>);

impl Tags {
    /// Tags the rows as they lie. A [`Team::sync`] must follow.
    #[inline]
    pub fn reset(self, team: impl Team) {
        team.share(self.0.len() as u32).for_each(|i| self.set(i, Tag::new(i, i, i)));
    }

    #[inline]
    pub fn get(self, row: usize) -> Tag {
        Tag(self.0.read(row))
    }

    #[inline]
    pub fn set(self, row: usize, tag: Tag) {
        self.0.write(row, tag.0);
    }
}

/// Factors rows `top..n` of `panel`, which has `WIDTH` columns, and leaves them and their tags in
/// their new order. The team holds them all, `ROWS` to a thread. A [`Team::sync`] must come before
/// and after.
#[inline]
pub fn factor<T: Real, const WIDTH: usize, const ROWS: usize>(
    team: impl Team,
    panel: Tile<T>,
    tags: Tags,
    top: u32,
    n: u32,
) {
    let mut rows = [[T::ZERO; WIDTH]; ROWS];
    let mut own = [Tag::RETIRED; ROWS];
    for r in 0..ROWS {
        let place = top + team.rank() + r as u32 * team.size();
        let i = place.min(n - 1) as usize;
        read_line(panel, i, 0, &mut rows[r]);
        own[r] = if place < n { Tag::new(i, tags.get(i).origin(), i) } else { Tag::RETIRED };
    }
    team.sync();

    for k in 0..WIDTH {
        let step = (top + k as u32) as usize;
        if k > 0 && k as u32 >= n - top {
            return;
        }
        // The key of a retired row is negative.
        let mut keys: [_; ROWS] = array::from_fn(|r| (key(rows[r][k]) | own[r].0 & 1 << 31) as i32);
        let (mut best, doubt) = team.contest(keys, has_reciprocal::<T>);
        // The pivot and its column are scaled until it has a reciprocal. A zero counts as a one.
        let (mut scale, mut offset) = (T::ONE, T::ZERO);
        if doubt {
            cold_path();
            let (low, tag) =
                break_tie::<T, ROWS>(team, |r| (keys[r] as u32 == best, rows[r][k], own[r]));
            if !has_reciprocal::<T>(best) {
                scale = if best < key(T::ONE) { T::ONE / T::EPSILON } else { T::EPSILON };
                offset = if best | low == 0 { T::ONE } else { T::ZERO };
            }
            for r in 0..ROWS {
                rows[r][k] *= if own[r] == tag { T::ONE } else { scale };
                keys[r] = own[r].0 as i32;
            }
            best = tag.0;
        }
        for r in 0..ROWS {
            if keys[r] as u32 == best {
                write_line(panel, step, 0, &rows[r]);
                tags.set(step, own[r]);
                own[r] = Tag::RETIRED;
            }
        }
        team.sync();

        let mut pivot = [T::ZERO; WIDTH];
        read_line(panel, step, 0, &mut pivot);
        let vacated = tags.get(step);
        let divisor = Divisor::new(pivot[k].mul_add(scale, offset));
        for r in 0..ROWS {
            // The row that stood at the top takes the pivot's place.
            if own[r] < Tag::new(step + 1, 0, 0) {
                own[r] = own[r].at(vacated);
            }
            rows[r][k] = divisor.divide_normal(rows[r][k]);
            for j in 0..WIDTH {
                if j > k {
                    rows[r][j] = (-rows[r][k]).mul_add(pivot[j], rows[r][j]);
                }
            }
        }
    }
    for r in 0..ROWS {
        if own[r] != Tag::RETIRED {
            write_line(panel, own[r].position(), 0, &rows[r]);
            tags.set(own[r].position(), own[r]);
        }
    }
}

/// [`Real::has_reciprocal`], for a number's key.
#[inline]
fn has_reciprocal<T: Real>(size: u32) -> bool {
    (key(T::MIN_POSITIVE)..key(T::ONE / T::MIN_POSITIVE)).contains(&size)
}

/// Of the rows whose keys tie, the one of the largest magnitude and then the lowest position: the low
/// word of that magnitude, and its tag. `row` tells whether a row ties, its element and its tag.
#[inline]
fn break_tie<T: Real, const ROWS: usize>(
    team: impl Team,
    row: impl Fn(usize) -> (bool, T, Tag),
) -> (u32, Tag) {
    let own = (0..ROWS).map(row).fold(0, |best, (ties, value, tag)| {
        let claim = u64::from(value.magnitude_bits()[1]) << 32 | u64::from(!tag.0);
        if ties { claim.max(best) } else { best }
    });
    let [best] = team.reduce(1, [own], u64::max);
    ((best >> 32) as u32, Tag(!best as u32))
}
