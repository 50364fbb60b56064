//! From the factors of a member to its answer and its verdict.
//!
//! Small growth in the elimination bounds the backward error, so no residual is formed. The
//! condition number of an inverse is measured. That of a solve is estimated from one more
//! right-hand side, the probe, and a solve with the transpose, as the single solve does it.

use super::{
    Job, Task, Verdict,
    panel::Tags,
    scaling::{
        Line, Shifts, Survey, is_finite, key, key_of_power, larger, shift_into, size_of_key,
        times_power,
    },
    shelf::Shelf,
    team::{Seat, Team, every},
    triangle::Triangle,
};
use crate::solve::{Exponent, shifted};
use core::hint::cold_path;
use cuda_std::{Space, prelude::*};

/// In `f64`, a probe that grows less than this settles the matter: to hide a condition number of
/// 1e16 it would have to be orthogonal to one given direction to nine digits.
const CLEARLY_REGULAR: f64 = 1e7;

/// The arrays of a batch, other than its matrices. `x` and `b` hold the members one below the other.
#[derive(Clone, Copy)]
pub struct Ledger<T> {
    pub b: Global<T>,
    pub x: Global<T>,
    /// Mantissas and exponents, unless it is empty.
    pub determinants: Global<[f64; 2]>,
    pub verdicts: Global<u8>,
    /// Set to one if any member is [`Verdict::Undecided`], unless it is empty.
    pub undecided: Global<u32>,
}

/// `count` members of `rows` x `columns` from number `first` on, as far as `elements` has any.
#[inline]
pub fn stack<T: Real>(
    elements: Global<T>,
    [rows, columns]: [u32; 2],
    first: usize,
    count: usize,
) -> Matrix<T> {
    let (len, columns) = (rows as usize * columns as usize, columns as usize);
    let part = elements.part(if count == 0 { 0 } else { first * len }, count * len);
    part.matrix((count as u32 * rows) as usize, columns, columns)
}

/// A member that has been scaled and factored, in panels of `WIDTH`.
#[derive(Clone, Copy)]
pub struct Factored<T, S, Crew, const WIDTH: usize> {
    pub team: Crew,
    pub job: Job,
    /// Its number in the batch. A team beyond the end has zeros, and writes nothing.
    pub member: usize,
    /// Padded with zeros to whole panels.
    pub lu: Matrix<T, S>,
    pub tags: Tags,
    pub shifts: Shifts<S>,
    pub survey: Survey,
}

impl<T: Real, S: Space, Crew: Team, const WIDTH: usize> Factored<T, S, Crew, WIDTH> {
    /// Writes the answer and the verdict. The team's right-hand sides are member `slot` of `shelf`,
    /// whose members are consecutive in the batch. A [`Team::sync`] must come before.
    #[inline]
    pub fn finish(self, ledger: Ledger<T>, shelf: Shelf<T>, slot: usize) {
        let (count, leads) = (ledger.verdicts.len(), self.team.rank() == 0);
        let verdict = match self.job.task {
            Task::DETERMINANT => {
                let [mantissa, exponent] = self.determinant();
                if leads && self.member < ledger.determinants.len() {
                    ledger.determinants.write(self.member, [mantissa, exponent]);
                } else if leads && self.member < ledger.x.len() {
                    ledger.x.write(self.member, T::from_f64(shifted(mantissa, exponent)));
                }
                if mantissa.is_nan() { Verdict::NotFinite } else { Verdict::Solved }
            }
            _ => self.solve(ledger, shelf, slot),
        };
        if leads && self.member < count {
            ledger.verdicts.write(self.member, verdict as u8);
            if verdict == Verdict::Undecided {
                ledger.undecided.store_relaxed(0, 1);
            }
        }
    }

    /// The mantissa and the exponent.
    #[inline]
    fn determinant(self) -> [f64; 2] {
        let split = |x: f64| match x {
            0.0 => [0.0; 2],
            _ if !x.is_finite() => [f64::NAN, 0.0],
            _ => [shifted(x, -Exponent::floor(x)), Exponent::floor(x)],
        };
        let (mut product, mut sum) = (1.0, 0.0);
        for k in self.team.share(self.job.n) {
            let [mantissa, exponent] = split(self.lu.read(k, k).to_f64());
            product *= if self.tags.get(k).position() == k { mantissa } else { -mantissa };
            sum += exponent;
            if self.survey.scaled {
                sum -= self.shifts.of_row(k) + self.shifts.of_column(k);
            }
        }
        // The product of a thread is brought below two, so that of the team cannot overflow.
        let [mantissa, exponent] = split(product);
        let [product] = self.team.reduce(1, [mantissa], |a, b| a * b);
        let [sum] = self.team.reduce(1, [sum + exponent], |a, b| a + b);
        [if self.survey.finite { product + 0.0 } else { f64::NAN }, sum]
    }

    #[inline]
    fn solve(self, ledger: Ledger<T>, shelf: Shelf<T>, slot: usize) -> Verdict {
        let (Self { team, job, lu, survey, .. }, x) = (self, shelf.member(slot));
        let (shape, inverting) = ([job.n, job.sides], job.task == Task::INVERT);
        let remaining = ledger.verdicts.len() - (self.member - slot);
        let answers = stack(ledger.x, shape, self.member - slot, remaining.min(shelf.members()));
        let exists = usize::from(slot < remaining);
        let b = stack(ledger.b, shape, self.member, if inverting { 0 } else { exists });

        let stable = self.is_stable();
        for i in every(job.n + team.rank(), lu.rows() as u32, team.size()) {
            lu.write(i, i, T::ONE);
        }
        let sides = Sides { system: self, x, seat: Seat::new(team, job.chunks) };
        let mut sizes = Sizes { given: 0, found: 0, inverse: 0 };
        for first in every(0, job.sides + u32::from(!inverting), x.columns() as u32) {
            let shifts = sides.load(b, first, &mut sizes);
            team.sync();
            Triangle::<T, S, WIDTH, false, false>(lu).solve(team, x, job.n);
            Triangle::<T, S, WIDTH, true, false>(lu).solve(team, x, job.n);
            sides.restore(first, shifts, &mut sizes);
            team.sync();
            shelf.store(answers.clip(0, first, usize::MAX, x.columns()), job.n);
            team.sync();
        }
        let [given, found, inverse] =
            team.reduce(1, [sizes.given, sizes.found, sizes.inverse], u32::max);

        let norm = size_of_key::<T>(survey.one_norm);
        let mut condition = norm * size_of_key::<T>(inverse);
        if !inverting && team.any(!(T::DOUBLE && condition < CLEARLY_REGULAR) && exists == 1) {
            condition = norm * size_of_key::<T>(sides.steepest_slope());
        }
        let regular = condition * T::EPSILON.to_f64() <= 2.0;
        let verdict = match () {
            _ if !(survey.finite && is_finite::<T>(given)) => Verdict::NotFinite,
            _ if !stable => Verdict::Undecided,
            _ if !regular => Verdict::Singular,
            _ if !is_finite::<T>(found) => Verdict::NotFinite,
            _ => Verdict::Solved,
        };
        let kept = job.keeps_doubtful != 0 && verdict == Verdict::Singular && is_finite::<T>(found);
        if verdict != Verdict::Solved && !kept {
            cold_path();
            let answer = stack(ledger.x, shape, self.member, exists);
            for i in team.share(answer.rows() as u32) {
                every(0, job.sides, 1).for_each(|j| answer.write(i, j, T::NAN));
            }
        }
        verdict
    }

    /// Whether the elements grew little enough in the elimination.
    #[inline]
    fn is_stable(self) -> bool {
        let Job { n, most_growth, .. } = self.job;
        if most_growth == f64::INFINITY {
            return true;
        }
        let rows = self.team.share(n).map(|i| key(Line::of_row(self.lu, i, i as u32, n).sum));
        let [norm] = self.team.reduce(1, [rows.fold(0, u32::max)], u32::max);
        size_of_key::<T>(norm) <= most_growth * size_of_key::<T>(self.survey.infinity_norm)
    }
}

/// The keys of the largest things that a thread has seen.
struct Sizes {
    /// An element of the right-hand sides.
    given: u32,
    /// An element of the answer.
    found: u32,
    /// The 1-norm of a column of the scaled inverse, or of the probe's solution.
    inverse: u32,
}

/// Some right-hand sides in shared memory. The probe follows the last of a solve.
#[derive(Clone, Copy)]
struct Sides<T, S, Crew, const WIDTH: usize> {
    system: Factored<T, S, Crew, WIDTH>,
    x: Tile<T>,
    seat: Seat,
}

impl<T: Real, S: Space, Crew: Team, const WIDTH: usize> Sides<T, S, Crew, WIDTH> {
    /// The thread's first column in `x`.
    #[inline]
    fn column(self) -> usize {
        self.seat.chunk as usize * T::CHUNK
    }

    /// The thread's rows among the first `count`.
    #[inline]
    fn rows(self, count: u32) -> impl Iterator<Item = usize> {
        every(self.seat.group, count, self.seat.groups)
    }

    /// Fetches the columns from `first` on, in the order of the pivots. If any team had to scale,
    /// it returns the exponent that each of the thread's columns was scaled by.
    #[inline]
    fn load(self, b: Matrix<T>, first: usize, sizes: &mut Sizes) -> Option<T::Chunk> {
        let (Factored { team, job, tags, survey, .. }, x) = (self.system, self.x);
        let (left, [floor, ceiling]) = ((first + self.column()) as u32, job.side_exponents);
        let usual = key_of_power::<T>(floor)..key_of_power::<T>(ceiling + 1);
        let mut extreme = false;
        for i in self.rows(x.rows() as u32) {
            let origin = tags.get(i).origin();
            let chunk = T::chunk(|e| {
                let j = left + e as u32;
                if job.task == Task::INVERT {
                    return if (origin as u32 == j) & (j < job.n) { T::ONE } else { T::ZERO };
                }
                let value = b.read_or_zero(origin, j as usize);
                extreme |= (value != T::ZERO) & !usual.contains(&key(value));
                sizes.given = sizes.given.max(key(value));
                if (j == job.sides) & ((i as u32) < job.n) { probe(i as u32) } else { value }
            });
            x.write_chunk(i, self.column(), chunk);
        }
        if !team.any(extreme | survey.scaled) {
            return None;
        }

        cold_path();
        let of_row = |i| match survey.scaled {
            true => self.system.shifts.of_row(tags.get(i).origin()),
            false => 0.0,
        };
        Some(T::chunk(|e| {
            let j = self.column() + e;
            let rows = || self.rows(if left + (e as u32) < job.sides { job.n } else { 0 });
            let exponents = rows().map(|i| Exponent::floor(x.read(i, j).to_f64()) + of_row(i));
            let own = exponents.fold(f64::NEG_INFINITY, larger);
            let [largest] = team.reduce(self.seat.across, [own], larger);
            let shift = shift_into(largest, job.side_exponents);
            rows().for_each(|i| x.write(i, j, times_power(x.read(i, j), of_row(i) + shift)));
            T::from_f64(shift)
        }))
    }

    /// Measures the solutions of the columns from `first` on, and undoes their scaling.
    #[inline]
    fn restore(self, first: usize, side_shifts: Option<T::Chunk>, sizes: &mut Sizes) {
        let (Factored { team, job, shifts, survey, .. }, x) = (self.system, self.x);
        let wanted = |e: usize| ((first + self.column() + e) as u32) < job.sides;
        let mut sums = T::chunk(|_| T::ZERO);
        for i in self.rows(job.n) {
            let mut chunk = x.read_chunk(i, self.column());
            sums = T::chunk(|e| sums[e] + chunk[e].abs());
            if let Some(of_sides) = side_shifts {
                cold_path();
                let of_row = if survey.scaled { shifts.of_column(i) } else { 0.0 };
                chunk = T::chunk(|e| match wanted(e) {
                    true => times_power(chunk[e], of_row - of_sides[e].to_f64()),
                    false => chunk[e],
                });
                x.write_chunk(i, self.column(), chunk);
            }
            for e in 0..T::CHUNK {
                sizes.found = sizes.found.max(if wanted(e) { key(chunk[e]) } else { 0 });
            }
        }
        for e in 0..T::CHUNK {
            let [sum] = team.reduce(self.seat.across, [sums[e]], |a, b| a + b);
            if wanted(e) == (job.task == Task::INVERT) {
                sizes.inverse = sizes.inverse.max(key(sum));
            }
        }
    }

    /// The key of `‖A⁻ᵀ s‖∞`, where `s` holds the signs of the probe's solution: a lower bound on
    /// `‖A⁻¹‖₁` that is sharp where the matrix is nearly singular.
    #[inline]
    fn steepest_slope(self) -> u32 {
        let (Factored { team, job, lu, .. }, x) = (self.system, self.x);
        let column = job.sides as usize & (x.columns() - 1);
        let (x, j) =
            (x.block(0, column / T::CHUNK * T::CHUNK, x.rows(), T::CHUNK), column % T::CHUNK);
        for i in team.share(job.n) {
            // What is not finite stays so.
            let value = x.read(i, j);
            x.write(i, j, value.mul_add(T::ZERO, if value < T::ZERO { -T::ONE } else { T::ONE }));
        }
        team.sync();
        Triangle::<T, S, WIDTH, false, true>(lu).solve(team, x, job.n);
        Triangle::<T, S, WIDTH, true, true>(lu).solve(team, x, job.n);
        let own = team.share(job.n).map(|i| key(x.read(i, j))).fold(0, u32::max);
        team.reduce(1, [own], u32::max)[0]
    }
}

/// Element `i` of a fixed vector in -1..1 with no pattern that a null vector could share.
#[inline]
fn probe<T: Real>(i: u32) -> T {
    let mixed = (i + 1).wrapping_mul(0x9e37_79b9);
    let mixed = (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b);
    T::from_f64((mixed as i32 as f32 / i32::MAX as f32).into())
}
