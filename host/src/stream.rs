//! Streams and events.

use crate::{
    Error, Result,
    backend::{Backend, Handle},
    budget::Budget,
    context::Core,
};
use std::{ffi::c_void, sync::Arc, time::Duration};

/// Whose blocks a device starts first when several streams have some waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// Before the others.
    High,
    /// After the others.
    Low,
}

/// A queue of work that runs in order. Clones are the same queue.
#[derive(Clone)]
pub struct Stream {
    queue: Arc<Queue>,
    /// What the buffers made through this handle count against.
    budget: Option<Arc<Budget>>,
}

struct Queue {
    core: Arc<Core>,
    handle: Handle,
    priority: Priority,
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.core.backend.destroy_stream(self.handle);
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.queue, &other.queue)
    }
}

impl Stream {
    pub(crate) fn new(core: Arc<Core>, priority: Priority) -> Result<Self> {
        let handle = core.backend.create_stream(priority)?;
        Ok(Self { queue: Arc::new(Queue { core, handle, priority }), budget: None })
    }

    pub(crate) fn with_budget(self, budget: Option<Arc<Budget>>) -> Self {
        Self { budget, ..self }
    }

    pub(crate) fn budget(&self) -> Option<&Arc<Budget>> {
        self.budget.as_ref()
    }

    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.queue.core
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.queue.core.backend
    }

    pub(crate) fn handle(&self) -> Handle {
        self.queue.handle
    }

    /// The stream's priority.
    pub fn priority(&self) -> Priority {
        self.queue.priority
    }

    /// The driver's `CUstream`, for other CUDA libraries. It means nothing on the simulator.
    pub fn as_raw(&self) -> *mut c_void {
        self.handle() as *mut c_void
    }

    /// Waits until all work queued so far is done.
    pub fn synchronize(&self) -> Result<()> {
        self.backend().synchronize(self.handle())
    }

    /// An event that happens when all work queued so far is done.
    pub fn record(&self) -> Result<Event> {
        self.event(false)
    }

    /// Makes all later work on this stream wait for `event`. The host goes on.
    pub fn wait(&self, event: &Event) -> Result<()> {
        if !Arc::ptr_eq(self.core(), &event.core) {
            return Err(Error::WrongDevice);
        }
        self.backend().wait(self.handle(), event.handle)
    }

    /// Makes all later work on this stream wait for what `other` has queued so far.
    pub fn follow(&self, other: &Stream) -> Result<()> {
        self.wait(&other.record()?)
    }

    /// Runs `work`, waits for what it queued on this stream, and returns how long the device took.
    pub fn time<R>(&self, work: impl FnOnce() -> R) -> Result<(R, Duration)> {
        let start = self.record_time()?;
        let result = work();
        Ok((result, self.record_time()?.since(&start)?))
    }

    pub(crate) fn record_time(&self) -> Result<Event> {
        self.event(true)
    }

    fn event(&self, timed: bool) -> Result<Event> {
        let handle = self.backend().record(self.handle(), timed)?;
        Ok(Event { core: self.core().clone(), handle })
    }
}

/// A point in a stream.
pub struct Event {
    core: Arc<Core>,
    handle: Handle,
}

impl Event {
    pub(crate) fn handle(&self) -> Handle {
        self.handle
    }

    /// Waits until the event has happened.
    pub fn synchronize(&self) -> Result<()> {
        self.core.backend.synchronize_event(self.handle)
    }

    fn since(&self, start: &Event) -> Result<Duration> {
        start.synchronize()?;
        self.synchronize()?;
        self.core.backend.elapsed(start.handle, self.handle)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        self.core.backend.destroy_event(self.handle);
    }
}

/// One launch on a timeline.
#[derive(Clone, Debug)]
pub struct Span {
    /// The kernel's entry point.
    pub kernel: &'static str,
    /// The priority of its stream.
    pub priority: Priority,
    /// When its stream reached it, from the start of the timeline.
    pub start: Duration,
    /// When it ended.
    pub end: Duration,
}

/// A launch between two timed events.
pub(crate) struct Traced {
    pub kernel: &'static str,
    pub priority: Priority,
    pub events: [Event; 2],
}

impl Traced {
    pub fn span(&self, origin: &Event) -> Result<Span> {
        let Self { kernel, priority, events: [start, end] } = self;
        Ok(Span {
            kernel,
            priority: *priority,
            start: start.since(origin)?,
            end: end.since(origin)?,
        })
    }
}
