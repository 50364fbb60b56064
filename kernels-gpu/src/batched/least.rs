//! Members of order one and two, which padding to a panel would slow several times over.

use super::triangle::{read_line, write_line};
use crate::lu::pivot::{Candidate, Divisor};
use cuda_std::prelude::*;

/// The largest order that [`factor_least`] takes.
pub const ORDER: usize = 2;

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
        let swapped = Candidate::new(own[2], 1, 1).beats(Candidate::new(own[0], 0, 0));
        let [u11, u12, a21, a22] = if swapped { [own[2], own[3], own[0], own[1]] } else { own };
        let [l21] = Divisor::new(u11).multipliers([a21]);
        own = [u11, u12, l21, (-l21).mul_add(u12, a22)];
        pivots.cast().write(index, u16::from_le_bytes([swapped.into(), 1]));
    }
    write_line(factors, 0, 0, &own);
}
