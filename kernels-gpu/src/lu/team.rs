//! How the blocks of a panel agree on a pivot.
//!
//! Each warp names its best row, and the best of those becomes the block's bid. Each block passes
//! its bid to all the others, and every thread then picks the winner for itself. A bid holds the
//! row, so a column costs one exchange.

use super::{
    PANEL_THREADS,
    pivot::{Candidate, Divisor, Guess},
};
use core::{hint::cold_path, marker::PhantomData};
use cuda_std::{
    Chunk,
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

    /// Fills the bid, in the lane for which `chosen` holds.
    pub fn fill_if(self, chosen: bool, candidate: Candidate, divisor: Divisor<T>, row: &[T]) {
        self.set_if(chosen, 0, bytemuck::cast(candidate));
        self.set_if(
            chosen,
            1,
            T::chunk(|e| if e == 0 { divisor.value } else { divisor.reciprocal }),
        );
        for slot in 0..row.len() / T::CHUNK {
            self.set_if(chosen, 2 + slot, T::chunk(|e| row[slot * T::CHUNK + e]));
        }
    }

    fn set_if(self, chosen: bool, slot: usize, chunk: T::Chunk) {
        self.0.cast::<T>().write_chunk_if(chosen, slot * T::CHUNK, chunk);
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

/// Bids in shared memory, `pitch` slots apart, or only their candidates.
#[derive(Clone, Copy)]
pub struct Bids<T: Real> {
    slots: Shared<T::Chunk>,
    pitch: usize,
    count: u32,
}

impl<T: Real> Bids<T> {
    pub fn of(self, bidder: usize) -> Bid<T> {
        Bid(self.slots.part(bidder * self.pitch, self.pitch))
    }

    /// The best bidder, where a guess may be wrong.
    pub fn settle<H: Tier>(self) -> usize {
        self.candidate(warp::lane()).best_lane_of_tie::<H>()
    }

    fn guess<H: Tier>(self, lane: usize) -> Guess<1> {
        Guess::among::<H>([self.candidate(lane).high], lane)
    }

    fn candidate(self, lane: usize) -> Candidate {
        if (lane as u32) < self.count { self.of(lane).candidate() } else { Candidate::NONE }
    }
}

/// The blocks of one panel: a cluster, or with `COOPERATIVE` a whole grid that talks through
/// global memory.
pub struct Team<T: Real, H, const WIDTH: usize, const COOPERATIVE: bool> {
    /// The thread's index, read once for all steps.
    pub rank: usize,
    /// The warp's index, in a form that the compiler knows to be the same in all lanes.
    warp: usize,
    /// Each warp's guess as a word, and after a tie its candidate.
    words: Shared<u32>,
    of_warps: Shared<T::Chunk>,
    /// Even and odd steps each have half, so that a block may be a step ahead of another.
    of_blocks: Shared<T::Chunk>,
    received: Barriers,
    /// Each word has half a bid's word and a tag that names its step, so it needs no fence.
    mailbox: Global<u64>,
    first_tag: u32,
    arrivals: Global<u32>,
    awaited_arrivals: u32,
    tier: PhantomData<H>,
}

impl<T: Real, H: Tier, const WIDTH: usize, const COOPERATIVE: bool> Team<T, H, WIDTH, COOPERATIVE> {
    /// An odd pitch spreads the candidates over the banks.
    const PITCH: usize = Bid::<T>::slots(WIDTH) | 1;
    /// The bids of a step: those received, and last the block's own.
    const BIDS: usize = 1 + if COOPERATIVE { 1 } else { MOST_CLUSTER_BLOCKS };
    pub const SHARED_BYTES: usize = 20 * MOST_WARPS + 16 * (2 * Self::BIDS * Self::PITCH + 1);

    /// A [`Team::sync`] must follow before the first bid.
    pub fn new(
        arena: &mut shared::Arena,
        mailbox: Global<u64>,
        first_tag: u32,
        arrivals: Global<u32>,
    ) -> Self {
        const { assert!(4 * Bid::<T>::slots(WIDTH) <= BID_WORDS && (COOPERATIVE || H::HOPPER)) };
        let warp = warp::max::<H>(warp::rank() as u32) as usize;
        // An empty piece, of a length that the compiler cannot know. It then keeps the addresses of
        // the later pieces in registers, rather than read a slow special register at every step.
        arena.take::<T::Chunk>(warp / MOST_WARPS);
        let (words, of_warps) = (arena.take(MOST_WARPS), arena.take(MOST_WARPS));
        let (of_blocks, received) =
            (arena.take(2 * Self::BIDS * Self::PITCH), Barriers::new(arena, 2));
        if (warp::count()..MOST_WARPS).contains(&thread::rank()) {
            words.write(thread::rank(), 0);
        }
        if !COOPERATIVE && thread::rank() < 2 {
            received.at(thread::rank()).init(1);
        }
        let tier = PhantomData;
        Self {
            rank: thread::rank(),
            warp,
            words,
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

    /// Bids among which is the best of the team, and a guess at that one.
    ///
    /// `guess` is this warp's, and `exact` gives the thread's best candidate and its index. The warp
    /// with the block's best row calls `fill` with that row's index, for `width` elements.
    pub fn gather<const ROWS: usize>(
        &self,
        step: u32,
        width: usize,
        guess: Guess<ROWS>,
        exact: impl Fn() -> (Candidate, u32),
        fill: impl Fn(Bid<T>, usize),
    ) -> (Bids<T>, Guess<1>) {
        let (lane, slots, blocks) =
            (self.rank % warp::SIZE, Bid::<T>::slots(width), thread::grid_dim_x());
        let half = Self::BIDS * Self::PITCH;
        let slots_of_step = self.of_blocks.part(step as usize % 2 * half, half);
        let count = if COOPERATIVE { 1 } else { blocks };
        let all = Bids { slots: slots_of_step, pitch: Self::PITCH, count };
        let own = all.of(if blocks == 1 { 0 } else { Self::BIDS - 1 });

        if lane == 0 {
            self.words.write(self.warp, guess.word(self.warp));
        }
        thread::sync_threads();
        let words = [0, 1].map(|half| self.words.cast::<Chunk<f32, 4>>().read(half));
        let best = bytemuck::cast::<_, [u32; MOST_WARPS]>(words).into_iter().fold(0, u32::max);
        let (mut wins, mut index) = (best == guess.word(self.warp), guess.index());
        let mut rival = guess.has_rival(best, wins);
        loop {
            if wins {
                fill(own, index);
            }
            if warp::ballot(thread::sync_threads_any(rival)) == 0 {
                break;
            }
            cold_path();
            ((wins, index), rival) = (self.settle_tie(exact()), false);
        }

        if blocks == 1 {
            return (all, Guess::sole(best));
        } else if !COOPERATIVE {
            self.exchange_in_cluster(own, all.of(thread::block_rank()), step, slots);
            return (all, all.guess::<H>(lane));
        }
        if self.warp == 0 {
            self.exchange_by_mail(own, all.of(0), step, 4 * slots);
        }
        thread::sync_threads();
        (all, Guess::sole(all.of(0).candidate().high))
    }

    /// Whether this warp has the block's best row by exact comparison, and that row's index.
    fn settle_tie(&self, (candidate, index): (Candidate, u32)) -> (bool, usize) {
        let warps = Bids::<T> { slots: self.of_warps, pitch: 1, count: warp::count() as u32 };
        let lane = candidate.best_lane_of_tie::<H>();
        warps.of(self.warp).set_if(warp::lane() == lane, 0, bytemuck::cast(candidate));
        let index = warp::max::<H>(if warp::lane() == lane { index } else { 0 });
        thread::sync_threads();
        (warps.settle::<H>() == self.warp, index as usize)
    }

    /// Each warp sends to a few blocks, and a lane one slot. A message costs nearly the same
    /// whatever its length, so each block gets a single one.
    fn exchange_in_cluster(&self, own: Bid<T>, inbox: Bid<T>, step: u32, slots: usize) {
        let (lane, received) = (self.rank % warp::SIZE, self.received.at(step as usize % 2));
        let (blocks, warps) = (thread::grid_dim_x(), warp::count() as u32);
        if lane < slots {
            let slot = own.0.read(lane);
            for turn in 0..MOST_CLUSTER_BLOCKS as u32 / 4 {
                let peer = self.warp as u32 + turn * warps;
                if peer >= blocks {
                    break;
                }
                received.send(peer as usize, inbox.0, lane, slot);
            }
        }
        if self.rank == 0 {
            received.arrive_expecting(16 * slots * blocks as usize);
        }
        received.wait_as_warp(step / 2 % 2 == 1);
    }

    /// One warp posts the block's bid, reads every block's candidate, and fetches the best bid.
    fn exchange_by_mail(&self, own: Bid<T>, inbox: Bid<T>, step: u32, words: usize) {
        let (tag, step) = (self.first_tag + step, step as usize);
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
                inbox.0.cast().write(own_words(turn), bid[turn]);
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
