//! Splitting `f32` operands into the tiles that [`matmul_split`](super::matmul_split) reads.
//!
//! Three parts in [`Bf16`] hold a number exactly. Two in [`F16`] hold about 23 of its 24 bits, once a
//! power of two has brought the largest of its piece to the top of their range.

use super::TILE;
use cuda_std::{
    Hopper,
    hopper::{Bf16, F16, Half, LINE, Swizzled, swizzle},
    prelude::*,
};

/// The values of k in a piece.
pub(super) const DEPTH: usize = 32;

/// [`TILE`] rows of A or columns of B over [`DEPTH`] values of k: two slabs of each part, from the
/// highest. An operand is its pieces, those of one tile in a row.
pub(super) type Piece<T> = Swizzled<T, false, DEPTH>;

const fn parts<T: Half>() -> usize {
    if T::BRAIN { 3 } else { 2 }
}

pub(super) const fn piece_len<T: Half>() -> usize {
    parts::<T>() * TILE * DEPTH
}

/// The largest power of two that an [`F16`] holds with room for rounding up.
const TOP_EXPONENT: u32 = 14;

/// The magnitudes that [`Bf16`] parts serve besides zero, 2^-50 up to 2^50. No part of such a number,
/// and no product of two parts, then loses a bit to underflow, and no sum of 2^27 overflows.
const SERVED: core::ops::Range<u32> = (127 - 50) << 23..(127 + 50) << 23;

/// The pieces of `width` rows of A or columns of B.
#[inline]
pub fn pieces(width: usize, depth: usize) -> usize {
    width.div_ceil(TILE) * depth.div_ceil(DEPTH)
}

/// The elements of a workspace for so many pieces. Each piece has a note at the end.
#[inline]
pub fn packed_len<T: Half>(pieces: usize) -> usize {
    pieces * (piece_len::<T>() + 2)
}

/// For each piece of [`Bf16`], whether it holds an element that the split does not serve. For each
/// of [`F16`], the bits of the `f32` that undoes its scaling.
#[inline]
pub(super) fn notes<T: Half>(packed: Global<T>) -> Global<u32> {
    let pieces = packed.len() / packed_len::<T>(1);
    packed.part(pieces * piece_len::<T>(), 2 * pieces).cast()
}

/// Whether the split does not serve the operands in `packed`. The whole block calls this, with a
/// word of `board` for each warp.
#[inline]
pub(super) fn refused(packed: Global<Bf16>, board: Shared<u32>) -> bool {
    let (verdicts, mut all) = (notes(packed), 0);
    for first in thread::stride(thread::rank(), verdicts.len(), 8 * thread::count()) {
        all |= (0..8).fold(0, |all, i| {
            all | verdicts.read((first + i * thread::count()).min(verdicts.len() - 1))
        });
    }
    largest(all, board) != 0
}

/// The largest `value` of any thread of the block.
#[inline]
fn largest(value: u32, board: Shared<u32>) -> u32 {
    let own = warp::max::<Hopper>(value);
    if warp::lane() == 0 {
        board.write(warp::rank(), own);
    }
    thread::sync_threads();
    warp::max::<Hopper>(if warp::lane() < warp::count() { board.read(warp::lane()) } else { 0 })
}

/// Writes the pieces of `a` and then those of `b`, which have any strides, to `packed`.
///
/// # Safety
/// The shapes agree, there is a block for every piece, and `packed` is as long as [`packed_len`].
#[kernel(threads = 256, tier = Hopper, shared = shared::bytes::<u32>(8), instances(T = [Bf16, F16]))]
pub unsafe fn pack<T: Half>(a: Matrix<f32>, b: Matrix<f32>, packed: Global<T>) {
    let of_b = thread::block_rank().checked_sub(pieces(a.rows(), a.columns()));
    let (piece, steps) = (of_b.unwrap_or(thread::block_rank()) as u32, a.columns().div_ceil(DEPTH));
    let [tile, step] = [piece / steps as u32, piece % steps as u32].map(|n| n as usize);

    // A thread has the same chunk of the same line in every slab. A warp has 8 lines of 4 chunks,
    // so it reads whole sectors whichever way the source lies.
    let (line, chunk) =
        (warp::rank() / 2 * 8 + warp::lane() / 4, warp::rank() % 2 * 4 + warp::lane() % 4);
    // Tensor cores give a lane two columns out of every eight. The columns of B are dealt out so
    // that those of two chunks are four neighbours, as in a `Fragment`.
    let (source, first, pairs) = match of_b {
        None => (a, 8 * chunk, 2),
        Some(_) => (b.t(), chunk / 2 * 16 + chunk % 2 * 2, 4),
    };
    let source = source.clip(tile * TILE + first, step * DEPTH + line, TILE, 1);
    let read = |slab, i| source.read_or_zero(slab * LINE + i / 2 * pairs + i % 2, 0);
    let values: [[f32; 8]; 2] = [0, 1].map(|slab| core::array::from_fn(|i| read(slab, i)));

    let target = packed.part(thread::block_rank() * piece_len::<T>(), piece_len::<T>()).cast();
    let write = |scale: f32| {
        for slab in 0..2 {
            let mut rest = values[slab].map(|value| value * scale);
            for part in 0..parts::<T>() {
                let words = f32::chunk(|i| {
                    let pair = T::pair::<Hopper>([rest[2 * i], rest[2 * i + 1]]);
                    rest[2 * i] -= pair[0].to_f32();
                    rest[2 * i + 1] -= pair[1].to_f32();
                    bytemuck::cast(pair)
                });
                target.write(((2 * part + slab) * DEPTH + line) * 8 + swizzle(line, chunk), words);
            }
        }
    };

    // SAFETY: the attribute asks for the board.
    let board = unsafe { shared::Arena::new() }.take(8);
    let magnitudes = values.as_flattened().iter().map(|value| value.magnitude_bits()[0]);
    let note = if T::BRAIN {
        write(1.0);
        let served = |all, bits| all & ((bits == 0) | SERVED.contains(&bits));
        largest((!magnitudes.fold(true, served)).into(), board)
    } else {
        let exponent = largest(magnitudes.fold(0, u32::max), board) >> 23;
        let undo = (exponent.max(TOP_EXPONENT + 1) - TOP_EXPONENT) << 23;
        write(f32::from_bits(2 * 1f32.to_bits() - undo));
        undo
    };
    if thread::rank() == 0 {
        notes(packed).write(thread::block_rank(), note);
    }
}
