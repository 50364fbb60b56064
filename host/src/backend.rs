//! The raw interface that the GPU and the simulator both offer.

use crate::{
    Failure, Priority, Program, Properties, Result, arguments::Parameters, watch::Watcher,
};
use cuda_std::launch::Instance;
use ferrowarp_simulator::Shape;
use std::time::Duration;

/// A stream, an event or an address on a device.
pub(crate) type Handle = usize;

/// A launch whose shape has been checked against the kernel and the device.
pub(crate) struct Launch {
    pub program: &'static Program,
    pub instance: &'static Instance,
    pub shape: Shape,
    pub parameters: Parameters,
}

/// A matrix for a tensor map. Its rows start `pitch` elements, of `size` bytes each, apart.
pub(crate) struct Mapped {
    pub address: Handle,
    pub shape: [usize; 2],
    pub pitch: usize,
    pub size: usize,
}

/// Calls take live handles of the same backend, and ranges inside their allocations. All work is
/// queued on the given stream.
pub(crate) trait Backend: Send + Sync {
    fn properties(&self) -> &Properties;
    /// What a simulated device watches for.
    fn watcher(&self) -> Option<&Watcher> {
        None
    }
    fn free_memory(&self) -> Result<usize>;
    /// The most memory that was allocated at one time since the last call.
    fn take_peak_memory(&self) -> Result<usize>;

    fn allocate(&self, stream: Handle, bytes: usize) -> Result<Handle>;
    fn free(&self, stream: Handle, address: Handle);
    fn fill(&self, stream: Handle, address: Handle, bytes: usize, byte: u8) -> Result<()>;
    /// Either side may be memory of this device, of a peer or of the host.
    fn copy(&self, stream: Handle, target: Handle, source: Handle, bytes: usize) -> Result<()>;
    /// Host memory, which has the same address on every device.
    fn allocate_pinned(&self, bytes: usize) -> Result<Handle>;
    /// No work that uses it is left.
    fn free_pinned(&self, address: Handle);
    /// Waits for all streams, and gives the pool's unused memory back.
    fn trim(&self) -> Result<()>;
    /// Lets the device `reader` copy from this one's memory without the host, if it can.
    fn share_with(&self, reader: &Properties) -> Result<bool>;
    /// Whether this kind of device can be made to fail.
    fn inject(&self, _failure: Failure, _after: usize) -> bool {
        false
    }

    fn create_stream(&self, priority: Priority) -> Result<Handle>;
    /// Work that is queued still runs.
    fn destroy_stream(&self, stream: Handle);
    fn synchronize(&self, stream: Handle) -> Result<()>;

    fn record(&self, stream: Handle, timed: bool) -> Result<Handle>;
    fn destroy_event(&self, event: Handle);
    fn wait(&self, stream: Handle, event: Handle) -> Result<()>;
    fn synchronize_event(&self, event: Handle) -> Result<()>;
    /// Both events are timed, and have happened.
    fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration>;

    fn tensor_map(&self, matrix: Mapped) -> Result<[u64; 16]>;

    /// # Safety
    /// The parameters meet the kernel's contract.
    unsafe fn launch(&self, stream: Handle, launch: Launch) -> Result<()>;
}
