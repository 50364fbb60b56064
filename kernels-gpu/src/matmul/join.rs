//! Adding up a tile's slices within the cluster that made them.
//!
//! The sums travel in patches: one chunk from each lane of a warp. The blocks take turns to own a
//! patch. Its owner gets it from all of them, and adds in the order of the slices.

use super::{Fragment, element::update};
use cuda_std::{
    cluster::{self, Barrier},
    prelude::*,
};

/// The blocks of one row of the grid, which are a cluster. Each has `WARPS` warps.
#[derive(Clone, Copy)]
pub(super) struct Join<T: Real, const WARPS: usize> {
    /// Room for a block's patches, rounded up to a multiple of the blocks.
    pub inbox: Shared<T::Chunk>,
    pub received: Barrier,
}

impl<T: Real, const WARPS: usize> Join<T, WARPS> {
    /// [`Fragment::update`] with the total of all blocks' `sums`. Those of warp `w` belong at
    /// `corner(w)` in `c`. The inbox may be in use until the whole block has called this.
    #[inline]
    pub fn update<const ROWS: usize, const HELD: usize>(
        self,
        sums: &Fragment<T, ROWS, HELD>,
        c: Matrix<T>,
        factors: [T; 2],
        run: usize,
        corner: impl Fn(usize) -> [usize; 2],
    ) {
        let (own, blocks) = (thread::block_idx_x(), thread::grid_dim_x());
        let lane = thread::opaque(thread::rank()) % warp::SIZE;
        let per_warp = (HELD / T::CHUNK) as u32;
        let owned = (WARPS as u32 * per_warp - own).div_ceil(blocks);
        let slot = |turn: u32, sender: u32| (turn * blocks + sender) as usize * warp::SIZE;
        if thread::rank() == 0 {
            self.received.init(1);
            self.received.arrive_expecting(slot(owned, 0) * size_of::<T::Chunk>());
        }
        cluster::sync();

        let first = warp::rank() as u32 * per_warp;
        let (mut turn, mut owner) = (first / blocks, first % blocks);
        sums.for_each(|_, _, chunk| {
            self.received.send(owner as usize, self.inbox, slot(turn, own) + lane, chunk);
            (turn, owner) = if owner + 1 == blocks { (turn + 1, 0) } else { (turn, owner + 1) };
        });
        self.received.wait(false);

        // Here neighbouring lanes take neighbouring elements, so that they write whole sectors.
        let element = |e: usize| lane + e * warp::SIZE;
        for turn in thread::stride(warp::rank(), owned as usize, WARPS).map(|turn| turn as u32) {
            let mut total = T::chunk(|_| T::ZERO);
            for sender in 0..blocks {
                let patch = self.inbox.part(slot(turn, sender), warp::SIZE).cast::<T>();
                total = T::chunk(|e| total[e] + patch.read(element(e)));
            }
            let patch = turn * blocks + own;
            let [top, left] = corner((patch / per_warp) as usize);
            update(c, factors, T::CHUNK, |e| {
                let chunk = (patch % per_warp) as usize;
                let [row, column] = Fragment::<T, ROWS, HELD>::place(chunk, element(e), run);
                ([top + row, left + column], total[e])
            });
        }
    }
}
