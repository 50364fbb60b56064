//! Measuring a member, and scaling it by the rule of the single solve.
//!
//! Sizes travel as keys, the high words of their magnitudes: those order as the sizes do, with NaN
//! on top, and one integer instruction compares them.

use super::{
    Job,
    team::{Team, every},
};
use crate::solve::{Exponent, shifted};
use core::hint::cold_path;
use cuda_std::{Space, View, prelude::*};

/// The key of `x`.
#[inline]
pub fn key<T: Real>(x: T) -> u32 {
    x.magnitude_bits()[0]
}

/// The key of 2^`exponent`.
#[inline]
pub fn key_of_power<T: Real>(exponent: i32) -> u32 {
    key(T::ONE).wrapping_add_signed(exponent * key(T::MIN_POSITIVE) as i32)
}

/// The size that has this key, to six digits.
#[inline]
pub fn size_of_key<T: Real>(key: u32) -> f64 {
    if T::DOUBLE { f64::from_bits(u64::from(key) << 32) } else { f32::from_bits(key).into() }
}

/// Whether a key is that of a finite number.
#[inline]
pub fn is_finite<T: Real>(size: u32) -> bool {
    size <= key(T::MAX)
}

/// What is known of a member before it is factored. The norms are keys, of the scaled matrix.
#[derive(Clone, Copy)]
pub struct Survey {
    pub one_norm: u32,
    pub infinity_norm: u32,
    pub finite: bool,
    pub scaled: bool,
}

impl From<Survey> for [u32; 4] {
    #[inline]
    fn from(survey: Survey) -> Self {
        [survey.one_norm, survey.infinity_norm, survey.finite.into(), survey.scaled.into()]
    }
}

impl From<[u32; 4]> for Survey {
    #[inline]
    fn from([one_norm, infinity_norm, finite, scaled]: [u32; 4]) -> Self {
        Self { one_norm, infinity_norm, finite: finite != 0, scaled: scaled != 0 }
    }
}

/// The exponents by which the rows of a member were scaled, and then those of its columns. They
/// are written only for a member that is [`Survey::scaled`].
#[derive(Clone, Copy)]
pub struct Shifts<S>(pub View<i16, S>);

impl<S: Space> Shifts<S> {
    #[inline]
    pub fn of_row(self, row: usize) -> f64 {
        self.0.read(2 * row).into()
    }

    #[inline]
    pub fn of_column(self, column: usize) -> f64 {
        self.0.read(2 * column + 1).into()
    }
}

/// The largest and the sum of the magnitudes along a row or a column.
#[derive(Clone, Copy)]
pub struct Line<T> {
    largest: u32,
    pub sum: T,
}

impl<T: Real> Line<T> {
    const EMPTY: Self = Self { largest: 0, sum: T::ZERO };

    /// Row `i` of `a` from column `first` on, in a matrix of order `n`.
    #[inline]
    pub fn of_row(a: Matrix<T, impl Space>, i: usize, first: u32, n: u32) -> Self {
        let mut line = Self::EMPTY;
        for j in every(0, n, T::CHUNK as u32) {
            let chunk = a.read_chunk(i, j);
            (0..T::CHUNK)
                .for_each(|e| line.add(if (j + e) as u32 >= first { chunk[e] } else { T::ZERO }));
        }
        line
    }

    #[inline]
    fn add(&mut self, x: T) {
        *self = Self { largest: self.largest.max(key(x)), sum: self.sum + x.abs() };
    }

    /// Takes the line into the maxima of the sum, of the largest element, and of the complement of
    /// that, for which a line of zeros does not count.
    #[inline]
    fn enter(self, [norm, most, least]: [u32; 3]) -> [u32; 3] {
        let complement = if self.sum == T::ZERO { 0 } else { !self.largest };
        [norm.max(key(self.sum)), most.max(self.largest), least.max(complement)]
    }
}

/// Measures `a`, which is padded with zeros, and scales it if its rows or columns differ widely in
/// size. A [`Team::sync`] must come before and after.
#[inline]
pub fn prepare<T: Real, S: Space>(
    team: impl Team,
    job: Job,
    a: Matrix<T, S>,
    shifts: Shifts<S>,
) -> Survey {
    let (mut scaled, mut again) = (false, false);
    loop {
        let (survey, balanced) = measure(team, job, a);
        let wanted = survey.finite & !balanced;
        if again || !team.any(wanted) {
            return Survey { scaled, ..survey };
        }
        cold_path();
        (scaled, again) = (wanted, true);
        equilibrate(team, a, if wanted { job.n } else { 0 }, shifts);
    }
}

#[inline]
fn measure<T: Real>(team: impl Team, job: Job, a: Matrix<T, impl Space>) -> (Survey, bool) {
    let (n, mut rows, mut columns) = (job.n, [0; 3], [0; 3]);
    team.share(n).for_each(|i| rows = Line::of_row(a, i, 0, n).enter(rows));
    for j in team.share(n.div_ceil(T::CHUNK as u32)).map(|chunk| chunk * T::CHUNK) {
        let mut lines = [Line::<T>::EMPTY; 4];
        for i in every(0, n, 4) {
            for below in 0..4 {
                let chunk = a.read_chunk(i + below, j);
                (0..T::CHUNK).for_each(|e| lines[e].add(chunk[e]));
            }
        }
        (0..T::CHUNK).for_each(|e| columns = lines[e].enter(columns));
    }
    let own = [columns[0], rows[0], rows[1], rows[2].max(columns[2])];
    let [one_norm, infinity_norm, most, complement] = team.reduce(1, own, u32::max);

    let survey = Survey { one_norm, infinity_norm, finite: is_finite::<T>(most), scaled: false };
    (survey, is_balanced::<T>(job, !complement, most))
}

/// Whether a member needs no scaling, where the largest elements of its rows and columns have keys
/// from `least` to `most`.
#[inline]
pub fn is_balanced<T: Real>(job: Job, least: u32, most: u32) -> bool {
    let (order, [floor, ceiling]) = (key(T::MIN_POSITIVE), job.matrix_exponents);
    (most / order <= least / order + job.spread)
        & (least >= key_of_power::<T>(floor))
        & (most < key_of_power::<T>(ceiling + 1))
}

/// Brings the largest element of each of `n` rows, and then of each column, to between one and two.
#[inline]
fn equilibrate<T: Real, S: Space>(team: impl Team, a: Matrix<T, S>, n: u32, shifts: Shifts<S>) {
    for i in team.share(n) {
        let largest = every(0, n, 1).fold(T::ZERO, |most, j| larger(most, a.read(i, j).abs()));
        shifts.0.write(2 * i, shift_into(Exponent::floor(largest.to_f64()), [0, 0]) as i16);
    }
    team.sync();
    for j in team.share(n) {
        let exponents =
            every(0, n, 1).map(|i| Exponent::floor(a.read(i, j).to_f64()) + shifts.of_row(i));
        let shift = shift_into(exponents.fold(f64::NEG_INFINITY, larger), [0, 0]);
        shifts.0.write(2 * j + 1, shift as i16);
        for i in every(0, n, 1) {
            a.write(i, j, times_power(a.read(i, j), shifts.of_row(i) + shift));
        }
    }
    team.sync();
}

/// What takes `exponent` into a range. A line of zeros has minus infinity, and stays as it is.
#[inline]
pub fn shift_into(exponent: f64, [least, most]: [i32; 2]) -> f64 {
    let inside = (exponent as i32).max(least).min(most);
    if exponent.is_finite() { f64::from(inside) - exponent } else { 0.0 }
}

/// `x` times 2^`exponent`.
#[inline]
pub fn times_power<T: Real>(x: T, exponent: f64) -> T {
    T::from_f64(shifted(x.to_f64(), exponent))
}

#[inline]
pub fn larger<T: Real>(a: T, b: T) -> T {
    if b > a { b } else { a }
}
