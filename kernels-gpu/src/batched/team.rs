//! The threads that work on one member.
//!
//! Several teams may share a warp. They then keep step: a branch around any call on a team must be
//! taken by all of them, which is what [`Team::any`] is for.

use bytemuck::Pod;
use core::marker::PhantomData;
use cuda_std::prelude::*;

/// Threads whose number is a power of two.
pub trait Team: Copy {
    fn size(self) -> u32;

    /// The thread's index in the team.
    fn rank(self) -> u32;

    /// Waits for the team. What each thread wrote before, all can read after.
    fn sync(self);

    /// Whether `vote` holds in any thread that keeps step with this one.
    fn any(self, vote: bool) -> bool;

    /// Combines each of `values` over the threads whose ranks differ by multiples of `apart`, a
    /// power of two of at most 32. `combine` is commutative.
    fn reduce<V: Pod, const N: usize>(
        self,
        apart: u32,
        values: [V; N],
        combine: impl Fn(V, V) -> V,
    ) -> [V; N];

    /// The largest of the team's `keys`, or zero if all are negative, and whether there is doubt in
    /// any team that keeps step with this one: not exactly one key equals it, or it is not `usual`.
    /// A [`Team::sync`] parts two calls.
    fn contest<const N: usize>(self, keys: [i32; N], usual: impl Fn(u32) -> bool) -> (u32, bool);

    /// This thread's share of `0..len`.
    #[inline]
    fn share(self, len: u32) -> impl Iterator<Item = usize> {
        every(self.rank(), len, self.size())
    }
}

/// `(first..end).step_by(step)`, counted in one register.
#[inline]
pub fn every(mut first: u32, end: u32, step: u32) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let index = first;
        first += step;
        (index < end).then_some(index as usize)
    })
}

/// The logarithm of a power of two.
#[inline]
pub fn log2(power: u32) -> u32 {
    (power - 1).count_ones()
}

/// A team as a grid: neighbours take neighbouring chunks of a row, and the groups take other rows.
#[derive(Clone, Copy)]
pub struct Seat {
    pub across: u32,
    pub chunk: u32,
    pub groups: u32,
    pub group: u32,
}

impl Seat {
    /// The thread's seat for rows of `chunks`.
    #[inline]
    pub fn new(team: impl Team, chunks: u32) -> Self {
        let shift = u32::BITS - (chunks.min(team.size()) - 1).leading_zeros();
        let (across, rank) = (1 << shift, team.rank());
        Self { across, chunk: rank % across, groups: team.size() >> shift, group: rank >> shift }
    }
}

/// Up to this many teams in a warp each take a reduction of the whole warp.
const FEW_TEAMS: u32 = 4;

/// Consecutive lanes of a warp.
#[derive(Clone, Copy)]
pub struct Lanes<H> {
    size: u32,
    lane: u32,
    tier: PhantomData<H>,
}

impl<H: Tier> Lanes<H> {
    #[inline]
    pub fn new(size: u32) -> Self {
        Self { size, lane: warp::lane() as u32, tier: PhantomData }
    }

    /// The teams in the warp.
    #[inline]
    pub fn count(self) -> u32 {
        warp::SIZE as u32 >> log2(self.size)
    }

    /// The team's index in the warp.
    #[inline]
    pub fn index(self) -> usize {
        (self.lane >> log2(self.size)) as usize
    }
}

impl<H: Tier> Team for Lanes<H> {
    #[inline]
    fn size(self) -> u32 {
        self.size
    }

    #[inline]
    fn rank(self) -> u32 {
        self.lane & (self.size - 1)
    }

    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    fn sync(self) {
        warp::sync_warp(warp::ALL);
    }

    #[inline]
    fn any(self, vote: bool) -> bool {
        warp::ballot(vote) != 0
    }

    #[inline]
    fn reduce<V: Pod, const N: usize>(
        self,
        mut apart: u32,
        mut values: [V; N],
        combine: impl Fn(V, V) -> V,
    ) -> [V; N] {
        while apart < self.size {
            for i in 0..N {
                values[i] =
                    combine(values[i], warp::shuffle(values[i], (self.lane ^ apart) as usize));
            }
            apart *= 2;
        }
        values
    }

    #[inline]
    fn contest<const N: usize>(self, keys: [i32; N], usual: impl Fn(u32) -> bool) -> (u32, bool) {
        let (mut own, mut second) = (keys[0], -1);
        for i in 1..N {
            (own, second) = (own.max(keys[i]), second.max(own.min(keys[i])));
        }
        let mut largest = own.max(0) as u32;
        if self.size == warp::SIZE as u32 {
            largest = warp::max::<H>(largest);
        } else if H::HOPPER && self.count() <= FEW_TEAMS {
            // These run side by side, where shuffles would queue behind the accesses of all warps.
            let claim = largest;
            for team in 0..FEW_TEAMS as usize {
                if team < 2 || self.count() > 2 {
                    let best = warp::max::<H>(if self.index() == team { claim } else { 0 });
                    largest = if self.index() == team { best } else { largest };
                }
            }
        } else {
            for round in 0..4 {
                if 1 << round < self.size {
                    largest =
                        largest.max(warp::shuffle(largest, (self.lane ^ 1 << round) as usize));
                }
            }
        }
        let crowded = warp::ballot(own as u32 == largest).count_ones() != self.count();
        (largest, crowded | self.any((second as u32 == largest) | !usual(largest)))
    }
}

/// The most threads in a [`Block`].
pub const BLOCK_THREADS: usize = 256;

/// A whole block.
#[derive(Clone, Copy)]
pub struct Block<H> {
    warp: Lanes<H>,
    /// For each warp, twice its largest key, plus one if it has several such.
    claims: Shared<u32>,
    /// A value of each thread.
    values: Shared<u64>,
}

impl<H: Tier> Block<H> {
    pub const SHARED_BYTES: usize =
        shared::bytes::<u32>(BLOCK_THREADS / warp::SIZE) + shared::bytes::<u64>(BLOCK_THREADS);

    #[inline]
    pub fn new(arena: &mut shared::Arena) -> Self {
        let claims = arena.take(BLOCK_THREADS / warp::SIZE);
        Self { warp: Lanes::new(warp::SIZE as u32), claims, values: arena.take(BLOCK_THREADS) }
    }
}

impl<H: Tier> Team for Block<H> {
    #[inline]
    fn size(self) -> u32 {
        thread::block_dim_x()
    }

    #[inline]
    fn rank(self) -> u32 {
        thread::thread_idx_x()
    }

    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    fn sync(self) {
        thread::sync_threads();
    }

    #[inline]
    fn any(self, vote: bool) -> bool {
        self.reduce(1, [u32::from(vote)], u32::max) != [0]
    }

    #[inline]
    fn reduce<V: Pod, const N: usize>(
        self,
        apart: u32,
        values: [V; N],
        combine: impl Fn(V, V) -> V,
    ) -> [V; N] {
        let (mut values, posted) = (self.warp.reduce(apart, values, &combine), self.values.cast());
        for i in 0..N {
            posted.write(thread::rank(), values[i]);
            self.sync();
            let others = every(self.warp.lane + warp::SIZE as u32, self.size(), warp::SIZE as u32);
            values[i] = others.fold(posted.read(warp::lane()), |v, t| combine(v, posted.read(t)));
            self.sync();
        }
        values
    }

    #[inline]
    fn contest<const N: usize>(self, keys: [i32; N], usual: impl Fn(u32) -> bool) -> (u32, bool) {
        let (largest, tied) = self.warp.contest(keys, |_| true);
        if warp::lane() == 0 {
            self.claims.write(warp::rank(), 2 * largest + u32::from(tied));
        }
        self.sync();
        let claim = if warp::lane() < warp::count() { self.claims.read(warp::lane()) } else { 0 };
        let best = warp::max::<H>(claim);
        (
            best / 2,
            (best % 2 == 1) | !usual(best / 2) | (warp::ballot(claim == best).count_ones() > 1),
        )
    }
}
