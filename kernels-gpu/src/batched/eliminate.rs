//! Right-looking LU in shared memory.

use super::{
    panel::{self, Tags},
    team::{Team, every},
    triangle::{Pile, Triangle},
};
use core::ops::Range;
use cuda_std::{Space, prelude::*};

/// The swaps of one panel.
#[derive(Clone, Copy)]
pub struct Swaps<const WIDTH: usize> {
    tags: Tags,
    top: usize,
}

impl<const WIDTH: usize> Swaps<WIDTH> {
    /// Makes them in the chunk of `a` from `column` on. The pivot rows pass through `finish`.
    #[inline]
    pub fn apply<T: Real>(
        self,
        a: Matrix<T, impl Space>,
        column: usize,
        finish: impl Fn(&mut Pile<T, WIDTH>),
    ) {
        let (Self { tags, top }, mut pivot_rows, mut displaced) =
            (self, Pile::new(), Pile::<T, WIDTH>::new());
        pivot_rows.read(a, column, |k| tags.get(top + k).source());
        // Besides the top rows, only the places that the pivots left get another row.
        if ((top + WIDTH) as u32) < a.rows() as u32 {
            let mut vacated = [0; WIDTH];
            (0..WIDTH).for_each(|k| vacated[k] = tags.get(top + k).position());
            displaced.read(a, column, |k| tags.get(vacated[k]).source());
            displaced.write(a, column, |k| vacated[k]);
        }
        finish(&mut pivot_rows);
        pivot_rows.write(a, column, |k| top + k);
    }
}

/// Makes the `steps` of the LU of a matrix of order `n`, whose columns of those numbers are `a`. It
/// is padded with zeros to whole panels of `WIDTH`. If it has several, `elsewhere` gets each panel's swaps, for any
/// other columns. A [`Team::sync`] must come before.
///
/// A thread holds `MANY` rows of a panel, or `FEW` once those suffice.
#[inline]
pub fn eliminate<T: Real, const WIDTH: usize, const MANY: usize, const FEW: usize>(
    team: impl Team,
    a: Tile<T>,
    tags: Tags,
    steps: Range<u32>,
    n: u32,
    elsewhere: impl Fn(Swaps<WIDTH>),
) {
    let chunks = (steps.end - steps.start).div_ceil(T::CHUNK as u32);
    let lower = Triangle::<T, _, WIDTH, false, false>(a);
    for top in every(steps.start, steps.end, WIDTH as u32) {
        let left = top - steps.start as usize;
        let (panel, right) = (a.block(0, left, a.rows(), WIDTH), left + WIDTH);
        if FEW < MANY && n - top as u32 <= FEW as u32 * team.size() {
            panel::factor::<T, WIDTH, FEW>(team, panel, tags, top as u32, n);
        } else {
            panel::factor::<T, WIDTH, MANY>(team, panel, tags, top as u32, n);
        }
        team.sync();
        if a.columns() == WIDTH {
            return;
        }

        let swaps = Swaps { tags, top };
        elsewhere(swaps);
        for column in team.share(chunks).map(|chunk| chunk * T::CHUNK) {
            if !(left as u32..right as u32).contains(&(column as u32)) {
                swaps.apply(a, column, |rows| {
                    if column as u32 >= right as u32 {
                        lower.solve_block(top, left, rows);
                    }
                });
            }
        }
        team.sync();

        if ((top + WIDTH) as u32) < steps.end {
            let rest = a.block(0, right, a.rows(), chunks as usize * T::CHUNK - right);
            lower.update(team, top, left, rest, (top + WIDTH) as u32..n);
            team.sync();
        }
    }
}
