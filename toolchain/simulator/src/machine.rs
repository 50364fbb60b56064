//! The state of the blocks that are running, and the choice of the next thread.

use crate::{
    Fault, Shape,
    copy::Copies,
    memory::Region,
    sync::{Barrier, Warp},
    transaction::Transactions,
};
use corosensei::Yielder;
use std::{cell::Cell, collections::VecDeque, fmt, ops::Range, panic::Location, ptr};

/// Polls in a row, for each thread, after which nothing is going to change.
const FRUITLESS_POLLS: usize = 1000;

thread_local! {
    static MACHINE: Cell<*mut Machine> = const { Cell::new(ptr::null_mut()) };
}

/// Where a thread is in its launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The thread's index in its block along x, y and z.
    pub thread: [u32; 3],
    /// The block's index in the grid along x, y and z.
    pub block: [u32; 3],
    /// The thread's index in its warp.
    pub lane: u32,
    /// The block's index in its cluster.
    pub cluster_rank: u32,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "thread {:?} of block {:?}", self.thread, self.block)
    }
}

/// Why a thread hands control back.
pub(crate) enum Pause {
    Wait,
    Fault(Fault),
}

pub(crate) struct Thread {
    pub place: Place,
    /// Indices into [`Machine::warps`], [`Machine::blocks`] and [`Machine::clusters`].
    pub warp: usize,
    pub block: usize,
    pub cluster: usize,
    pub copies: Copies,
    yielder: *const Yielder<(), Pause>,
    /// What the thread waits for and where, until it is woken.
    parked: Option<(&'static str, &'static Location<'static>)>,
}

pub(crate) struct Block {
    pub shared: Region,
    pub barrier: Barrier,
}

pub(crate) struct Machine {
    pub shape: Shape,
    pub threads: Vec<Thread>,
    pub warps: Vec<Warp>,
    pub blocks: Vec<Block>,
    pub clusters: Vec<Barrier>,
    pub transactions: Transactions,
    pub current: usize,
    ready: VecDeque<usize>,
    /// Polls since a thread last ended or was woken, and the line of the latest.
    polls: (usize, Option<&'static Location<'static>>),
}

impl Machine {
    /// The machine on which the blocks numbered `blocks` run side by side.
    pub fn new(shape: Shape, blocks: Range<usize>) -> Self {
        let (size, cluster) = (shape.threads(), shape.cluster as usize);
        let (mut threads, mut warps) = (Vec::new(), Vec::new());
        for (slot, block) in blocks.clone().enumerate() {
            for rank in 0..size {
                if rank % 32 == 0 {
                    warps.push(Warp::new(threads.len(), (size - rank).min(32)));
                }
                threads.push(Thread {
                    place: Place {
                        thread: coordinates(rank, shape.block),
                        block: coordinates(block, shape.grid),
                        lane: rank as u32 % 32,
                        cluster_rank: (block % cluster) as u32,
                    },
                    warp: warps.len() - 1,
                    block: slot,
                    cluster: slot / cluster,
                    copies: Copies::default(),
                    yielder: ptr::null(),
                    parked: None,
                });
            }
        }
        let block = |_| Block {
            shared: Region::new(shape.shared_bytes).expect("shared memory is small"),
            barrier: Barrier::new(size),
        };
        Self {
            shape,
            ready: (0..threads.len()).collect(),
            threads,
            warps,
            clusters: vec![Barrier::new(size * cluster); blocks.len() / cluster],
            blocks: blocks.map(block).collect(),
            transactions: Transactions::default(),
            current: 0,
            polls: (0, None),
        }
    }

    /// The running thread.
    #[inline]
    pub fn thread(&mut self) -> &mut Thread {
        &mut self.threads[self.current]
    }

    pub fn start(&mut self, yielder: &Yielder<(), Pause>) {
        self.thread().yielder = yielder;
    }

    /// Chooses the thread to run, or `None` once all have ended.
    pub fn next(&mut self) -> Result<Option<usize>, Fault> {
        if let (polls, Some(line)) = self.polls
            && polls > FRUITLESS_POLLS * self.threads.len()
        {
            let place = self.thread().place;
            return Err(Fault(format!("deadlock: {place} polls for ever at {line}")));
        }
        if let Some(id) = self.ready.pop_front() {
            self.current = id;
            return Ok(Some(id));
        }
        match self.threads.iter().find_map(|t| Some((t.place, t.parked?))) {
            Some((place, (what, line))) => {
                Err(Fault(format!("deadlock: {place} waits for ever for {what} at {line}")))
            }
            None => Ok(None),
        }
    }

    /// Lets parked threads run next, in the order given. A warp thus runs as far ahead of the
    /// others as it may, which exposes missing barriers.
    #[inline]
    pub fn wake(&mut self, ids: impl DoubleEndedIterator<Item = usize>) {
        self.polls.0 = 0;
        for id in ids.rev() {
            if self.threads[id].parked.take().is_some() {
                self.ready.push_front(id);
            }
        }
    }

    /// Ends the running thread. As on the GPU, nothing waits for it any more.
    pub fn exit(&mut self) {
        let &mut Thread { place, warp, block, cluster, .. } = self.thread();
        let lanes = self.warps[warp].leave(place.lane);
        self.wake(lanes);
        let released = [self.blocks[block].barrier.leave(), self.clusters[cluster].leave()];
        self.wake(released.into_iter().flatten());
    }
}

fn coordinates(index: usize, [x, y, _]: [u32; 3]) -> [u32; 3] {
    let (x, y) = (x as usize, y as usize);
    [index % x, index / x % y, index / x / y].map(|n| n as u32)
}

/// Makes `machine` this OS thread's machine while `body` runs.
pub(crate) fn install<R>(mut machine: Machine, body: impl FnOnce() -> R) -> R {
    let outer = MACHINE.replace(&raw mut machine);
    let result = body();
    MACHINE.set(outer);
    result
}

pub(crate) fn is_running() -> bool {
    !MACHINE.get().is_null()
}

/// Lends the machine to `body`, which must neither pause nor call `with` again.
#[inline]
pub(crate) fn with<R>(body: impl FnOnce(&mut Machine) -> R) -> R {
    // SAFETY: `install` keeps the machine alive, and no two loans overlap.
    let machine = unsafe { MACHINE.get().as_mut() };
    body(machine.expect("GPU functions can be called only inside a kernel"))
}

#[inline]
pub(crate) fn pause(why: Pause) {
    // SAFETY: the yielder lives on the stack of the running coroutine.
    unsafe { &*with(|m| m.thread().yielder) }.suspend(why);
}

/// Stops the running thread until [`Machine::wake`] names it.
#[inline]
#[track_caller]
pub(crate) fn park(waits_for: &'static str) {
    let line = Location::caller();
    with(|m| m.thread().parked = Some((waits_for, line)));
    pause(Pause::Wait);
}

/// Lets every other thread run first. A thread that spins on memory calls this.
#[track_caller]
pub fn poll() {
    let line = Location::caller();
    with(|m| {
        m.polls = (m.polls.0 + 1, Some(line));
        m.ready.push_back(m.current);
    });
    pause(Pause::Wait);
}

/// Where the running thread is.
#[inline]
pub fn place() -> Place {
    with(|m| m.thread().place)
}

/// The shape of the running launch.
#[inline]
pub fn shape() -> Shape {
    with(|m| m.shape)
}
