//! Which accesses a thread knows to be over: the happens-before order of the race check.
//!
//! One counter gives every access a time. A [`Clock`] lists groups of threads (blocks, warps or
//! single threads), each with a time before which all its accesses are known. So a barrier adds one
//! entry, however many threads it holds, and they all share the result.

use crate::{
    machine::{self, Machine},
    memory::Access,
};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A block, a warp or a thread. From the high bits down it holds the block, the warp plus one and
/// the lane plus one, where zero means all. A group thus sorts just before its members.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Who(u32);

const BITS: u32 = 6;

impl Who {
    pub fn thread(block: usize, rank: usize) -> Self {
        Self(((block << BITS | (rank / 32 + 1)) << BITS | (rank % 32 + 1)) as u32)
    }

    pub fn warp(self) -> Self {
        Self(self.0 >> BITS << BITS)
    }

    pub fn block(self) -> Self {
        Self(self.0 >> (2 * BITS) << (2 * BITS))
    }

    /// A thread's block, and its rank there.
    pub fn numbers(self) -> (usize, usize) {
        let field = |shift: u32| (self.0 >> shift) as usize % (1 << BITS) - 1;
        (self.0 as usize >> (2 * BITS), field(BITS) * 32 + field(0))
    }

    /// 0 for the same thread, 1 within a warp, 2 within a block and 3 otherwise.
    pub fn distance(self, other: Self) -> u32 {
        (u32::BITS - (self.0 ^ other.0).leading_zeros()).div_ceil(BITS).min(3)
    }
}

pub(crate) type Time = u32;

/// Groups in their order, each with the time before which its accesses are known.
#[derive(Clone, Default)]
pub(crate) struct Clock(Option<Rc<[(Who, Time)]>>);

impl Clock {
    fn entries(&self) -> &[(Who, Time)] {
        self.0.as_deref().unwrap_or_default()
    }

    fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Rc::as_ptr) == other.0.as_ref().map(Rc::as_ptr)
    }

    /// The clock of `entries`, without those that others imply.
    fn of(mut entries: Vec<(Who, Time)>) -> Self {
        entries.sort_by_key(|&(who, time)| (who, !time));
        entries.dedup_by_key(|&mut (who, _)| who);
        let [mut block, mut warp] = [(Who::default(), 0); 2];
        entries.retain(|&(who, time)| {
            let covers = |(group, known), own| group == own && known >= time;
            if covers(block, who.block()) || covers(warp, who.warp()) {
                return false;
            } else if who == who.block() {
                block = (who, time);
            } else if who == who.warp() {
                warp = (who, time);
            }
            true
        });
        Self(Some(entries.into()))
    }

    /// Whether the access that the thread `who` made at `time` is known.
    #[inline]
    pub fn knows(&self, who: Who, time: Time) -> bool {
        let entries = self.entries();
        let later = |group| {
            entries.binary_search_by_key(&group, |&(who, _)| who).is_ok_and(|i| entries[i].1 > time)
        };
        later(who.block()) || later(who.warp()) || later(who)
    }
}

/// What one thread knows.
#[derive(Default)]
pub(crate) struct Knowledge {
    pub clock: Clock,
    /// What its latest fence covers. Its atomic writes publish that.
    fenced: Clock,
    /// What its atomic reads have met. Its next fence acquires that.
    seen: Clock,
}

/// The order of one launch. It records nothing unless races are checked.
pub(crate) struct Order {
    on: bool,
    pub now: Time,
    /// What has been published through each atomic variable.
    published: FxHashMap<usize, Clock>,
    /// The latest two clocks joined, and the result: neighbouring threads ask the same.
    latest: [Clock; 3],
}

impl Order {
    pub fn new(on: bool) -> Self {
        Self { on, now: 0, published: FxHashMap::default(), latest: Default::default() }
    }

    fn join(&mut self, own: &Clock, other: &Clock) -> Clock {
        if other.0.is_none() || own.is(other) {
            return own.clone();
        } else if !(self.latest[0].is(own) && self.latest[1].is(other)) {
            let both = Clock::of([own.entries(), other.entries()].concat());
            let same = [own, other].into_iter().find(|old| old.entries() == both.entries());
            self.latest = [own.clone(), other.clone(), same.cloned().unwrap_or(both)];
        }
        self.latest[2].clone()
    }
}

impl Machine {
    /// Adds all that the running thread has done or knows to `clock`.
    pub fn release(&mut self, clock: &mut Clock) {
        if self.order.on {
            self.order.now += 1;
            let thread = &self.threads[self.current];
            let own = [(thread.who, self.order.now)];
            *clock = Clock::of([clock.entries(), thread.knowledge.clock.entries(), &own].concat());
        }
    }

    /// Lets the running thread know all that `clock` does.
    pub fn acquire(&mut self, clock: &Clock) {
        let own = &mut self.threads[self.current].knowledge.clock;
        *own = self.order.join(own, clock);
    }

    /// Lets each of the threads `members`, which make up `groups`, know what any has done or knows.
    pub fn meet(&mut self, members: impl Iterator<Item = usize> + Clone, groups: Vec<Who>) {
        if !self.order.on {
            return;
        }
        self.order.now += 1;
        let mut entries: Vec<_> = groups.into_iter().map(|who| (who, self.order.now)).collect();
        let mut previous = &Clock::default();
        for clock in members.clone().map(|id| &self.threads[id].knowledge.clock) {
            if !clock.is(previous) {
                entries.extend(clock.entries());
            }
            previous = clock;
        }
        let shared = Clock::of(entries);
        members.for_each(|id| self.threads[id].knowledge.clock = shared.clone());
    }

    /// Passes knowledge through the atomic variable at `address`.
    pub fn communicate(&mut self, address: usize, kind: Access) {
        let mut published = self.order.published.get(&address).cloned().unwrap_or_default();
        let Knowledge { fenced, seen, .. } = &mut self.threads[self.current].knowledge;
        if kind.reads() {
            *seen = self.order.join(seen, &published);
        }
        match kind {
            Access::Acquire => return self.acquire(&published),
            Access::Release => self.release(&mut published),
            _ if kind.writes() && fenced.0.is_some() => {
                published = self.order.join(&published, fenced)
            }
            _ => return,
        }
        self.order.published.insert(address, published);
    }
}

/// Orders the running thread's accesses around its atomic ones, as a release and an acquire do.
pub fn fence() {
    machine::with(|m| {
        let (seen, mut fenced) = (m.thread().knowledge.seen.clone(), Clock::default());
        m.acquire(&seen);
        m.release(&mut fenced);
        m.thread().knowledge.fenced = fenced;
    });
}
