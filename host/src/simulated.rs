//! The simulator as a device: a small Hopper GPU whose memory is the host's.

use crate::{
    Error, Level, Priority, Properties, Result,
    backend::{Backend, Handle, Launch, Mapped},
    context::lock,
    watch::Watcher,
};
use ferrowarp_simulator::{Mark, Queues, memory::Region};
use std::{collections::HashMap, ptr, sync::Mutex, time::Duration};

/// A failure that [`Context::inject_failure`](crate::Context::inject_failure) brings about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// An allocation finds no room.
    Allocation,
    /// A launch is refused. The device stays usable.
    Launch,
    /// A kernel fails as it runs, and the device is lost.
    Fault,
}

pub(crate) struct Simulated {
    properties: Properties,
    state: Mutex<State>,
    watcher: Watcher,
}

struct State {
    queues: Queues<Error>,
    events: HashMap<Handle, Mark>,
    memory: HashMap<Handle, (Region, usize)>,
    pinned: HashMap<Handle, Region>,
    /// A failure to come, and the calls of its kind that succeed first.
    injected: Option<(Failure, usize)>,
    used: usize,
    peak: usize,
    /// Bytes of dropped buffers that queued work may still hold.
    dropped: usize,
    handles: Handle,
}

/// Dropped bytes past which an allocation first runs the queues, to get them back.
const MOST_DROPPED: usize = 64 << 20;

const INJECTED: &str = "the failure was injected";

impl State {
    fn new_handle(&mut self) -> Handle {
        self.handles += 1;
        self.handles
    }

    /// Counts a call that can end in `failure`, and says whether this one does.
    fn fails(&mut self, failure: Failure) -> bool {
        let Some((_, after)) = self.injected.filter(|&(kind, _)| kind == failure) else {
            return false;
        };
        self.injected = after.checked_sub(1).map(|after| (failure, after));
        after == 0
    }

    fn push(
        &mut self,
        stream: Handle,
        work: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.queues.status()?;
        self.queues.push(stream, work);
        Ok(())
    }

    fn synchronize(&mut self, stream: Handle) -> Result<()> {
        let end = self.queues.mark(stream);
        self.queues.run_until(&end).map(drop)
    }
}

impl Simulated {
    pub fn new(seed: u64) -> Self {
        let properties = Properties {
            name: "simulator".into(),
            ordinal: None,
            capability: (9, 0),
            level: Level::Hopper,
            multiprocessors: 8,
            memory: 4 << 30,
            shared_memory: 227 << 10,
            cluster_blocks: 4,
            double_slowdown: 2,
        };
        let state = State {
            queues: Queues::new(seed),
            events: HashMap::new(),
            memory: HashMap::new(),
            pinned: HashMap::new(),
            injected: None,
            used: 0,
            peak: 0,
            dropped: 0,
            handles: 0,
        };
        Self { properties, state: Mutex::new(state), watcher: Watcher::default() }
    }
}

// SAFETY, for this impl: an address is that of a region, which lives until the work queued before
// its `free` has run, and the callers check ranges.
impl Backend for Simulated {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn watcher(&self) -> Option<&Watcher> {
        Some(&self.watcher)
    }

    fn free_memory(&self) -> Result<usize> {
        let state = lock(&self.state);
        state.queues.status().map(|()| self.properties.memory - state.used)
    }

    fn take_peak_memory(&self) -> Result<usize> {
        let state = &mut *lock(&self.state);
        Ok(std::mem::replace(&mut state.peak, state.used))
    }

    fn allocate(&self, _: Handle, bytes: usize) -> Result<Handle> {
        let mut state = lock(&self.state);
        state.queues.status()?;
        if state.dropped > MOST_DROPPED {
            state.queues.run_all()?;
            state.dropped = 0;
        }
        let fits =
            !state.fails(Failure::Allocation) && state.used + bytes <= self.properties.memory;
        let region =
            fits.then(|| Region::new(bytes)).flatten().ok_or(Error::OutOfMemory { bytes })?;
        let address = region.start() as Handle;
        state.memory.insert(address, (region, bytes));
        state.used += bytes;
        state.peak = state.peak.max(state.used);
        Ok(address)
    }

    fn free(&self, stream: Handle, address: Handle) {
        let mut state = lock(&self.state);
        let (region, bytes) = state.memory.remove(&address).expect("a buffer is freed once");
        state.used -= bytes;
        state.dropped += bytes;
        state.queues.push(stream, move || {
            drop(region);
            Ok(())
        });
    }

    fn fill(&self, stream: Handle, address: Handle, bytes: usize, byte: u8) -> Result<()> {
        lock(&self.state).push(stream, move || {
            unsafe { ptr::write_bytes(address as *mut u8, byte, bytes) };
            Ok(())
        })
    }

    fn copy(&self, stream: Handle, target: Handle, source: Handle, bytes: usize) -> Result<()> {
        lock(&self.state).push(stream, move || {
            unsafe { ptr::copy(source as *const u8, target as *mut u8, bytes) };
            Ok(())
        })
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Handle> {
        let mut state = lock(&self.state);
        state.queues.status()?;
        let region = Region::new(bytes).ok_or(Error::OutOfHostMemory { bytes })?;
        let address = region.start() as Handle;
        state.pinned.insert(address, region);
        Ok(address)
    }

    fn free_pinned(&self, address: Handle) {
        lock(&self.state).pinned.remove(&address);
    }

    fn trim(&self) -> Result<()> {
        lock(&self.state).queues.run_all()
    }

    fn share_with(&self, reader: &Properties) -> Result<bool> {
        Ok(reader.ordinal.is_none())
    }

    fn inject(&self, failure: Failure, after: usize) -> bool {
        lock(&self.state).injected = Some((failure, after));
        true
    }

    fn create_stream(&self, _: Priority) -> Result<Handle> {
        Ok(lock(&self.state).new_handle())
    }

    fn destroy_stream(&self, _: Handle) {}

    fn synchronize(&self, stream: Handle) -> Result<()> {
        lock(&self.state).synchronize(stream)
    }

    fn record(&self, stream: Handle, _: bool) -> Result<Handle> {
        let mut state = lock(&self.state);
        state.queues.status()?;
        let (event, mark) = (state.new_handle(), state.queues.mark(stream));
        state.events.insert(event, mark);
        Ok(event)
    }

    fn destroy_event(&self, event: Handle) {
        lock(&self.state).events.remove(&event);
    }

    fn wait(&self, stream: Handle, event: Handle) -> Result<()> {
        let State { queues, events, .. } = &mut *lock(&self.state);
        queues.hold(stream, events[&event].clone());
        queues.status()
    }

    fn synchronize_event(&self, event: Handle) -> Result<()> {
        let State { queues, events, .. } = &mut *lock(&self.state);
        queues.run_until(&events[&event]).map(drop)
    }

    fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration> {
        let State { queues, events, .. } = &mut *lock(&self.state);
        Ok(queues.run_until(&events[&end])? - queues.run_until(&events[&start])?)
    }

    fn tensor_map(&self, Mapped { address, shape, pitch, size }: Mapped) -> Result<[u64; 16]> {
        Ok(ferrowarp_simulator::hopper::bulk::tensor_map(address, shape, pitch, size))
    }

    unsafe fn launch(&self, stream: Handle, launch: Launch) -> Result<()> {
        let Launch { program, instance, shape, parameters } = launch;
        if shape.cooperative && shape.blocks() > self.properties.multiprocessors {
            return Err(Error::TooManyBlocks { kernel: instance.symbol });
        }
        let run = self.watcher.runner(program);
        let (mut state, kernel) = (lock(&self.state), instance.symbol);
        if state.fails(Failure::Launch) {
            return Err(Error::Launch { kernel, cause: INJECTED.into() });
        } else if state.fails(Failure::Fault) {
            return state.push(stream, move || Err(Error::Fault(format!("{kernel}: {INJECTED}"))));
        }
        state.push(stream, move || {
            let addresses = parameters.addresses();
            run(shape, &|| unsafe { (instance.simulate)(&addresses) })
                .map_err(|fault| Error::Fault(format!("{}: {fault}", instance.symbol)))
        })
    }
}
