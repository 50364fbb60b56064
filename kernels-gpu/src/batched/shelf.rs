//! The members of a warp, side by side in shared memory.

use super::team::{every, log2};
use bytemuck::Pod;
use cuda_std::{copy, prelude::*};

/// Chunks in one sweep over the banks.
const BANK_CHUNKS: u32 = 8;

/// So many chunks side by side make good use of the sectors of global memory.
const WIDE_ENOUGH: u32 = 4;

/// The shape of a [`Shelf`]. Its distances spread both the rows of a member and the members over
/// the banks.
#[derive(Clone, Copy)]
pub struct Spacing {
    lanes: u32,
    rows: u32,
    columns: u32,
    /// From one member to the next.
    stride: u32,
    pitch: u32,
}

impl Spacing {
    /// For members of `rows` x `columns`, in whole chunks, that `lanes` of a warp share.
    #[inline]
    pub fn new<T: Real>(rows: u32, columns: u32, lanes: u32) -> Self {
        let (chunk, shift) = (T::CHUNK as u32, log2(lanes));
        let (chunks, members) = (columns / chunk, warp::SIZE as u32 >> shift);
        let stride = match lanes < BANK_CHUNKS && chunks >= lanes {
            true => ((chunks + lanes - 1) >> shift | 1) << shift,
            false => chunks | 1,
        };
        let pitch = ((members - 1) * stride + chunks) | 1;
        Self { lanes, rows, columns, stride: stride * chunk, pitch: pitch * chunk }
    }

    /// The elements of a shelf.
    #[inline]
    pub fn len(self) -> usize {
        (self.rows * self.pitch) as usize
    }
}

/// Row `i` of a shelf holds row `i` of each member. In global memory the members lie one below
/// the other, and all threads copy together, so that their accesses are coalesced at any order.
#[derive(Clone, Copy)]
pub struct Shelf<T> {
    elements: Shared<T>,
    spacing: Spacing,
    /// This thread's index among those that copy, and their number.
    rank: u32,
    threads: u32,
}

impl<T: Real> Shelf<T> {
    #[inline]
    pub fn new(elements: Shared<T>, spacing: Spacing, rank: usize, threads: usize) -> Self {
        Self { elements, spacing, rank: rank as u32, threads: threads as u32 }
    }

    #[inline]
    pub fn members(self) -> usize {
        warp::SIZE >> log2(self.spacing.lanes)
    }

    #[inline]
    pub fn member(self, index: usize) -> Tile<T> {
        let Spacing { rows, columns, stride, pitch, .. } = self.spacing;
        let all = self.elements.matrix(rows as usize, pitch as usize, pitch as usize);
        all.block(0, (index as u32 * stride) as usize, rows as usize, columns as usize)
    }

    /// Sets every element to zero.
    #[inline]
    pub fn clear(self) {
        let chunks = self.elements.cast::<T::Chunk>();
        for index in every(self.rank, chunks.len() as u32, self.threads) {
            chunks.write(index, T::chunk(|_| T::ZERO));
        }
    }

    /// Starts copying members of `n` rows from `stack`.
    #[inline]
    pub fn load<H: Tier>(self, stack: Matrix<T>, n: u32) {
        match in_chunks(stack) {
            true => self.pair::<T::Chunk>(stack, n, |own, theirs| {
                copy::start::<H, T, T::Chunk>(own.cast(), theirs);
            }),
            false => self.pair::<T>(stack, n, copy::start::<H, T, T>),
        }
        copy::commit::<H>();
    }

    /// Copies members of `n` rows to `stack`, as far as it reaches.
    #[inline]
    pub fn store(self, stack: Matrix<T>, n: u32) {
        match in_chunks(stack) {
            true => self.pair::<T::Chunk>(stack, n, |own, theirs| {
                // Element by element, or the compiler would move it in halves.
                let chunk = own.cast::<T::Chunk>().read(0);
                theirs.cast().write(0, T::chunk(|e| chunk[e]));
            }),
            false => self.pair::<T>(stack, n, |own, theirs| theirs.write(0, own.read(0))),
        }
    }

    /// Visits this thread's pieces of the size of `U`, here and in `stack`.
    #[inline]
    fn pair<U: Pod>(self, stack: Matrix<T>, n: u32, visit: impl Fn(Shared<T>, Global<T>)) {
        let width = size_of::<U>() / size_of::<T>();
        let across = (stack.columns() / width) as u32;
        let Spacing { lanes, stride, pitch, .. } = self.spacing;
        if width > 1
            && lanes.min(across) >= WIDE_ENOUGH
            && self.threads == warp::SIZE as u32
            && n.is_multiple_of(4)
        {
            // A team's own accesses are wide enough, and need no divisions.
            let member = self.rank >> log2(lanes);
            let rows = if member * n < stack.rows() as u32 { n } else { 0 };
            for piece in every(self.rank & (lanes - 1), across, lanes) {
                let mut own =
                    self.member(member as usize).block(0, piece * width, rows as usize, width);
                let mut theirs = stack.corner((member * n) as usize, piece * width);
                for _ in every(0, rows, 4) {
                    (0..4).for_each(|i| visit(own.run(i, 0, width), theirs.run(i, 0, width)));
                    (own, theirs) = (own.corner(4, 0), theirs.corner(4, 0));
                }
            }
            return;
        }
        let (of_row, of_member) = (Quotient::by(across), Quotient::by(n));
        let visit_at = |index: u32| {
            let (row, piece) = of_row.of(index);
            let ((member, i), column) = (of_member.of(row), piece * width as u32);
            let own = self.elements.part((member * stride + i * pitch + column) as usize, width);
            visit(own, stack.run(row as usize, column as usize, width));
        };
        // Four at a time, so that their latencies overlap.
        let (mut index, end) = (self.rank, stack.rows() as u32 * across);
        while index + 3 * self.threads < end {
            (0..4).for_each(|i| visit_at(index + i * self.threads));
            index += 4 * self.threads;
        }
        every(index, end, self.threads).for_each(|index| visit_at(index as u32));
    }
}

#[inline]
fn in_chunks<T: Real>(stack: Matrix<T>) -> bool {
    stack.has_aligned_rows() && stack.columns().is_multiple_of(T::CHUNK)
}

/// Division by multiplication, for quotients of up to 1024 and numbers whose product with the divisor
/// is at most 2^21. It keeps to 32 bits: ptxas 13.0 miscompiles multiples of a product's high word.
#[derive(Clone, Copy)]
pub struct Quotient {
    divisor: u32,
    factor: u32,
}

impl Quotient {
    const SHIFT: u32 = 21;

    #[inline]
    pub fn by(divisor: u32) -> Self {
        Self { divisor, factor: ((1 << Self::SHIFT) - 1) / divisor.max(1) + 1 }
    }

    /// The quotient and the remainder.
    #[inline]
    pub fn of(self, number: u32) -> (u32, u32) {
        let quotient = (number * self.factor) >> Self::SHIFT;
        (quotient, number - quotient * self.divisor)
    }
}
