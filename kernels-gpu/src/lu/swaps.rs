//! A panel's row swaps, made all at once.

use super::PANEL_WIDTH;
use cuda_std::{Chunk, prelude::*};

/// A swap touches two rows.
const MOVES: usize = 2 * PANEL_WIDTH;

/// The rows that one thread carries, a chunk of each.
pub const CARRIED: usize = 16;

/// Where a swap of rows `step` and `pivot` takes `row`.
pub fn swapped(row: u32, step: u32, pivot: u32) -> u32 {
    let other = if row == pivot { step } else { row };
    if row == step { pivot } else { other }
}

/// Tells the compiler that the rows of `a` are contiguous, and that 32 bits hold its sizes.
pub fn compact<T: Real>(a: Matrix<T>) -> Matrix<T> {
    let [rows, columns, pitch] =
        [a.rows(), a.columns(), a.row_major().strides()[0] as usize].map(|n| n as u32 as usize);
    // SAFETY: the elements are those of `a`.
    unsafe { Matrix::new(a.as_ptr(), [rows, columns], [pitch as isize, 1]) }
}

/// The moves that up to [`PANEL_WIDTH`] swaps add up to, as pairs of rows: from and to.
#[derive(Clone, Copy)]
pub struct Swaps(Shared<u64>);

impl Swaps {
    pub const SHARED_BYTES: usize = shared::bytes::<u64>(MOVES);

    pub fn new(arena: &mut shared::Arena) -> Self {
        Self(arena.take(MOVES))
    }

    /// Notes that `count` swaps bring row `source` to row `k`, and row `k` to row `target`. Only
    /// the first `count` rows can move down, so all k below [`PANEL_WIDTH`] tell everything.
    pub fn set(self, k: usize, count: usize, source: u32, target: u32) {
        let pair = |from: u32, to: u32, moves| {
            if moves { u64::from(from) << 32 | u64::from(to) } else { 0 }
        };
        self.0.write(k, pair(source, k as u32, k < count));
        self.0.write(PANEL_WIDTH + k, pair(k as u32, target, k < count && target >= count as u32));
    }

    /// [`Swaps::set`] for the first `count` of `pivots`, by undoing the swaps and by making them.
    /// The later pivots swap nothing.
    pub fn plan(self, k: usize, count: usize, pivots: Shared<u32>) {
        let (fours, groups) = (pivots.cast::<Chunk<f32, 4>>(), count.div_ceil(4) as u32);
        let (mut source, mut target) = (k as u32, k as u32);
        for early in 0..groups {
            let late = groups - 1 - early;
            let [first, last]: [[u32; 4]; 2] =
                [early, late].map(|group| bytemuck::cast(fours.read(group as usize)));
            for i in 0..4 {
                target = swapped(target, 4 * early + i, first[i as usize]);
                source = swapped(source, 4 * late + 3 - i, last[3 - i as usize]);
            }
        }
        self.set(k, count, source, target);
    }

    /// The columns that [`Swaps::apply`] takes in a block of `threads`.
    pub const fn strip<T: Real>(threads: usize) -> usize {
        threads * CARRIED / MOVES * T::CHUNK
    }

    /// Moves the rows in the first strip of `a`, whose rows are aligned and whole chunks. The block
    /// has 128 or 256 threads.
    pub fn apply<T: Real>(self, a: Matrix<T>) {
        let a = compact(a);
        let shift = (Self::strip::<T>(thread::count()) / T::CHUNK).trailing_zeros();
        let (group, column) =
            (thread::rank() >> shift, (thread::rank() & ((1 << shift) - 1)) * T::CHUNK);
        let rows = |i| {
            let pair = self.0.read(group + i * (MOVES / CARRIED));
            let (from, to) = ((pair >> 32) as u32, pair as u32);
            (from != to && column < a.columns()).then_some((from as usize, to as usize))
        };
        let mut chunks = [T::chunk(|_| T::ZERO); CARRIED];
        for i in 0..CARRIED {
            if let Some((from, _)) = rows(i) {
                chunks[i] = a.read_chunk(from, column);
            }
        }
        thread::sync_threads();
        for i in 0..CARRIED {
            if let Some((_, to)) = rows(i) {
                a.write_chunk(to, column, chunks[i]);
            }
        }
    }
}
