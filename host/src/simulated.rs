//! The simulator as a device: a small Hopper GPU whose memory is the host's.

use crate::{
    Error, Level, Priority, Properties, Result,
    backend::{Backend, Handle, Launch},
    context::lock,
    watch::Watcher,
};
use ferrowarp_simulator::{Mark, Queues, memory::Region};
use std::{collections::HashMap, ptr, sync::Mutex, time::Duration};

pub(crate) struct Simulated {
    properties: Properties,
    state: Mutex<State>,
    watcher: Watcher,
}

struct State {
    queues: Queues<Error>,
    events: HashMap<Handle, Mark>,
    memory: HashMap<Handle, (Region, usize)>,
    used: usize,
    peak: usize,
    /// Bytes of dropped buffers that queued work may still hold.
    dropped: usize,
    handles: Handle,
}

/// Dropped bytes past which an allocation first runs the queues, to get them back.
const MOST_DROPPED: usize = 64 << 20;

impl State {
    fn new_handle(&mut self) -> Handle {
        self.handles += 1;
        self.handles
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
        };
        let state = State {
            queues: Queues::new(seed),
            events: HashMap::new(),
            memory: HashMap::new(),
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
        Ok(self.properties.memory - lock(&self.state).used)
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
        let fits = state.used + bytes <= self.properties.memory;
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

    fn upload(&self, stream: Handle, address: Handle, source: &[u8]) -> Result<()> {
        let mut state = lock(&self.state);
        state.synchronize(stream)?;
        unsafe { ptr::copy_nonoverlapping(source.as_ptr(), address as *mut u8, source.len()) };
        Ok(())
    }

    fn download(&self, stream: Handle, address: Handle, target: &mut [u8]) -> Result<()> {
        let mut state = lock(&self.state);
        state.synchronize(stream)?;
        unsafe {
            ptr::copy_nonoverlapping(address as *const u8, target.as_mut_ptr(), target.len())
        };
        Ok(())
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

    unsafe fn launch(&self, stream: Handle, launch: Launch) -> Result<()> {
        let Launch { program, instance, shape, parameters } = launch;
        if shape.cooperative && shape.blocks() > self.properties.multiprocessors {
            return Err(Error::TooManyBlocks { kernel: instance.symbol });
        }
        let run = self.watcher.runner(program);
        lock(&self.state).push(stream, move || {
            let addresses = parameters.addresses();
            run(shape, &|| unsafe { (instance.simulate)(&addresses) })
                .map_err(|fault| Error::Fault(format!("{}: {fault}", instance.symbol)))
        })
    }
}
