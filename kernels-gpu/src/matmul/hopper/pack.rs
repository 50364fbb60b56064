//! Splitting `f32` operands into the tiles that [`matmul_split`](super::matmul_split) reads.

use super::TILE;
use cuda_std::{
    Hopper,
    hopper::{Bf16, LINE, Swizzled, swizzle},
    prelude::*,
};

/// The values of k in a piece.
pub(super) const DEPTH: usize = 32;

/// [`TILE`] rows of A or columns of B over [`DEPTH`] values of k: two slabs of high parts, two of
/// middle parts and two of low parts. An operand is its pieces, those of one tile in a row.
pub(super) type Piece = Swizzled<false, DEPTH>;
pub(super) const PIECE_LEN: usize = 3 * TILE * DEPTH;

/// The magnitudes that the split serves besides zero, 2^-50 up to 2^50. No part of such a number,
/// and no product of two parts, then loses a bit to underflow, and no sum of 2^27 overflows.
const SERVED: core::ops::Range<u32> = (127 - 50) << 23..(127 + 50) << 23;

/// The pieces of `width` rows of A or columns of B.
#[inline]
pub fn pieces(width: usize, depth: usize) -> usize {
    width.div_ceil(TILE) * depth.div_ceil(DEPTH)
}

/// The elements of a workspace for so many pieces. Each piece has a verdict at the end.
#[inline]
pub fn packed_len(pieces: usize) -> usize {
    pieces * (PIECE_LEN + 2)
}

/// For each piece, whether it holds an element that the split does not serve.
#[inline]
fn verdicts(packed: Global<Bf16>) -> Global<u32> {
    let pieces = packed.len() / packed_len(1);
    packed.part(pieces * PIECE_LEN, 2 * pieces).cast()
}

/// Whether the split does not serve the operands in `packed`. The whole block calls this, with a
/// word of `board` for each warp.
#[inline]
pub(super) fn refused(packed: Global<Bf16>, board: Shared<u32>) -> bool {
    let (verdicts, mut all) = (verdicts(packed), 0);
    for first in thread::stride(thread::rank(), verdicts.len(), 8 * thread::count()) {
        all |= (0..8).fold(0, |all, i| {
            all | verdicts.read((first + i * thread::count()).min(verdicts.len() - 1))
        });
    }
    any(all != 0, board)
}

/// Whether any thread of the block says yes.
#[inline]
fn any(vote: bool, board: Shared<u32>) -> bool {
    let votes = warp::ballot(vote);
    if warp::lane() == 0 {
        board.write(warp::rank(), votes);
    }
    thread::sync_threads();
    warp::ballot(warp::lane() < warp::count() && board.read(warp::lane()) != 0) != 0
}

/// Writes the pieces of `a` and then those of `b`, which have any strides, to `packed`.
///
/// # Safety
/// The shapes agree, there is a block for every piece, and `packed` is as long as [`packed_len`].
#[kernel(threads = 256, tier = Hopper, shared = shared::bytes::<u32>(8))]
pub unsafe fn pack(a: Matrix<f32>, b: Matrix<f32>, packed: Global<Bf16>) {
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

    let target = packed.part(thread::block_rank() * PIECE_LEN, PIECE_LEN).cast();
    for slab in 0..2 {
        let mut rest = values[slab];
        for part in 0..3 {
            let words = f32::chunk(|i| {
                let pair = Bf16::pair::<Hopper>([rest[2 * i], rest[2 * i + 1]]);
                rest[2 * i] -= pair[0].to_f32();
                rest[2 * i + 1] -= pair[1].to_f32();
                bytemuck::cast(pair)
            });
            target.write(((2 * part + slab) * DEPTH + line) * 8 + swizzle(line, chunk), words);
        }
    }

    let magnitudes = values.as_flattened().iter().map(|value| value.magnitude_bits()[0]);
    let served = magnitudes.fold(true, |all, bits| all & ((bits == 0) | SERVED.contains(&bits)));
    // SAFETY: the attribute asks for the board.
    let refused = any(!served, unsafe { shared::Arena::new() }.take(8));
    if thread::rank() == 0 {
        verdicts(packed).write(thread::block_rank(), refused.into());
    }
}
