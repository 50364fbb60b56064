//! Points where threads meet: barriers and warp operations.

use crate::{
    fault,
    machine::{self, Machine, park},
};
use std::{any::TypeId, iter, marker::PhantomData, mem, ptr};

/// A barrier of a block or a cluster.
#[derive(Clone)]
pub(crate) struct Barrier {
    members: usize,
    waiting: Vec<usize>,
}

impl Barrier {
    pub fn new(members: usize) -> Self {
        Self { members, waiting: Vec::new() }
    }

    /// Takes an ended thread off the barrier, and returns the threads that this releases.
    pub fn leave(&mut self) -> Vec<usize> {
        self.members -= 1;
        self.release()
    }

    fn release(&mut self) -> Vec<usize> {
        match self.waiting.len() == self.members {
            true => mem::take(&mut self.waiting),
            false => Vec::new(),
        }
    }
}

#[track_caller]
fn meet(name: &'static str, barrier: impl FnOnce(&mut Machine) -> &mut Barrier) {
    let last = machine::with(|m| {
        let id = m.current;
        let barrier = barrier(m);
        barrier.waiting.push(id);
        let released = barrier.release();
        m.wake(released.iter().copied());
        !released.is_empty()
    });
    if !last {
        park(name);
    }
}

/// Waits for every thread of the block.
#[track_caller]
pub fn block() {
    meet("its block", |m| {
        let block = m.thread().block;
        &mut m.blocks[block].barrier
    });
}

/// Waits for every thread of the cluster.
#[track_caller]
pub fn cluster() {
    meet("its cluster", |m| {
        let cluster = m.thread().cluster;
        &mut m.clusters[cluster]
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
    pub fn numbers(&self) -> impl Iterator<Item = usize> + use<S> {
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
    Complete(u32, [*mut (); 32]),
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
            let (operands, threads) = (warp.operands, warp.threads(members));
            m.wake(threads);
            Gathering::Complete(members, operands)
        });
        match state {
            Gathering::Waiting => park("its warp"),
            Gathering::Done => return None,
            Gathering::Complete(members, operands) => return Some((members, operands)),
            Gathering::Mismatch(other) => {
                fault(format_args!("lane {other} is in a different warp operation"))
            }
        }
    }
}
