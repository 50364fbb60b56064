//! Members of order one and two, which padding to a panel would slow several times over.

use super::{
    Job, Verdict,
    scaling::{is_balanced, key, size_of_key},
    small::LEAD_BYTES,
    triangle::{read_line, write_line},
};
use crate::lu::pivot::{Candidate, Divisor};
use core::array::from_fn;
use cuda_std::{copy, prelude::*};

/// The largest order that this module takes.
pub const ORDER: usize = 2;

/// A condition number below this, over epsilon, is far from singular however the columns are scaled.
const MARGIN: f64 = 0.125;

/// The elements that a thread takes: one member of order two, or four of order one.
pub const SHARE: usize = ORDER * ORDER;

/// Factors each matrix of order `n`, which is 1 or 2, in `a` into `factors`, with LAPACK's `pivots`.
///
/// # Safety
/// The arrays hold as many members, without gaps. They are apart, and aligned to 16 bytes. The grid
/// has a thread for every [`SHARE`] of `a` begun.
#[kernel(threads = 256, instances(T = [f32, f64]))]
pub unsafe fn factor_least<T: Real>(n: u32, a: Global<T>, factors: Global<T>, pivots: Global<u8>) {
    let index = thread::grid_rank();
    if index >= a.len() / SHARE {
        return (index * SHARE..a.len()).for_each(|member| {
            factors.write(member, a.read(member));
            pivots.write(member, 0);
        });
    }
    let [a, factors] =
        [a, factors].map(|all| all.part(index * SHARE, SHARE).matrix(1, SHARE, SHARE));
    let mut own = [T::ZERO; SHARE];
    read_line(a, 0, 0, &mut own);
    if n == 1 {
        pivots.cast().write(index, 0u32);
    } else {
        let swapped;
        (own, swapped) = factor(own);
        pivots.cast().write(index, u16::from_le_bytes([swapped.into(), 1]));
    }
    write_line(factors, 0, 0, &own);
}

/// The packed factors of a member of order two, and whether its rows were swapped.
#[inline]
fn factor<T: Real>(a: [T; SHARE]) -> ([T; SHARE], bool) {
    let swapped = Candidate::new(a[2], 1, 1).beats(Candidate::new(a[0], 0, 0));
    let [u11, u12, a21, a22] = if swapped { [a[2], a[3], a[0], a[1]] } else { a };
    let [l21] = Divisor::new(u11).multipliers([a21]);
    ([u11, u12, l21, (-l21).mul_add(u12, a22)], swapped)
}

/// Inverts member [`thread::grid_rank`] in each lane of the warp, if all of those are of moderate
/// size and far from singular. Otherwise it writes nothing and returns false. The arithmetic is that
/// of the general way, so no answer depends on its neighbours.
#[inline]
pub(super) fn invert<T: Real>(job: Job, a: Global<T>, x: Global<T>, verdicts: Global<u8>) -> bool {
    let (member, len) = (thread::grid_rank(), (job.n * job.n) as usize);
    let exists = member < verdicts.len();
    let elements = |all: Global<T>| all.part(member * len, len).matrix(1, len, len);
    let later = member * len + LEAD_BYTES / size_of::<T>();
    if later < a.len() {
        copy::prefetch(a.part(later, 1));
    }
    // A member of order one stands twice on a diagonal.
    let mut own = [T::ONE, T::ZERO, T::ZERO, T::ONE];
    match len {
        _ if !exists => {}
        1 => [own[0], own[3]] = [a.read(member); 2],
        _ => read_line(elements(a), 0, 0, &mut own),
    }

    let [k11, k12, k21, k22] = own.map(key);
    let rows = [k11.max(k12), k21.max(k22)];
    let least = rows[0].min(rows[1]).min(k11.max(k21)).min(k12.max(k22));
    let [balanced, in_range] = [job.spread, u16::MAX.into()]
        .map(|spread| is_balanced::<T>(Job { spread, ..job }, least, rows[0].max(rows[1])));
    // Scaling the columns as well would change no digit.
    let scales = rows.map(|row| if balanced { T::ONE } else { inverse_power(row) });
    let scaled = from_fn(|e| own[e] * scales[e / 2]);

    let ([u11, u12, l21, u22], swapped) = factor(scaled);
    let solve = |b1: T, b2: T| {
        let x2 = Divisor::new(u22).divide_normal((-l21).mul_add(b1, b2));
        [Divisor::new(u11).divide_normal((-u12).mul_add(x2, b1)), x2]
    };
    let columns = [solve(T::ONE, T::ZERO), solve(T::ZERO, T::ONE)];
    let [[x11, x21], [x12, x22]] = if swapped { [columns[1], columns[0]] } else { columns };
    let inverse = [x11, x12, x21, x22];

    let size = |m: [T; SHARE]| m[0].abs() + m[1].abs() + m[2].abs() + m[3].abs();
    let plain = in_range & (size(scaled) * size(inverse) * T::EPSILON < T::from_f64(MARGIN));
    if warp::ballot(!plain) != 0 {
        return false;
    }
    if exists {
        verdicts.write(member, Verdict::Solved as u8);
        let inverse: [T; SHARE] = from_fn(|e| inverse[e] * scales[e % 2]);
        if len == 1 { x.write(member, inverse[0]) } else { write_line(elements(x), 0, 0, &inverse) }
    }
    true
}

/// The power of two that takes a normal number with this key to between one and two.
#[inline]
fn inverse_power<T: Real>(size: u32) -> T {
    let power = size - size % key(T::MIN_POSITIVE);
    T::from_f64(size_of_key::<T>((2 * key(T::ONE)).wrapping_sub(power)))
}
