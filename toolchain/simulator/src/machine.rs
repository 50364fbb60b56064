//! The state of the blocks that are running, and the choice of the next thread.

use crate::{
    Fault, Shape,
    copy::Copies,
    counts::Counter,
    fault::Line,
    memory::Region,
    order::{Knowledge, Order, Who},
    races::Shadow,
    sync::{Barrier, Warp},
    transaction::Transactions,
};
use corosensei::Yielder;
use std::{
    cell::Cell,
    collections::{BTreeMap, VecDeque},
    fmt,
    ops::Range,
    panic::Location,
    ptr,
};

/// Polls, for each thread, that show that nothing is going to change if no atomic write and no
/// thread's end comes between them.
const FRUITLESS_POLLS: usize = 10_000;

thread_local! {
    static MACHINE: Cell<*mut Machine> = const { Cell::new(ptr::null_mut()) };
    /// Whether the machine has a shadow or a counter. Every access asks.
    static WATCHED: Cell<bool> = const { Cell::new(false) };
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

impl Place {
    /// The place of thread number `rank` of block number `block`.
    pub(crate) fn new(shape: &Shape, block: usize, rank: usize) -> Self {
        Self {
            thread: coordinates(rank as u32, shape.block),
            block: coordinates(block as u32, shape.grid),
            lane: rank as u32 % 32,
            cluster_rank: block as u32 % shape.cluster,
        }
    }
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
    /// How many voting barriers the thread has reached.
    pub votes: usize,
    pub who: Who,
    pub knowledge: Knowledge,
    yielder: *const Yielder<(), Pause>,
    /// What the thread waits for and where, until it is woken.
    parked: Option<(&'static str, Line)>,
}

pub(crate) struct Block {
    pub shared: Region,
    /// Number 0 is that of `sync_threads`, and number 1 that of the safe tiles.
    pub barriers: [Barrier; 2],
    /// The latest even and the latest odd voting barrier, and how many threads said yes there.
    pub ayes: [(usize, u32); 2],
}

pub(crate) struct Machine {
    pub shape: Shape,
    pub threads: Vec<Thread>,
    pub warps: Vec<Warp>,
    pub blocks: Vec<Block>,
    pub clusters: Vec<Barrier>,
    pub transactions: Transactions,
    pub order: Order,
    pub shadow: Option<Shadow>,
    pub counter: Option<Counter>,
    pub current: usize,
    ready: VecDeque<usize>,
    /// Polls since anything that they could see happened, and the thread and line of the latest.
    pub polls: usize,
    poller: Option<(usize, Line)>,
}

impl Machine {
    /// A machine for a launch, with no blocks yet.
    pub fn new(shape: Shape) -> Self {
        Self {
            shape,
            threads: Vec::new(),
            warps: Vec::new(),
            blocks: Vec::new(),
            clusters: Vec::new(),
            transactions: Transactions::default(),
            order: Order::new(false),
            shadow: None,
            counter: None,
            current: 0,
            ready: VecDeque::new(),
            polls: 0,
            poller: None,
        }
    }

    /// Replaces the blocks that have ended with those numbered `blocks`, which run side by side.
    pub fn load(&mut self, blocks: Range<usize>) {
        let shape = self.shape;
        let (size, cluster) = (shape.threads(), shape.cluster as usize);
        for block in self.blocks.drain(..) {
            if let Some(shadow) = &mut self.shadow {
                shadow.forget(block.shared.addresses());
            }
        }
        self.counter.iter_mut().for_each(|counter| counter.close(..));
        self.threads.clear();
        self.warps.clear();
        for (slot, block) in blocks.clone().enumerate() {
            for rank in 0..size {
                if rank % 32 == 0 {
                    self.warps.push(Warp::new(self.threads.len(), (size - rank).min(32)));
                }
                self.threads.push(Thread {
                    place: Place::new(&shape, block, rank),
                    warp: self.warps.len() - 1,
                    block: slot,
                    cluster: slot / cluster,
                    copies: Copies::default(),
                    votes: 0,
                    who: Who::thread(block, rank),
                    knowledge: Knowledge::default(),
                    yielder: ptr::null(),
                    parked: None,
                });
            }
            self.blocks.push(Block {
                ayes: [(0, 0); 2],
                shared: Region::new(shape.shared_bytes).expect("shared memory is small"),
                barriers: [0, 1].map(|_| Barrier::new(slot * size..(slot + 1) * size)),
            });
        }
        let members = |slot| slot * size * cluster..(slot + 1) * size * cluster;
        self.clusters = (0..blocks.len() / cluster).map(members).map(Barrier::new).collect();
        self.transactions = Transactions::default();
        self.ready.extend(0..self.threads.len());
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
    #[inline]
    pub fn next(&mut self) -> Result<Option<usize>, Fault> {
        if self.polls <= FRUITLESS_POLLS * self.threads.len()
            && let Some(id) = self.ready.pop_front()
        {
            self.current = id;
            return Ok(Some(id));
        }
        self.deadlock().map_or(Ok(None), Err)
    }

    /// Who waits where, now that no thread can get on.
    fn deadlock(&self) -> Option<Fault> {
        let mut waiters = BTreeMap::<_, (Place, usize)>::new();
        for thread in &self.threads {
            if let Some((what, line)) = thread.parked {
                waiters.entry((line, what)).or_insert((thread.place, 0)).1 += 1;
            }
        }
        let poller = self.poller.filter(|_| self.polls > 0);
        let polling =
            poller.map(|(id, line)| format!("{} polls for ever at {line}", self.threads[id].place));
        let waiting = waiters.iter().map(|((line, what), (first, count))| match count - 1 {
            0 => format!("{first} waits for {what} at {line}"),
            more => format!("{first} waits for {what} at {line}, as do {more} more"),
        });
        let causes: Vec<_> = polling.into_iter().chain(waiting).collect();
        (!causes.is_empty()).then(|| Fault(format!("deadlock: {}", causes.join("; "))))
    }

    /// Lets parked threads run next, in the order given. A warp thus runs as far ahead of the
    /// others as it may, which exposes missing barriers.
    #[inline]
    pub fn wake(&mut self, ids: impl DoubleEndedIterator<Item = usize>) {
        for id in ids.rev() {
            if self.threads[id].parked.take().is_some() {
                self.ready.push_front(id);
            }
        }
    }

    /// Ends the running thread. As on the GPU, nothing waits for it any more.
    pub fn exit(&mut self) -> Result<(), Fault> {
        let &mut Thread { place, warp, block, cluster, .. } = self.thread();
        self.polls = 0;
        let lanes = self.warps[warp].leave(place.lane);
        self.wake(lanes);
        self.leave_barriers(block, cluster)
    }
}

fn coordinates(index: u32, [x, y, _]: [u32; 3]) -> [u32; 3] {
    if index < x { [index, 0, 0] } else { [index % x, index / x % y, index / x / y] }
}

/// Makes `machine` this OS thread's machine while `body` runs.
pub(crate) fn install<R>(machine: &mut Machine, body: impl FnOnce() -> R) -> R {
    let watched = WATCHED.replace(machine.shadow.is_some() || machine.counter.is_some());
    let outer = MACHINE.replace(machine);
    let result = body();
    MACHINE.set(outer);
    WATCHED.set(watched);
    result
}

#[inline]
pub(crate) fn is_watched() -> bool {
    WATCHED.get()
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
        (m.polls, m.poller) = (m.polls + 1, Some((m.current, line)));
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
