//! One kernel launch, from its first block to its last.

use crate::{
    Fault,
    machine::{self, Machine, Pause},
};
use corosensei::{Coroutine, CoroutineResult, stack::DefaultStack};
use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Mutex, PoisonError},
};

const STACK_BYTES: usize = 256 << 10;

/// Blocks that run side by side in a launch that asks for no more.
const RESIDENT_BLOCKS: usize = 2;

/// Mapping a stack costs more than most threads do, so stacks outlive their launch.
static STACKS: Mutex<Vec<DefaultStack>> = Mutex::new(Vec::new());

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

/// Runs `kernel` once for every thread of `shape`.
pub fn run(shape: Shape, kernel: &dyn Fn()) -> Result<(), Fault> {
    let blocks = shape.blocks();
    let resident = match shape.cooperative {
        true => blocks.max(1),
        false => RESIDENT_BLOCKS.next_multiple_of(shape.cluster as usize),
    };
    (0..blocks).step_by(resident).try_for_each(|first| {
        let machine = Machine::new(shape, first..blocks.min(first + resident));
        machine::install(machine, || run_wave(kernel))
    })
}

/// Runs the blocks of the installed machine to their end.
fn run_wave(kernel: &dyn Fn()) -> Result<(), Fault> {
    let mut threads: Vec<_> = take_stacks(machine::with(|m| m.threads.len()))?
        .into_iter()
        // SAFETY: every coroutine ends or is unwound before `kernel` goes out of scope.
        .map(|stack| unsafe {
            Coroutine::with_stack_unchecked(stack, move |yielder, ()| {
                machine::with(|m| m.start(yielder));
                kernel();
            })
        })
        .collect();

    let outcome = catch_unwind(AssertUnwindSafe(|| {
        while let Some(id) = machine::with(Machine::next)? {
            match threads[id].resume(()) {
                CoroutineResult::Yield(Pause::Wait) => {}
                CoroutineResult::Yield(Pause::Fault(fault)) => return Err(fault),
                CoroutineResult::Return(()) => machine::with(Machine::exit),
            }
        }
        Ok(())
    }))
    .unwrap_or_else(|panic| Err(panic_fault(&*panic)));

    threads.iter_mut().for_each(Coroutine::force_unwind);
    let mut pool = STACKS.lock().unwrap_or_else(PoisonError::into_inner);
    pool.extend(threads.into_iter().map(Coroutine::into_stack));
    outcome
}

fn take_stacks(count: usize) -> Result<Vec<DefaultStack>, Fault> {
    let mut pool = STACKS.lock().unwrap_or_else(PoisonError::into_inner);
    (0..count)
        .map(|_| pool.pop().map_or_else(|| DefaultStack::new(STACK_BYTES), Ok))
        .collect::<Result<_, _>>()
        .map_err(|error| Fault(format!("no memory for {count} simulated threads: {error}")))
}

fn panic_fault(panic: &(dyn Any + Send)) -> Fault {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let message = text.or(panic.downcast_ref::<&str>().copied());
    let message = message.unwrap_or("no message");
    Fault(format!("panic in {}: {message}", machine::place()))
}
