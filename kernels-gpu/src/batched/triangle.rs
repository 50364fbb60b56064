//! Substitution, a block of rows at a time, in which a thread owns a chunk of the columns.

use super::team::{Seat, Team, every};
use crate::lu::pivot::Divisor;
use core::ops::Range;
use cuda_std::{Space, prelude::*};

/// The rows that a thread updates together.
const BAND: usize = 4;

/// Fills `line` from the aligned place (`row`, `column`) on.
#[inline]
pub fn read_line<T: Real>(a: Matrix<T, impl Space>, row: usize, column: usize, line: &mut [T]) {
    for c in 0..line.len() / T::CHUNK {
        let chunk = a.read_chunk(row, column + c * T::CHUNK);
        (0..T::CHUNK).for_each(|e| line[c * T::CHUNK + e] = chunk[e]);
    }
}

/// Sets what [`read_line`] reads.
#[inline]
pub fn write_line<T: Real>(a: Matrix<T, impl Space>, row: usize, column: usize, line: &[T]) {
    for c in 0..line.len() / T::CHUNK {
        a.write_chunk(row, column + c * T::CHUNK, T::chunk(|e| line[c * T::CHUNK + e]));
    }
}

/// A chunk of each of `N` rows, in registers.
pub struct Pile<T, const N: usize>([[T; 4]; N]);

impl<T: Real, const N: usize> Pile<T, N> {
    #[inline]
    pub fn new() -> Self {
        const { Self([[T::ZERO; 4]; N]) }
    }

    /// Reads chunk `k` from row `row(k)` of `a`.
    #[inline]
    pub fn read(&mut self, a: Matrix<T, impl Space>, column: usize, row: impl Fn(usize) -> usize) {
        (0..N).for_each(|k| read_line(a, row(k), column, &mut self.0[k][..T::CHUNK]));
    }

    /// Writes chunk `k` to row `row(k)` of `a`.
    #[inline]
    pub fn write(&self, a: Matrix<T, impl Space>, column: usize, row: impl Fn(usize) -> usize) {
        (0..N).for_each(|k| write_line(a, row(k), column, &self.0[k][..T::CHUNK]));
    }
}

/// L or U of packed factors, or the transpose of one. `UPPER` tells where the result lies.
#[derive(Clone, Copy)]
pub struct Triangle<T, S, const WIDTH: usize, const UPPER: bool, const TRANSPOSED: bool>(
    pub Matrix<T, S>,
);

impl<T: Real, S: Space, const WIDTH: usize, const UPPER: bool, const TRANSPOSED: bool>
    Triangle<T, S, WIDTH, UPPER, TRANSPOSED>
{
    /// Overwrites `x` with its solution. Both are padded to whole blocks of `WIDTH` rows: `x` with
    /// zeros after its first `n`, and the factors as the identity is. A pivot of zero gives NaN. A
    /// [`Team::sync`] must come before.
    #[inline]
    pub fn solve(self, team: impl Team, x: Tile<T>, n: u32) {
        let (side, chunks) = (x.rows() as u32, (x.columns() / T::CHUNK) as u32);
        for done in every(0, side, WIDTH as u32) {
            let top = if UPPER { side as usize - WIDTH - done } else { done };
            let column = team.rank() as usize * T::CHUNK;
            if team.rank() < chunks {
                let mut block = Pile::new();
                block.read(x, column, |k| top + k);
                self.solve_block(top, top, &mut block);
                block.write(x, column, |k| top + k);
            }
            team.sync();
            let rows = if UPPER { 0..top as u32 } else { (top + WIDTH) as u32..n };
            if WIDTH < side as usize && !rows.is_empty() {
                self.update(team, top, top, x, rows);
                team.sync();
            }
        }
    }

    /// Overwrites `block` with its solution by the diagonal block that starts at (`top`, `left`).
    #[inline]
    pub fn solve_block(self, top: usize, left: usize, Pile(block): &mut Pile<T, WIDTH>) {
        let nth = |turn| if UPPER { WIDTH - 1 - turn } else { turn };
        for turn in 0..WIDTH {
            let (i, mut line) = (nth(turn), [T::ZERO; WIDTH]);
            self.read_row(top + i, left, &mut line);
            for earlier in 0..WIDTH {
                let k = nth(earlier);
                for e in 0..T::CHUNK {
                    if earlier < turn {
                        block[i][e] = (-line[k]).mul_add(block[k][e], block[i][e]);
                    }
                }
            }
            if UPPER != TRANSPOSED {
                let pivot = Divisor::new(line[i]);
                (0..T::CHUNK).for_each(|e| block[i][e] = pivot.divide_normal(block[i][e]));
            }
        }
    }

    /// Takes the part of the block of `x` that starts at row `top` out of its `rows`, by the
    /// triangle's columns from `left` on. The rows go in whole bands.
    #[inline]
    pub fn update(self, team: impl Team, top: usize, left: usize, x: Tile<T>, rows: Range<u32>) {
        let chunks = (x.columns() / T::CHUNK) as u32;
        let seat = Seat::new(team, chunks);
        let (first, step) = (rows.start + seat.group * BAND as u32, seat.groups * BAND as u32);
        for column in every(seat.chunk, chunks, seat.across).map(|chunk| chunk * T::CHUNK) {
            let mut block = Pile::<T, WIDTH>::new();
            block.read(x, column, |k| top + k);
            for row in every(first, rows.end, step) {
                let (mut band, mut line) = (Pile::<T, BAND>::new(), [T::ZERO; WIDTH]);
                band.read(x, column, |i| row + i);
                for i in 0..BAND {
                    self.read_row(row + i, left, &mut line);
                    for k in 0..WIDTH {
                        for e in 0..T::CHUNK {
                            band.0[i][e] = (-line[k]).mul_add(block.0[k][e], band.0[i][e]);
                        }
                    }
                }
                band.write(x, column, |i| row + i);
            }
        }
    }

    #[inline]
    fn read_row(self, row: usize, left: usize, line: &mut [T; WIDTH]) {
        match TRANSPOSED {
            true => (0..WIDTH).for_each(|k| line[k] = self.0.read(left + k, row)),
            false => read_line(self.0, row, left, line),
        }
    }
}
