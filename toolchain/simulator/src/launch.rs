//! One kernel launch, from its first block to its last.

use crate::{
    Counts, Fault,
    counts::Counter,
    fault,
    machine::{self, Machine, Pause},
    order::Order,
    races::Shadow,
    statics::Statics,
};
use corosensei::{Coroutine, CoroutineResult, stack::DefaultStack};
use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Mutex, MutexGuard, PoisonError},
};

const STACK_BYTES: usize = 256 << 10;

/// Blocks that run side by side in a launch that asks for no more.
const RESIDENT_BLOCKS: usize = 2;

/// Mapping a stack costs more than most threads do, so stacks outlive their launch.
static STACKS: Mutex<Vec<DefaultStack>> = Mutex::new(Vec::new());

fn pool() -> MutexGuard<'static, Vec<DefaultStack>> {
    STACKS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The threads and shared memory of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// Blocks along x, y and z.
    pub grid: [u32; 3],
    /// Threads of a block along x, y and z.
    pub block: [u32; 3],
    /// Consecutive blocks that form a cluster.
    pub cluster: u32,
    /// Dynamic shared memory of a block.
    pub shared_bytes: usize,
    /// Whether all blocks must run at the same time.
    pub cooperative: bool,
}

impl Shape {
    /// The number of blocks in the grid.
    pub fn blocks(&self) -> usize {
        self.grid.iter().map(|&n| n as usize).product()
    }

    /// The number of threads in a block.
    pub fn threads(&self) -> usize {
        self.block.iter().map(|&n| n as usize).product()
    }
}

/// What the simulator looks for in a launch, beyond bounds, alignment and deadlock.
#[derive(Debug, Default)]
pub struct Watch<'a> {
    /// Whether to look for races, reads of unwritten shared memory and divergent barriers.
    pub checks: bool,
    /// Where to add up the launch's accesses.
    pub counts: Option<&'a mut Counts>,
}

/// Runs `kernel` once for every thread of `shape`.
pub fn run(shape: Shape, watch: Watch, kernel: &dyn Fn()) -> Result<(), Fault> {
    let blocks = shape.blocks();
    let resident = match shape.cooperative {
        true => blocks.max(1),
        false => RESIDENT_BLOCKS.next_multiple_of(shape.cluster as usize),
    };
    fault::catch_panics();
    let mut machine = Machine::new(shape);
    machine.shadow = watch.checks.then(Shadow::default);
    machine.order = Order::new(watch.checks);
    machine.counter = watch.counts.is_some().then(Counter::default);

    let (mut stacks, mut statics) = (Vec::new(), Statics::borrow());
    let outcome = machine::install(&mut machine, || {
        (0..blocks).step_by(resident).try_for_each(|first| {
            machine::with(|m| m.load(first..blocks.min(first + resident)));
            statics.clear();
            run_wave(kernel, &mut stacks, &mut statics)
        })
    });
    pool().append(&mut stacks);
    if let (Some(counts), Some(counter)) = (watch.counts, machine.counter) {
        counter.add_to(counts);
    }
    outcome
}

/// Runs the blocks of the installed machine to their end. A thread gets its stack when it first
/// runs, so threads that never wait all use the same one, which stays in the cache.
fn run_wave(
    kernel: &dyn Fn(),
    stacks: &mut Vec<DefaultStack>,
    statics: &mut Statics,
) -> Result<(), Fault> {
    let mut threads: Vec<_> = machine::with(|m| m.threads.iter().map(|_| None).collect());
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        while let Some(id) = machine::with(Machine::next)? {
            statics.switch_to(|| machine::with(|m| m.thread().block));
            let thread = match &mut threads[id] {
                Some(thread) => thread,
                unborn => {
                    let spare = stacks.pop().or_else(|| pool().pop());
                    let stack = spare.map_or_else(|| DefaultStack::new(STACK_BYTES), Ok);
                    let stack = stack.map_err(|e| Fault(format!("no memory for a thread: {e}")))?;
                    // SAFETY: every coroutine ends or is unwound before `kernel` goes out of scope.
                    unborn.insert(unsafe {
                        Coroutine::with_stack_unchecked(stack, move |yielder, ()| {
                            machine::with(|m| m.start(yielder));
                            kernel();
                        })
                    })
                }
            };
            match thread.resume(()) {
                CoroutineResult::Yield(Pause::Wait) => {}
                CoroutineResult::Yield(Pause::Fault(fault)) => return Err(fault),
                CoroutineResult::Return(()) => {
                    stacks.extend(threads[id].take().map(Coroutine::into_stack));
                    machine::with(Machine::exit)?;
                }
            }
        }
        Ok(())
    }))
    .unwrap_or_else(|_| Err(fault::from_panic()));

    for mut thread in threads.into_iter().flatten() {
        thread.force_unwind();
        stacks.push(thread.into_stack());
    }
    outcome
}
