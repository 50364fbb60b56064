//! A panel's row swaps, made all at once.

use super::PANEL_WIDTH;
use cuda_std::{Chunk, prelude::*};

/// A swap touches two rows.
const MOVES: usize = 2 * PANEL_WIDTH;

/// The rows that one thread carries, a chunk of each.
pub const CARRIED: usize = 16;

/// Up to [`PANEL_WIDTH`] swaps, and the moves that they add up to.
#[derive(Clone, Copy)]
pub struct Swaps {
    /// Step k swaps row k with row `pivots[k]`.
    pub pivots: Shared<u32>,
    /// Pairs of rows, from and to.
    moves: Shared<u64>,
}

impl Swaps {
    pub const SHARED_BYTES: usize = shared::bytes::<u32>(PANEL_WIDTH) + shared::bytes::<u64>(MOVES);

    pub fn new(arena: &mut shared::Arena) -> Self {
        Self { pivots: arena.take(PANEL_WIDTH), moves: arena.take(MOVES) }
    }

    /// Works out the moves of the first `count` swaps; the later pivots swap nothing. A barrier
    /// must come before and after.
    ///
    /// Only the first `count` rows can move down. So thread k finds the row that ends as row k, by
    /// undoing the swaps, and where row k ends, by making them.
    pub fn plan(self, count: usize) {
        let own = thread::rank();
        if own >= PANEL_WIDTH {
            return;
        }
        let swap = |row, step, pivot| {
            let other = if row == pivot { step } else { row };
            if row == step { pivot } else { other }
        };
        let (fours, groups) = (self.pivots.cast::<Chunk<f32, 4>>(), count.div_ceil(4) as u32);
        let (mut source, mut target) = (own as u32, own as u32);
        for early in 0..groups {
            let late = groups - 1 - early;
            let [first, last]: [[u32; 4]; 2] =
                [early, late].map(|group| bytemuck::cast(fours.read(group as usize)));
            for i in 0..4 {
                target = swap(target, 4 * early + i, first[i as usize]);
                source = swap(source, 4 * late + 3 - i, last[3 - i as usize]);
            }
        }
        let pair = |from: u32, to: u32, moves| {
            if moves { u64::from(from) << 32 | u64::from(to) } else { 0 }
        };
        self.moves.write(own, pair(source, own as u32, own < count));
        self.moves.write(
            PANEL_WIDTH + own,
            pair(own as u32, target, own < count && target >= count as u32),
        );
    }

    /// The columns that [`Swaps::apply`] takes in a block of `threads`.
    pub const fn strip<T: Real>(threads: usize) -> usize {
        threads * CARRIED / MOVES * T::CHUNK
    }

    /// Moves the rows in the first strip of `a`, whose rows are aligned and whole chunks. The block
    /// has 128 or 256 threads.
    pub fn apply<T: Real>(self, a: Matrix<T>) {
        let shift = (Self::strip::<T>(thread::count()) / T::CHUNK).trailing_zeros();
        let (group, column) =
            (thread::rank() >> shift, (thread::rank() & ((1 << shift) - 1)) * T::CHUNK);
        let rows = |i| {
            let pair = self.moves.read(group + i * (MOVES / CARRIED));
            let (from, to) = ((pair >> 32) as u32, pair as u32);
            (from != to && column < a.columns()).then_some((from as usize, to as usize))
        };
        let mut chunks = [T::chunk(|_| T::ZERO); CARRIED];
        for i in 0..CARRIED {
            if let Some((from, _)) = rows(i) {
                chunks[i] = a.row_major().read_chunk(from, column);
            }
        }
        thread::sync_threads();
        for i in 0..CARRIED {
            if let Some((_, to)) = rows(i) {
                a.row_major().write_chunk(to, column, chunks[i]);
            }
        }
    }
}
