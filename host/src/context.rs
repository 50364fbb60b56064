//! An open device.

use crate::{
    Error, Failure, Level, Priority, Result, Span, Stream, backend::Backend, budget::Budget,
    simulated::Simulated, staging::Staging, stream::Traced,
};
use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

/// What a device is and can do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Properties {
    /// The card's name, or `simulator`.
    pub name: String,
    /// The GPU's number; `None` for the simulator.
    pub ordinal: Option<u32>,
    /// Compute capability, as major and minor version.
    pub capability: (u32, u32),
    /// The best tier that the card and its driver can run.
    pub level: Level,
    /// Streaming multiprocessors.
    pub multiprocessors: usize,
    /// Device memory in bytes.
    pub memory: usize,
    /// The most shared memory that one block can have, in bytes.
    pub shared_memory: usize,
    /// The most blocks in a cluster.
    pub cluster_blocks: usize,
    /// How many times faster its arithmetic is in `f32` than in `f64`.
    pub double_slowdown: usize,
}

/// What all handles of one device share.
pub(crate) struct Core {
    pub backend: Box<dyn Backend>,
    pub staging: Staging,
    /// Held from the ordering of a buffer's uses until the new use is queued.
    submission: Mutex<Option<Vec<Traced>>>,
}

impl Core {
    /// Takes the submission lock. It guards the launches traced so far, while a trace is on.
    pub fn submit(&self) -> MutexGuard<'_, Option<Vec<Traced>>> {
        lock(&self.submission)
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        self.staging.release(&*self.backend);
    }
}

/// No update under our locks can be left half done, so poison means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An open GPU or simulator, with its main stream. Clones share both.
#[derive(Clone)]
pub struct Context {
    stream: Stream,
}

impl Context {
    /// Opens GPU number `ordinal`.
    pub fn gpu(ordinal: u32) -> Result<Self> {
        cfg_select! {
            feature = "cuda" => Self::new(crate::cuda::Gpu::open(ordinal)?),
            _ => { let _ = ordinal; Err(Error::NotBuilt) }
        }
    }

    /// Every GPU that the driver sees, without opening any. There is at least one.
    pub fn gpus() -> Result<Vec<Result<Properties>>> {
        cfg_select! {
            feature = "cuda" => crate::cuda::list(),
            _ => Err(Error::NotBuilt),
        }
    }

    /// The CUDA version that the installed driver supports, as major and minor version.
    pub fn driver_version() -> Result<(u32, u32)> {
        cfg_select! {
            feature = "cuda" => crate::cuda::version(),
            _ => Err(Error::NotBuilt),
        }
    }

    /// A new simulated device.
    pub fn simulator() -> Self {
        Self::seeded_simulator(0)
    }

    /// A new simulated device, on which `seed` decides the order of work among streams.
    pub fn seeded_simulator(seed: u64) -> Self {
        Self::new(Simulated::new(seed)).expect("a simulated stream can always be made")
    }

    /// GPU 0, or the simulator where there is no driver or no GPU. A driver that fails is an error.
    pub fn auto() -> Result<Self> {
        Self::gpu(0).or_else(|e: Error| if e.is_absence() { Ok(Self::simulator()) } else { Err(e) })
    }

    fn new(backend: impl Backend + 'static) -> Result<Self> {
        let core = Core {
            backend: Box::new(backend),
            staging: Staging::default(),
            submission: Mutex::new(None),
        };
        Ok(Self { stream: Stream::new(Arc::new(core), Priority::High)? })
    }

    /// What the device is and can do.
    pub fn properties(&self) -> &Properties {
        self.stream.backend().properties()
    }

    /// Whether this is the simulator.
    pub fn is_simulator(&self) -> bool {
        self.properties().ordinal.is_none()
    }

    /// The same device and main stream, with a budget: the buffers made through this handle, its
    /// clones and their new streams hold at most `bytes` of device memory together.
    pub fn with_memory_limit(self, bytes: usize) -> Self {
        Self { stream: self.stream.with_budget(Some(Budget::new(bytes))) }
    }

    /// The budget, if there is one.
    pub fn memory_limit(&self) -> Option<usize> {
        self.stream.budget().map(|budget| budget.limit)
    }

    /// The bytes that can still be allocated.
    pub fn free_memory(&self) -> Result<usize> {
        let left = self.stream.budget().map_or(usize::MAX, |budget| budget.left());
        Ok(self.stream.backend().free_memory()?.min(left))
    }

    /// Waits for all streams, and gives back the device memory and the pinned memory that are kept
    /// for later calls, so that other programs can have them.
    pub fn release_memory(&self) -> Result<()> {
        self.stream.core().staging.release(self.stream.backend());
        self.stream.backend().trim()
    }

    /// Whether this device copies from the memory of `peer` without the host. Asking allows it.
    pub fn reaches(&self, peer: &Context) -> Result<bool> {
        peer.stream.backend().share_with(self.properties())
    }

    /// Makes one call to a simulated device fail, once `after` more of its kind have succeeded.
    ///
    /// # Panics
    /// On a GPU.
    pub fn inject_failure(&self, failure: Failure, after: usize) {
        assert!(self.stream.backend().inject(failure, after), "only the simulator fails on demand");
    }

    /// The most bytes that buffers held at one time since the last call.
    pub fn take_peak_memory(&self) -> Result<usize> {
        self.stream.backend().take_peak_memory()
    }

    /// The main stream, which has high priority.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// Another stream on this device.
    pub fn new_stream(&self, priority: Priority) -> Result<Stream> {
        Ok(self.adopt(Stream::new(self.stream.core().clone(), priority)?))
    }

    /// The same stream, whose new buffers count against this handle's memory limit.
    pub fn adopt(&self, stream: Stream) -> Stream {
        stream.with_budget(self.stream.budget().cloned())
    }

    /// Runs `work`, and returns when each kernel that it launched on this device started and
    /// ended. The measuring adds a few microseconds to every launch.
    pub fn timeline<R>(&self, work: impl FnOnce() -> R) -> Result<(R, Vec<Span>)> {
        let origin = self.stream.record_time()?;
        *self.stream.core().submit() = Some(Vec::new());
        let result = work();
        let traced = self.stream.core().submit().take().unwrap_or_default();
        let spans = traced.iter().map(|launch| launch.span(&origin));
        Ok((result, spans.collect::<Result<_>>()?))
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Context").field(self.properties()).finish()
    }
}
