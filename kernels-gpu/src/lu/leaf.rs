//! Eliminating a few columns whose rows lie in registers.
//!
//! Rows never move: each carries the position that LAPACK's swaps would have given it. Each step
//! shifts a row by one register, so the pivot column is always the first and the loop stays rolled.

use super::{
    pivot::{Candidate, Divisor, RETIRED},
    team::{Bid, Team},
};
use core::array;
use cuda_std::prelude::*;

/// The steps between two narrowings of the loop.
const PHASE: usize = 8;

/// The `ROWS` rows of a thread. They lie 32 apart, so a warp holds `32 * ROWS` consecutive ones.
pub struct Leaf<T, const WIDTH: usize, const ROWS: usize> {
    rows: [[T; WIDTH]; ROWS],
    positions: [u32; ROWS],
    first_source: u32,
}

/// A thread's best row for the next step.
struct Offer<T> {
    candidate: Candidate,
    divisor: Divisor<T>,
    best_of_warp: bool,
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
        record: impl Fn(usize, Candidate),
    ) {
        let own = |r| warp::lane() + r * warp::SIZE;
        for r in 0..ROWS {
            for j in 0..WIDTH {
                self.rows[r][j] = slab.read(own(r), j);
            }
        }
        let mut offer = self.offer::<H>();
        for phase in 0..WIDTH / PHASE {
            let width = WIDTH - phase * PHASE;
            let end = steps.min((phase + 1) * PHASE) as u32;
            for column in (thread::opaque(phase * PHASE) as u32..end).map(|k| k as usize) {
                let step = first + column;
                self.bid(&offer, team.own_bid(step), width);
                let winner = team.winner(step, width);
                let pivot = winner.candidate();
                self.eliminate(winner, step, width, |r, x| slab.write(own(r), column, x));
                offer = self.offer::<H>();
                record(step, pivot);
            }
        }
        for column in steps..WIDTH {
            for r in 0..ROWS {
                slab.write(own(r), column, self.rows[r][0]);
                for j in 1..WIDTH {
                    self.rows[r][j - 1] = self.rows[r][j];
                }
            }
        }
    }

    fn source(&self, r: usize) -> u32 {
        self.first_source + (r * warp::SIZE) as u32
    }

    /// Every lane takes its reciprocal while the warp compares.
    fn offer<H: Tier>(&self) -> Offer<T> {
        let row = |r: usize| {
            (Candidate::new(self.rows[r][0], self.positions[r], self.source(r)), self.rows[r][0])
        };
        let (mut candidate, mut value) = row(0);
        for r in 1..ROWS {
            if row(r).0.beats(candidate) {
                (candidate, value) = row(r);
            }
        }
        let divisor = Divisor::new(value);
        Offer { candidate, divisor, best_of_warp: candidate.best_lane::<H>() == warp::lane() }
    }

    fn bid(&self, offer: &Offer<T>, bid: Bid<T>, width: usize) {
        if offer.best_of_warp {
            bid.set_head(offer.candidate, offer.divisor);
        }
        for r in 0..ROWS {
            if offer.best_of_warp && (ROWS == 1 || offer.candidate.source == self.source(r)) {
                bid.set_row(&self.rows[r][..width]);
            }
        }
    }

    /// One step. `finish` gets each row's final entry in this column: of L below the pivot, else of U.
    fn eliminate(&mut self, pivot: Bid<T>, step: usize, width: usize, finish: impl Fn(usize, T)) {
        // The next search waits for the first chunk, so it is read before the division branches.
        let (vacated, first_chunk) = (pivot.candidate().position, pivot.row_chunk(0));
        let mut multipliers =
            pivot.divisor().multipliers::<ROWS>(array::from_fn(|r| self.rows[r][0]));
        for r in 0..ROWS {
            let position = self.positions[r];
            let retired = (position == vacated) | (position == RETIRED);
            let moved = if position == step as u32 { vacated } else { position };
            self.positions[r] = if retired { RETIRED } else { moved };
            finish(r, if retired { self.rows[r][0] } else { multipliers[r] });
            multipliers[r] = if retired { T::ZERO } else { multipliers[r] };
        }
        for index in 0..width / T::CHUNK {
            let above = if index == 0 { first_chunk } else { pivot.row_chunk(index) };
            for e in 0..T::CHUNK {
                let j = index * T::CHUNK + e;
                for r in 0..ROWS {
                    if j > 0 {
                        self.rows[r][j - 1] = (-multipliers[r]).mul_add(above[e], self.rows[r][j]);
                    }
                }
            }
        }
    }
}
