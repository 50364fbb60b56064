//! How the blocks of a panel agree on a pivot.
//!
//! Each warp bids its best row, each block passes its best bid to all the others, and every thread
//! then picks the winner for itself. A bid holds the row, so a column costs one exchange.

use super::{
    PANEL_THREADS,
    pivot::{Candidate, Divisor},
};
use core::marker::PhantomData;
use cuda_std::{
    cluster::{self, Barriers},
    prelude::*,
};

const MOST_WARPS: usize = PANEL_THREADS / warp::SIZE;
const MOST_CLUSTER_BLOCKS: usize = 16;

/// The 32-bit words of the longest bid.
const BID_WORDS: usize = 72;

/// The room that each block of a cooperative panel needs in the mailbox.
pub const MAILBOX_WORDS: usize = 2 * BID_WORDS;

/// A bid in shared memory, in slots of 16 bytes: a candidate, its divisor, and its row.
#[derive(Clone, Copy)]
pub struct Bid<T: Real>(Shared<T::Chunk>);

impl<T: Real> Bid<T> {
    const fn slots(width: usize) -> usize {
        2 + width / T::CHUNK
    }

    pub fn set_head(self, candidate: Candidate, divisor: Divisor<T>) {
        self.0.cast().write(0, candidate);
        self.0.write(1, T::chunk(|e| if e == 0 { divisor.value } else { divisor.reciprocal }));
    }

    pub fn set_row(self, row: &[T]) {
        for slot in 0..row.len() / T::CHUNK {
            self.0.write(2 + slot, T::chunk(|e| row[slot * T::CHUNK + e]));
        }
    }

    pub fn candidate(self) -> Candidate {
        self.0.cast().read(0)
    }

    pub fn divisor(self) -> Divisor<T> {
        let chunk = self.0.read(1);
        Divisor { value: chunk[0], reciprocal: chunk[1] }
    }

    pub fn row_chunk(self, index: usize) -> T::Chunk {
        self.0.read(2 + index)
    }
}

/// Bids of rows of `WIDTH` elements. Even and odd steps have their own, so that one barrier a step
/// keeps writers and readers apart.
#[derive(Clone, Copy)]
struct Bids<T: Real, const WIDTH: usize>(Shared<T::Chunk>);

impl<T: Real, const WIDTH: usize> Bids<T, WIDTH> {
    /// An odd pitch spreads the candidates over the banks.
    const PITCH: usize = Bid::<T>::slots(WIDTH) | 1;

    const fn len(bidders: usize) -> usize {
        2 * bidders * Self::PITCH
    }

    fn of(self, bidder: usize, step: usize) -> Bid<T> {
        let bidders = self.0.len() / Self::len(1);
        Bid(self.0.part((step % 2 * bidders + bidder) * Self::PITCH, Self::PITCH))
    }

    fn best<H: Tier>(self, bidders: usize, step: usize) -> Bid<T> {
        let mut candidate = Candidate::NONE;
        if warp::lane() < bidders {
            candidate = self.of(warp::lane(), step).candidate();
        }
        self.of(candidate.best_lane::<H>(), step)
    }
}

/// The blocks of one panel: a cluster, or with `COOPERATIVE` a whole grid that talks through
/// global memory.
pub struct Team<T: Real, H, const WIDTH: usize, const COOPERATIVE: bool> {
    of_warps: Bids<T, WIDTH>,
    of_blocks: Bids<T, WIDTH>,
    received: Barriers,
    /// Each word has half a bid's word and a tag that names its step, so it needs no fence.
    mailbox: Global<u64>,
    first_tag: u32,
    arrivals: Global<u32>,
    awaited_arrivals: u32,
    tier: PhantomData<H>,
}

impl<T: Real, H: Tier, const WIDTH: usize, const COOPERATIVE: bool> Team<T, H, WIDTH, COOPERATIVE> {
    const INBOXES: usize = if COOPERATIVE { 1 } else { MOST_CLUSTER_BLOCKS };
    pub const SHARED_BYTES: usize = 16 * (Bids::<T, WIDTH>::len(MOST_WARPS + Self::INBOXES) + 1);

    /// A [`Team::sync`] must follow before the first bid.
    pub fn new(
        arena: &mut shared::Arena,
        mailbox: Global<u64>,
        first_tag: u32,
        arrivals: Global<u32>,
    ) -> Self {
        const { assert!(4 * Bid::<T>::slots(WIDTH) <= BID_WORDS && (COOPERATIVE || H::HOPPER)) };
        let mut bids = |bidders| Bids(arena.take(Bids::<T, WIDTH>::len(bidders)));
        let (of_warps, of_blocks) = (bids(MOST_WARPS), bids(Self::INBOXES));
        let received = Barriers::new(arena, 2);
        if !COOPERATIVE && thread::rank() < 2 {
            received.at(thread::rank()).init(1);
        }
        let tier = PhantomData;
        Self {
            of_warps,
            of_blocks,
            received,
            mailbox,
            first_tag,
            arrivals,
            awaited_arrivals: 0,
            tier,
        }
    }

    /// Waits for every thread of the team. What each wrote before, all can read after.
    pub fn sync(&mut self) {
        if thread::block_count() == 1 {
            return thread::sync_threads();
        } else if !COOPERATIVE {
            return cluster::sync();
        }
        self.awaited_arrivals += thread::grid_dim_x();
        thread::sync_threads();
        if thread::rank() == 0 {
            self.arrivals.add_release(0, 1);
            while self.arrivals.load_acquire(0) < self.awaited_arrivals {}
        }
        thread::sync_threads();
    }

    /// Where this warp puts its bid.
    pub fn own_bid(&self, step: usize) -> Bid<T> {
        self.of_warps.of(warp::rank(), step)
    }

    /// The best bid of all warps of the team. Their rows have `width` elements.
    pub fn winner(&self, step: usize, width: usize) -> Bid<T> {
        thread::sync_threads();
        let best = self.of_warps.best::<H>(warp::count(), step);
        if thread::block_count() == 1 {
            best
        } else if COOPERATIVE {
            if warp::rank() == 0 {
                self.exchange_by_mail(best, step, 4 * Bid::<T>::slots(width));
            }
            thread::sync_threads();
            self.of_blocks.of(0, step)
        } else {
            self.exchange_in_cluster(best, step, Bid::<T>::slots(width))
        }
    }

    /// Each of four warps sends to every fourth block, and a lane one slot.
    fn exchange_in_cluster(&self, own: Bid<T>, step: usize, slots: usize) -> Bid<T> {
        let (blocks, received) = (thread::block_count(), self.received.at(step % 2));
        if warp::lane() < slots {
            let slot = own.0.read(warp::lane());
            let inbox = self.of_blocks.of(thread::block_rank(), step);
            for turn in 0..MOST_CLUSTER_BLOCKS as u32 / 4 {
                let peer = 4 * turn + warp::rank() as u32;
                if (peer < blocks as u32) & (warp::rank() < 4) {
                    received.send(peer as usize, inbox.0, warp::lane(), slot);
                }
            }
        }
        if thread::rank() == 0 {
            received.arrive_expecting(16 * slots * blocks);
        }
        received.wait(step / 2 % 2 == 1);
        self.of_blocks.best::<H>(blocks, step)
    }

    /// One warp posts the block's bid, reads every block's candidate, and fetches the best bid.
    fn exchange_by_mail(&self, own: Bid<T>, step: usize, words: usize) {
        let tag = self.first_tag + step as u32;
        let letter = |block| self.mailbox.part(block * MAILBOX_WORDS + step % 2 * BID_WORDS, words);
        let own_words = |turn: usize| (warp::lane() + turn * warp::SIZE).min(words - 1);
        let turns = words.div_ceil(warp::SIZE);
        for turn in 0..turns {
            let word: u32 = own.0.cast().read(own_words(turn));
            let tagged = u64::from(tag) << 32 | u64::from(word);
            letter(thread::block_rank()).store_relaxed(own_words(turn), tagged);
        }

        let (mut best, mut sender) = (Candidate::NONE, 0);
        for block in thread::stride(warp::lane(), thread::block_count(), warp::SIZE) {
            let [high, low, position] = receive(letter(block), tag, 3, |i| i);
            let candidate = Candidate { high, low, position, source: 0 };
            if candidate.beats(best) {
                (best, sender) = (candidate, block as u32);
            }
        }
        let sender = warp::shuffle(sender, best.best_lane::<H>()) as usize;

        let bid = receive::<3>(letter(sender), tag, turns, own_words);
        for turn in 0..turns {
            if warp::lane() + turn * warp::SIZE < words {
                self.of_blocks.of(0, step).0.cast().write(own_words(turn), bid[turn]);
            }
        }
    }
}

/// Waits until the words `index(0..count)` of `letter` all bear `tag`, and returns them.
fn receive<const N: usize>(
    letter: Global<u64>,
    tag: u32,
    count: usize,
    index: impl Fn(usize) -> usize,
) -> [u32; N] {
    loop {
        let (mut words, mut complete) = ([0; N], true);
        for i in 0..count {
            let tagged = letter.load_relaxed(index(i));
            words[i] = tagged as u32;
            complete &= (tagged >> 32) as u32 == tag;
        }
        if complete {
            return words;
        }
    }
}
