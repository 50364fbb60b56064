//! Persistent products on Hopper's tensor cores.
//!
//! A block stays on its multiprocessor and works through its jobs. One warpgroup only fills a ring
//! of stages, running ahead from one job into the next, and two only multiply.

mod double;
mod half;
mod mapped;
mod pack;
mod split;
mod sums;

pub use double::matmul_double;
pub use half::{HALF_TILE, matmul_half};
pub use mapped::matmul_mapped;
pub use pack::{pack, packed_len, pieces};
pub use split::{matmul_refused, matmul_split};

use bytemuck::Pod;
use cuda_std::{
    cluster,
    hopper::{Pipeline, warpgroup},
    prelude::*,
};

/// The side of a tile of [`matmul_split`], and the columns of one of the `f64` products.
pub const TILE: usize = 128;

/// The blocks that compute one tile of [`matmul_half`] or [`matmul_mapped`]. Each has half of its
/// rows, and loads half of B for both.
pub const CLUSTER: usize = 2;

const THREADS: usize = 3 * warpgroup::SIZE;
const CONSUMER_WARPS: usize = 2 * warpgroup::SIZE / warp::SIZE;

/// The shared memory of a block whose stages have `stage_len` elements of type `T`, and whose
/// consumer warps each have `scratch` elements of type `S`.
const fn shared_bytes<T: Pod, S, const STAGES: usize>([stage_len, scratch]: [usize; 2]) -> usize {
    Pipeline::<T, STAGES, 1>::bytes(stage_len) + shared::bytes::<S>(CONSUMER_WARPS * scratch)
}

/// Runs `produce` on the first `producers` threads of the block, and `consume(ring, group,
/// scratch)` on its last two warpgroups. A thread of the first warpgroup has `FEW` registers, and
/// the others `MANY`.
///
/// # Safety
/// The block has [`THREADS`] threads, and [`shared_bytes`] for these lengths.
#[inline]
unsafe fn specialise<
    T: Pod,
    S: Pod,
    const STAGES: usize,
    const BLOCKS: usize,
    const FEW: usize,
    const MANY: usize,
>(
    [stage_len, scratch]: [usize; 2],
    producers: usize,
    produce: impl FnOnce(Pipeline<T, STAGES, BLOCKS>),
    consume: impl FnOnce(Pipeline<T, STAGES, BLOCKS>, usize, Shared<S>),
) {
    const { assert!(FEW + 2 * MANY == 3 * 168) };
    // SAFETY: the ring orders the accesses to its stages.
    let mut arena = unsafe { shared::Arena::new() };
    let ring = Pipeline::new(&mut arena, stage_len, producers, CONSUMER_WARPS);
    match warpgroup::rank() {
        0 => {
            warpgroup::shrink_registers::<FEW>();
            if thread::rank() < producers {
                produce(ring);
            }
        }
        group => {
            warpgroup::grow_registers::<MANY>();
            let all = arena.take(CONSUMER_WARPS * scratch);
            consume(ring, group - 1, all.part(warp::rank() % CONSUMER_WARPS * scratch, scratch));
        }
    }
    if BLOCKS > 1 {
        cluster::sync();
    }
}
