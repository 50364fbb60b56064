//! A ring of stages in shared memory, between threads that fill them and warps that use them.

use crate::{
    Shared,
    cluster::{self, Barrier, Barriers},
    copy,
    shared::{self, Arena},
    thread, warp,
};
use bytemuck::Pod;

/// One thread's place in a ring of `STAGES` stages. Producers and consumers go round it in
/// the same order, each with a copy of their own.
///
/// With `BLOCKS` above 1 the blocks of a cluster write each other's stages, so a stage is filled
/// again only once all of them have released it. They must all reach a [`cluster::sync`] before
/// any ends.
#[derive(Clone, Copy, Debug)]
pub struct Pipeline<T, const STAGES: usize, const BLOCKS: usize> {
    stages: Shared<T>,
    stage_len: usize,
    full: Barriers,
    empty: Barriers,
    /// The next stage that this thread will fill or take, and whether its lap is odd.
    next: u32,
    odd: bool,
    /// Whether [`Pipeline::release_used`] has seen the third stage taken.
    past_third: bool,
}

impl<T: Pod, const STAGES: usize, const BLOCKS: usize> Pipeline<T, STAGES, BLOCKS> {
    /// The room that [`Pipeline::new`] takes from its arena.
    pub const fn bytes(stage_len: usize) -> usize {
        shared::bytes::<T>(STAGES * stage_len) + 2 * shared::bytes::<u64>(STAGES)
    }

    /// A ring whose stages hold `stage_len` elements, for `producers` threads and `consumers`
    /// warps in each block. Every thread of the cluster calls this. The stages come first in the
    /// room that it takes.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn new(arena: &mut Arena, stage_len: usize, producers: usize, consumers: usize) -> Self {
        let stages = arena.take(STAGES * stage_len);
        let (full, empty) = (Barriers::new(arena, STAGES), Barriers::new(arena, STAGES));
        if thread::rank() < STAGES {
            full.at(thread::rank()).init(producers as u32);
            empty.at(thread::rank()).init((consumers * BLOCKS) as u32);
            #[cfg(target_os = "cuda")]
            // SAFETY: it only shows the barriers to the copy engine.
            unsafe {
                core::arch::asm!("fence.mbarrier_init.release.cluster;");
            }
        }
        if BLOCKS > 1 {
            cluster::sync()
        } else {
            thread::sync_threads()
        }
        Self { stages, stage_len, full, empty, next: 0, odd: false, past_third: false }
    }

    /// For a lone producer: waits until the next stage is free. Bulk copies that name the returned
    /// barrier must then fill all of it.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn fill_in_bulk(&mut self) -> (Shared<T>, Barrier) {
        let (stage, full) = self.claim();
        full.arrive_expecting(self.stage_len * size_of::<T>());
        (stage, full)
    }

    /// For every producer: waits until the next stage is free, and lets `start` fill it through
    /// [`copy::start`].
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn fill(&mut self, start: impl FnOnce(Shared<T>)) {
        let (stage, full) = self.claim();
        start(stage);
        copy::arrive_on_landing(full);
    }

    /// For a consumer: waits until the next stage is full.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn take(&mut self) -> Shared<T> {
        let (index, odd, stage) = self.enter();
        self.full.at(index).wait(odd);
        stage
    }

    /// For a whole consumer warp: gives back the stage that it took before the latest `KEPT`.
    /// `lane` is the thread's, which a tight loop should not read anew.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn release<const KEPT: u32>(&self, lane: usize) {
        // Where the subtraction wraps, the index lies a lap further on.
        let index = self.next.wrapping_sub(KEPT + 1);
        let empty = self.empty.at(index.min(index.wrapping_add(STAGES as u32)) as usize);
        warp::sync_warp(warp::ALL);
        if lane < BLOCKS {
            if BLOCKS > 1 { empty.arrive_in(lane) } else { empty.arrive() }
        }
    }

    /// [`Pipeline::release`] for a warp that loads from stages which bulk copies fill. A load that
    /// waits behind other accesses can be overtaken by such a copy, so the latest two stages are
    /// kept. The warp must by now have used all that it loaded from the one before.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn release_used(&mut self, lane: usize) {
        const { assert!(STAGES > 3) };
        self.past_third |= self.next == 3;
        // Until then no lane is one that arrives, which spares the loop a branch.
        self.release::<2>(if self.past_third { lane } else { BLOCKS });
    }

    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    fn claim(&mut self) -> (Shared<T>, Barrier) {
        let (index, odd, stage) = self.enter();
        // A new barrier counts as past an odd phase, so the first lap does not wait.
        self.empty.at(index).wait(!odd);
        (stage, self.full.at(index))
    }

    /// The next stage: its index, whether its lap is odd, and its elements.
    #[inline]
    fn enter(&mut self) -> (usize, bool, Shared<T>) {
        let (index, odd) = (self.next as usize, self.odd);
        let last = self.next == STAGES as u32 - 1;
        (self.next, self.odd) = (if last { 0 } else { self.next + 1 }, odd ^ last);
        (index, odd, self.stages.part(index * self.stage_len, self.stage_len))
    }
}
