//! Eliminating a few columns whose rows lie in registers.
//!
//! Rows never move: each carries the position that LAPACK's swaps would have given it. Each step
//! shifts a row by one register, so the pivot column is always the first and the loop stays rolled.

use super::{
    pivot::{Candidate, Divisor, Guess, RETIRED},
    team::{Bid, Bids, Team},
};
use core::{
    array,
    hint::{cold_path, select_unpredictable},
};
use cuda_std::prelude::*;

/// The steps between two narrowings of the loop.
const PHASE: usize = 8;

/// The `ROWS` rows of a thread. They lie 32 apart, so a warp holds `32 * ROWS` consecutive ones.
pub struct Leaf<T, const WIDTH: usize, const ROWS: usize> {
    rows: [[T; WIDTH]; ROWS],
    positions: [u32; ROWS],
    first_source: u32,
}

/// What a warp knows of the next pivot column.
struct Offer<T, const ROWS: usize> {
    guess: Guess<ROWS>,
    /// Every lane takes its reciprocals while the warp compares.
    divisors: [Divisor<T>; ROWS],
}

impl<T: Real, const WIDTH: usize, const ROWS: usize> Leaf<T, WIDTH, ROWS> {
    /// The thread's share of the rows from the warp's `first` on, in a panel of `height` rows.
    pub fn new(first: usize, height: usize) -> Self {
        let position = |r| first + warp::lane() + r * warp::SIZE;
        Self {
            rows: [[T::ZERO; WIDTH]; ROWS],
            positions: array::from_fn(|r| {
                if position(r) < height { position(r) as u32 } else { RETIRED }
            }),
            first_source: position(0) as u32,
        }
    }

    /// For each 32 rows of the warp, the mask of those that have not been a pivot.
    pub fn active(&self) -> [u32; ROWS] {
        self.positions.map(|position| warp::ballot(position != RETIRED))
    }

    /// Factors the warp's `slab` in place, by `steps` steps from step `first` of the panel, and
    /// tells `record` each step's pivot.
    pub fn factor<H: Tier, const COOPERATIVE: bool>(
        &mut self,
        slab: Tile<T>,
        team: &Team<T, H, WIDTH, COOPERATIVE>,
        first: usize,
        steps: usize,
        mut record: impl FnMut(u32, Candidate),
    ) {
        let lane = team.rank % warp::SIZE;
        let slab = slab.block(lane, 0, 1 + (ROWS - 1) * warp::SIZE, WIDTH);
        for r in 0..ROWS {
            for j in 0..WIDTH {
                self.rows[r][j] = slab.read(r * warp::SIZE, j);
            }
        }
        let mut offer = self.offer::<H>(lane);
        for phase in 0..WIDTH / PHASE {
            let width = WIDTH - phase * PHASE;
            for column in
                thread::opaque(phase * PHASE) as u32..steps.min((phase + 1) * PHASE) as u32
            {
                let step = first as u32 + column;
                let exact = || self.best_row();
                let (bids, guess) = team.gather(step, width, offer.guess, exact, |bid, best| {
                    for r in 0..ROWS {
                        if ROWS == 1 || best / warp::SIZE == r {
                            let (divisor, row) = (offer.divisors[r], &self.rows[r][..width]);
                            bid.fill_if(
                                best as u32 % 32 == lane as u32,
                                self.candidate(r),
                                divisor,
                                row,
                            );
                        }
                    }
                });
                let (update, pivot) = self.eliminate::<H>(bids, guess, step);
                offer = self.offer::<H>(lane);
                update.finish(self, width);
                for r in 0..ROWS {
                    slab.write(r * warp::SIZE, column as usize, update.entries[r]);
                }
                record(step, pivot);
            }
        }
        for column in steps..WIDTH {
            for r in 0..ROWS {
                slab.write(r * warp::SIZE, column, self.rows[r][0]);
                for j in 1..WIDTH {
                    self.rows[r][j - 1] = self.rows[r][j];
                }
            }
        }
    }

    fn candidate(&self, r: usize) -> Candidate {
        Candidate::new(
            self.rows[r][0],
            self.positions[r],
            self.first_source + (r * warp::SIZE) as u32,
        )
    }

    fn offer<H: Tier>(&self, lane: usize) -> Offer<T, ROWS> {
        Offer {
            guess: Guess::among::<H>(array::from_fn(|r| self.candidate(r).high), lane),
            divisors: array::from_fn(|r| Divisor::new(self.rows[r][0])),
        }
    }

    /// The thread's best candidate, and that row's index in the warp.
    fn best_row(&self) -> (Candidate, u32) {
        let best = (1..ROWS).fold(self.candidate(0), |best, r| best.or_better(self.candidate(r)));
        (best, best.source - self.first_source + warp::lane() as u32)
    }

    /// Takes the best of `bids` as the pivot, and updates the next column.
    fn eliminate<H: Tier>(
        &mut self,
        bids: Bids<T>,
        guess: Guess<1>,
        step: u32,
    ) -> (Update<T, ROWS>, Candidate) {
        let read = |bid: Bid<T>| (bid, bid.candidate(), bid.divisor(), bid.row_chunk(0));
        let (mut bid, mut pivot, mut divisor, mut above) = read(bids.of(guess.index()));
        let mut numerators: [T; ROWS] = array::from_fn(|r| self.rows[r][0]);
        if guess.is_tied() | !guess.has_reciprocal::<T>() {
            cold_path();
            (bid, pivot, divisor, above) = read(bids.of(bids.settle::<H>()));
            // This keeps the compiler from merging these reads with those made on the guess.
            warp::sync_warp(warp::ALL);
            numerators = divisor.multipliers(numerators);
            divisor = Divisor { value: T::ONE, reciprocal: T::ONE };
        }
        let mut update = Update { bid, multipliers: numerators, entries: numerators };
        for r in 0..ROWS {
            let position = self.positions[r];
            let retired = (position == pivot.position) | (position == RETIRED);
            let moved = if position == step { pivot.position } else { position };
            self.positions[r] = select_unpredictable(retired, RETIRED, moved);
            let multiplier = divisor.divide_normal(numerators[r]);
            update.entries[r] = select_unpredictable(retired, self.rows[r][0], multiplier);
            update.multipliers[r] = select_unpredictable(retired, T::ZERO, multiplier);
        }
        update.apply(self, 0, above);
        (update, pivot)
    }
}

/// The subtraction of the pivot row from a thread's rows.
struct Update<T: Real, const ROWS: usize> {
    bid: Bid<T>,
    multipliers: [T; ROWS],
    /// Each row's final entry in the pivot column: of L below the pivot, else of U.
    entries: [T; ROWS],
}

impl<T: Real, const ROWS: usize> Update<T, ROWS> {
    /// Updates the columns under the chunk `above`, number `index` of the pivot row, and shifts them.
    fn apply<const WIDTH: usize>(
        &self,
        leaf: &mut Leaf<T, WIDTH, ROWS>,
        index: usize,
        above: T::Chunk,
    ) {
        for e in 0..T::CHUNK {
            let j = index * T::CHUNK + e;
            for r in 0..ROWS {
                if j > 0 {
                    leaf.rows[r][j - 1] = (-self.multipliers[r]).mul_add(above[e], leaf.rows[r][j]);
                }
            }
        }
    }

    /// Updates all but the first chunk, while the search that needed only that one goes on.
    fn finish<const WIDTH: usize>(&self, leaf: &mut Leaf<T, WIDTH, ROWS>, width: usize) {
        for index in 1..width / T::CHUNK {
            self.apply(leaf, index, self.bid.row_chunk(index));
        }
    }
}
