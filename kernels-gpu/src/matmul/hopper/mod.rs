//! Persistent products on Hopper's tensor cores.
//!
//! A block stays on its multiprocessor and works through its jobs. One warpgroup only fills a ring
//! of stages, running ahead from one job into the next, and two only multiply.

mod double;
mod half;
mod pack;
mod split;

pub use double::matmul_double;
pub use half::{HALF_CLUSTER, HALF_TILE, matmul_half};
pub use pack::{pack, packed_len, packing_blocks};
pub use split::matmul_split;

use bytemuck::Pod;
use cuda_std::{
    cluster,
    hopper::{Pipeline, warpgroup},
    prelude::*,
};

/// The side of a tile of [`matmul_double`] and [`matmul_split`].
pub const TILE: usize = 128;

const THREADS: usize = 3 * warpgroup::SIZE;
const CONSUMER_WARPS: usize = 2 * warpgroup::SIZE / warp::SIZE;

type Ring<T, const BLOCKS: usize = 1> = Pipeline<T, 4, BLOCKS>;

/// Runs `produce` on the first `producers` threads of the block, and `consume(group)` on its last
/// two warpgroups. A thread of the first warpgroup has `FEW` registers, and the others `MANY`.
///
/// # Safety
/// The block has [`THREADS`] threads, and shared memory for a ring of this `stage_len`.
#[inline]
unsafe fn specialise<T: Pod, const BLOCKS: usize, const FEW: usize, const MANY: usize>(
    stage_len: usize,
    producers: usize,
    produce: impl FnOnce(Ring<T, BLOCKS>),
    consume: impl FnOnce(Ring<T, BLOCKS>, usize),
) {
    const { assert!(FEW + 2 * MANY == 3 * 168) };
    // SAFETY: the ring orders the accesses to its stages.
    let ring =
        Ring::new(&mut unsafe { shared::Arena::new() }, stage_len, producers, CONSUMER_WARPS);
    match warpgroup::rank() {
        0 => {
            warpgroup::shrink_registers::<FEW>();
            if thread::rank() < producers {
                produce(ring);
            }
        }
        group => {
            warpgroup::grow_registers::<MANY>();
            consume(ring, group - 1);
        }
    }
    if BLOCKS > 1 {
        cluster::sync();
    }
}
