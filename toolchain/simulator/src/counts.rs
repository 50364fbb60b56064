//! Counting what accesses would cost on a GPU.
//!
//! A GPU serves the 32 lanes of a warp together. Here the lanes run one after another, so the n-th
//! accesses that they make at one source line, since their block's last barrier, form one request.

use crate::{fault::Line, machine::Machine, memory::Access};
use rustc_hash::FxHashMap;
use std::{
    collections::BTreeMap,
    iter::Sum,
    ops::{AddAssign, Range, RangeBounds},
};

/// Global memory moves in sectors of this many bytes.
const SECTOR: usize = 32;
/// Shared memory has this many banks, each of which serves one word at a time.
const BANKS: usize = 32;
const WORD: usize = 4;

/// The cost of some accesses through views.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// Requests of a warp to global memory.
    pub global_requests: u64,
    /// The 32-byte sectors that they touch.
    pub sectors: u64,
    /// The sectors among those that consecutive addresses would have saved.
    pub uncoalesced: u64,
    /// Requests of a warp to shared memory.
    pub shared_requests: u64,
    /// The extra passes that they take because lanes want different words of one bank.
    pub bank_conflicts: u64,
    /// Atomic updates, counted by the thread.
    pub atomics: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.global_requests += other.global_requests;
        self.sectors += other.sectors;
        self.uncoalesced += other.uncoalesced;
        self.shared_requests += other.shared_requests;
        self.bank_conflicts += other.bank_conflicts;
        self.atomics += other.atomics;
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut sum = Self::default();
        tallies.for_each(|tally| sum += tally);
        sum
    }
}

/// The cost of some launches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Kernel launches.
    pub launches: u64,
    /// Barriers passed, counted by the block or cluster.
    pub barriers: u64,
    /// The accesses of each source file and line.
    pub lines: BTreeMap<(&'static str, u32), Tally>,
}

impl Counts {
    /// The accesses of all lines.
    pub fn total(&self) -> Tally {
        self.lines.values().copied().sum()
    }
}

/// The byte ranges that each lane of a warp has accessed at one line.
type Accesses = [Vec<Range<usize>>; 32];

#[derive(Default)]
pub(crate) struct Counter {
    /// By warp, line, whether they write and whether they go to shared memory.
    open: FxHashMap<(usize, Line, bool, bool), Accesses>,
    counts: Counts,
}

impl Counter {
    pub fn barrier(&mut self, warps: Range<usize>) {
        self.counts.barriers += 1;
        self.close(warps);
    }

    /// Turns what `warps` have accessed into requests.
    pub fn close(&mut self, warps: impl RangeBounds<usize>) {
        for ((_, line, _, shared), lanes) in self.open.extract_if(|key, _| warps.contains(&key.0)) {
            let requests = 0..lanes.iter().map(Vec::len).max().unwrap_or(0);
            let request = |n| cost(lanes.iter().filter_map(move |lane| lane.get(n)), shared);
            *self.counts.lines.entry((line.file(), line.line())).or_default() +=
                requests.map(request).sum();
        }
    }

    pub fn add_to(mut self, counts: &mut Counts) {
        self.close(..);
        counts.launches += 1;
        counts.barriers += self.counts.barriers;
        for (line, tally) in self.counts.lines {
            *counts.lines.entry(line).or_default() += tally;
        }
    }
}

fn cost<'a>(accesses: impl Iterator<Item = &'a Range<usize>>, shared: bool) -> Tally {
    let mut words: Vec<_> = accesses.flat_map(|a| a.start / WORD..a.end.div_ceil(WORD)).collect();
    words.sort_unstable();
    words.dedup();
    if shared {
        let mut depths = [0; BANKS];
        words.iter().for_each(|word| depths[word % BANKS] += 1);
        let extra = depths.into_iter().fold(0, usize::max) - words.len().div_ceil(BANKS);
        return Tally { shared_requests: 1, bank_conflicts: extra as u64, ..Tally::default() };
    }
    let sectors = words.chunk_by(|a, b| a * WORD / SECTOR == b * WORD / SECTOR).count() as u64;
    let uncoalesced = sectors - (words.len() * WORD).div_ceil(SECTOR) as u64;
    Tally { global_requests: 1, sectors, uncoalesced, ..Tally::default() }
}

impl Machine {
    /// Notes an access of the running thread, if accesses are counted.
    #[inline]
    pub fn count(&mut self, address: usize, bytes: usize, kind: Access, line: Line) {
        let Some(counter) = &mut self.counter else { return };
        let thread = &self.threads[self.current];
        if matches!(kind, Access::Atomic | Access::Release) {
            counter.counts.lines.entry((line.file(), line.line())).or_default().atomics += 1;
        }
        let shared = self.blocks[thread.block].shared.addresses().contains(&address);
        let lanes = counter.open.entry((thread.warp, line, kind.writes(), shared)).or_default();
        lanes[thread.place.lane as usize].push(address..address + bytes);
    }
}
