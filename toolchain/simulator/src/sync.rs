//! Points where threads meet: barriers and warp operations.

use crate::{
    Fault, fault,
    fault::Line,
    machine::{self, Machine, park},
    order::Who,
};
use std::{any::TypeId, iter, marker::PhantomData, mem, ops::Range, panic::Location, ptr};

/// A barrier of a block or a cluster.
pub(crate) struct Barrier {
    members: Range<usize>,
    live: usize,
    waiting: Vec<usize>,
    /// Where the first of the waiting threads is.
    line: Option<Line>,
    /// The first member that ended.
    ended: Option<usize>,
}

impl Barrier {
    pub fn new(members: Range<usize>) -> Self {
        Self { live: members.len(), members, waiting: Vec::new(), line: None, ended: None }
    }
}

#[derive(Clone, Copy)]
enum Which {
    Block(usize, usize),
    Cluster(usize),
}

impl Machine {
    #[inline]
    fn barrier(&mut self, which: Which) -> &mut Barrier {
        match which {
            Which::Block(block, number) => &mut self.blocks[block].barriers[number],
            Which::Cluster(cluster) => &mut self.clusters[cluster],
        }
    }

    /// Lets the waiting threads go if they are all there are, and says whether it did.
    #[inline]
    fn open(&mut self, which: Which) -> bool {
        let barrier = self.barrier(which);
        if barrier.waiting.len() < barrier.live.max(1) {
            return false;
        }
        let (mut released, members) = (mem::take(&mut barrier.waiting), barrier.members.clone());
        let blocks = members.clone().step_by(self.shape.threads());
        let blocks: Vec<_> = blocks.map(|first| self.threads[first].who.block()).collect();
        self.meet(members.clone(), blocks);
        if let Some(counter) = &mut self.counter {
            counter
                .barrier(self.threads[members.start].warp..self.threads[members.end - 1].warp + 1);
        }
        self.wake(released.drain(..));
        self.barrier(which).waiting = released;
        true
    }

    /// Takes the running thread, which has ended, off its barriers.
    pub fn leave_barriers(&mut self, block: usize, cluster: usize) -> Result<(), Fault> {
        let id = self.current;
        for which in [Which::Block(block, 0), Which::Block(block, 1), Which::Cluster(cluster)] {
            let barrier = self.barrier(which);
            barrier.live -= 1;
            barrier.ended.get_or_insert(id);
            if let (Some(&waiter), Some(line)) = (barrier.waiting.first(), barrier.line)
                && let Some(cause) = self.divergence(which, line)
            {
                return Err(Fault(format!("{cause} at {line}, in {}", self.threads[waiter].place)));
            }
            self.open(which);
        }
        Ok(())
    }

    /// Why a wait at `line` is not one that the whole block makes, where that is checked.
    #[inline]
    fn divergence(&self, which: Which, line: Line) -> Option<String> {
        let (Which::Block(block, number), Some(_)) = (which, &self.shadow) else { return None };
        let barrier = &self.blocks[block].barriers[number];
        let (other, deed) = match (barrier.ended, barrier.waiting.first(), barrier.line) {
            (Some(ended), ..) => (ended, "ends without reaching the barrier".into()),
            (_, Some(&first), Some(there)) if !ptr::eq(there, line) && there != line => {
                (first, format!("waits at {there}, and not"))
            }
            _ => return None,
        };
        Some(format!("divergent barrier: {} {deed}", self.threads[other].place))
    }
}

#[inline]
#[track_caller]
fn meet(name: &'static str, which: Which) {
    let line = Location::caller();
    if let Some(cause) = machine::with(|m| m.divergence(which, line)) {
        fault(format_args!("{cause}"));
    }
    let last = machine::with(|m| {
        let id = m.current;
        let barrier = m.barrier(which);
        barrier.waiting.push(id);
        barrier.line = Some(line);
        m.open(which)
    });
    if !last {
        park(name);
    }
}

/// Waits for every thread of the block, at its barrier `number`, which is 0 or 1.
#[track_caller]
pub fn block(number: usize) {
    meet("its block", Which::Block(machine::with(|m| m.thread().block), number));
}

/// Waits at the block's barrier 0, and counts the threads whose `vote` was true.
#[track_caller]
pub fn block_votes(vote: bool) -> u32 {
    let (index, round) = machine::with(|m| {
        m.thread().votes += 1;
        let (index, round) = (m.thread().block, m.thread().votes);
        let (latest, ayes) = &mut m.blocks[index].ayes[round % 2];
        *ayes = if *latest == round { *ayes } else { 0 } + u32::from(vote);
        *latest = round;
        (index, round)
    });
    block(0);
    machine::with(|m| m.blocks[index].ayes[round % 2].1)
}

/// Waits for every thread of the cluster.
#[track_caller]
pub fn cluster() {
    meet("its cluster", Which::Cluster(machine::with(|m| m.thread().cluster)));
}

/// Waits for the lanes in `mask`. Unlike the other warp operations, it orders memory.
#[track_caller]
pub fn lanes(mask: u32) {
    warp(mask, &mut (), |lanes| {
        machine::with(|m| {
            let first = m.current - m.thread().place.lane as usize;
            let members = lanes.numbers().map(|lane| first + lane);
            let groups: Vec<Who> = match lanes.mask {
                _ if m.shadow.is_none() => return,
                u32::MAX => vec![m.thread().who.warp()],
                _ => members.clone().map(|id| m.threads[id].who).collect(),
            };
            m.meet(members, groups);
        });
    });
}

/// The lanes of a warp, and the operation that each has reached.
pub(crate) struct Warp {
    first_thread: usize,
    live: u32,
    arrived: u32,
    operands: [*mut (); 32],
    operations: [TypeId; 32],
}

impl Warp {
    pub fn new(first_thread: usize, lanes: usize) -> Self {
        Self {
            first_thread,
            live: u32::MAX >> (32 - lanes),
            arrived: 0,
            operands: [ptr::null_mut(); 32],
            operations: [TypeId::of::<()>(); 32],
        }
    }

    /// Takes an ended lane off the warp, and returns the threads that may have waited for it.
    pub fn leave(&mut self, lane: u32) -> impl DoubleEndedIterator<Item = usize> + use<> {
        self.live &= !(1 << lane);
        self.threads(self.arrived)
    }

    fn threads(&self, mask: u32) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let first = self.first_thread;
        let lanes = 0..(32 - mask.leading_zeros()) as usize;
        lanes.filter(move |lane| mask >> lane & 1 == 1).map(move |lane| first + lane)
    }
}

/// The operands that the lanes of a warp brought to one operation.
pub struct Lanes<S> {
    mask: u32,
    operands: [*mut (); 32],
    operand: PhantomData<S>,
}

impl<S> Lanes<S> {
    /// The operand of `lane`, if that lane takes part.
    #[inline]
    pub fn get(&mut self, lane: usize) -> Option<&mut S> {
        // SAFETY: a lane in the mask is parked in `warp`, which borrows its operand of type `S`.
        (self.mask >> lane & 1 == 1).then(|| unsafe { &mut *self.operands[lane].cast() })
    }

    /// The numbers of the lanes that take part.
    #[inline]
    pub fn numbers(&self) -> impl Iterator<Item = usize> + Clone + use<S> {
        let mut rest = self.mask;
        iter::from_fn(move || {
            let lane = (rest != 0).then(|| rest.trailing_zeros() as usize);
            rest &= rest.wrapping_sub(1);
            lane
        })
    }

    /// Calls `visit` with the number and the operand of every lane that takes part.
    #[inline]
    pub fn for_each(&mut self, mut visit: impl FnMut(usize, &mut S)) {
        for lane in self.numbers() {
            visit(lane, self.get(lane).expect("the lane is in the mask"));
        }
    }
}

enum Gathering {
    Waiting,
    Done,
    Mismatch(usize),
    Complete(u32),
}

/// Waits for the lanes in `mask`. The last to come applies `operation` to all their operands.
#[inline]
#[track_caller]
pub fn warp<S: 'static>(mask: u32, operand: &mut S, operation: impl FnOnce(&mut Lanes<S>)) {
    if let Some((mask, operands)) = gather(mask, ptr::from_mut(operand).cast(), TypeId::of::<S>()) {
        operation(&mut Lanes { mask, operands, operand: PhantomData });
    }
}

/// Returns the lanes and their operands to the lane that completes the gathering.
#[track_caller]
fn gather(mask: u32, operand: *mut (), operation: TypeId) -> Option<(u32, [*mut (); 32])> {
    let (index, lane) = machine::with(|m| {
        let (index, lane) = (m.thread().warp, m.thread().place.lane as usize);
        let warp = &mut m.warps[index];
        warp.arrived |= 1 << lane;
        (warp.operands[lane], warp.operations[lane]) = (operand, operation);
        (index, lane)
    });
    if mask >> lane & 1 == 0 {
        fault(format_args!("lane {lane} is not in its own mask {mask:#010x}"));
    }
    loop {
        let state = machine::with(|m| {
            let warp = &mut m.warps[index];
            let members = mask & warp.live;
            if warp.arrived >> lane & 1 == 0 {
                return Gathering::Done;
            } else if warp.arrived & members != members {
                return Gathering::Waiting;
            }
            let differs = |&l: &usize| members >> l & 1 == 1 && warp.operations[l] != operation;
            if let Some(other) = (0..32).find(differs) {
                return Gathering::Mismatch(other);
            }
            warp.arrived &= !members;
            let threads = warp.threads(members);
            m.wake(threads);
            Gathering::Complete(members)
        });
        match state {
            Gathering::Waiting => park("its warp"),
            Gathering::Done => return None,
            Gathering::Complete(members) => {
                return Some((members, machine::with(|m| m.warps[index].operands)));
            }
            Gathering::Mismatch(other) => {
                fault(format_args!("lane {other} is in a different warp operation"))
            }
        }
    }
}
