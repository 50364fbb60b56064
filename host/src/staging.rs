//! Moving pageable memory at the speed of the bus.
//!
//! A device reaches only pinned memory, and one thread fills that at a fraction of the bus's
//! speed. So a transfer goes in pieces, and each of several threads has a lane: two pinned slots,
//! of which the thread works on one while the device works on the other. Lanes are made when they
//! are first needed, and kept.

use crate::{
    Result, Stream,
    backend::{Backend, Handle},
    context::lock,
};
use rayon_core::{ThreadPool, ThreadPoolBuilder};
use std::{
    collections::VecDeque,
    num::NonZero,
    slice,
    sync::{
        LazyLock, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

/// The most bytes in one piece of a transfer. The bus idles between smaller ones, and larger ones
/// fall out of the cache.
pub const PIECE_BYTES: usize = 2 << 20;

/// The threads that fill the bus.
const MOST_THREADS: usize = 12;

/// A device with this many lanes makes more only for callers, and none for their helpers.
const MOST_LANES: usize = 16;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

/// Starting threads for each transfer would take as long as moving 80 MB. Where the system
/// refuses them, a caller copies alone. There are enough left over for a transfer the other way.
static HELPERS: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let pool = ThreadPoolBuilder::new().num_threads(MOST_LANES.min(*CORES) - 1);
    pool.thread_name(|_| "ferrowarp-copy".into()).build().ok()
});

/// The threads among which to share the copying of `bytes` in host memory.
pub fn copying_threads(bytes: usize) -> usize {
    match bytes / PIECE_BYTES {
        0 | 1 => 1,
        worth => worth.min(MOST_THREADS).min(*CORES),
    }
}

/// Some bytes of device memory, and the work that fills or empties their slot.
pub(crate) struct Piece<F> {
    pub address: Handle,
    pub bytes: usize,
    pub work: F,
}

/// The lanes of one device.
#[derive(Default)]
pub(crate) struct Staging {
    /// The one that was used longest ago comes first.
    idle: Mutex<VecDeque<Lane>>,
    made: AtomicUsize,
}

impl Staging {
    /// A lane, or none where it is not `needed` and there are enough.
    fn take(&self, backend: &dyn Backend, needed: bool) -> Result<Option<Lane>> {
        let idle = lock(&self.idle).pop_front();
        if idle.is_some() || !needed && self.made.load(Relaxed) >= MOST_LANES {
            return Ok(idle);
        }
        let address = match backend.allocate_pinned(2 * PIECE_BYTES) {
            Err(_) if !needed => return Ok(None),
            address => address?,
        };
        self.made.fetch_add(1, Relaxed);
        let slots = [0, 1].map(|i| Slot { address: address + i * PIECE_BYTES, busy: None });
        Ok(Some(Lane { address, slots }))
    }

    /// Frees the lanes that are not in use.
    pub fn release(&self, backend: &dyn Backend) {
        for mut lane in lock(&self.idle).drain(..) {
            // A device that is lost copies nothing.
            lane.slots.iter_mut().for_each(|slot| drop(slot.wait(backend)));
            backend.free_pinned(lane.address);
            self.made.fetch_sub(1, Relaxed);
        }
    }
}

struct Lane {
    address: Handle,
    slots: [Slot; 2],
}

struct Slot {
    address: Handle,
    /// The event that ends the device's last copy from or to the slot.
    busy: Option<Handle>,
}

impl Slot {
    /// The slot's bytes, once the device is done with them.
    fn wait(&mut self, backend: &dyn Backend) -> Result<&mut [u8]> {
        if let Some(event) = self.busy.take() {
            let outcome = backend.synchronize_event(event);
            backend.destroy_event(event);
            outcome?;
        }
        // SAFETY: the slot owns these bytes, and no copy is under way.
        Ok(unsafe { slice::from_raw_parts_mut(self.address as *mut u8, PIECE_BYTES) })
    }

    /// Queues a copy from or to the slot, which is not busy.
    fn copy(&mut self, on: &Stream, target: Handle, source: Handle, bytes: usize) -> Result<()> {
        on.backend().copy(on.handle(), target, source, bytes)?;
        self.busy = Some(on.backend().record(on.handle(), false)?);
        Ok(())
    }
}

/// The pieces that no thread has taken yet.
pub(crate) type Remaining<'a, F> = &'a mut dyn Iterator<Item = Piece<F>>;

impl Stream {
    /// Queues the copies of `pieces`, which are `bytes` in all, to the device.
    pub(crate) fn send<F: FnOnce(&mut [u8])>(
        &self,
        bytes: usize,
        pieces: impl Iterator<Item = Piece<F>> + Send,
    ) -> Result<()> {
        self.in_lanes(bytes, pieces, &|lane, pieces| {
            for Piece { address, bytes, work } in pieces {
                lane.slots.swap(0, 1);
                let slot = &mut lane.slots[0];
                work(&mut slot.wait(self.backend())?[..bytes]);
                slot.copy(self, address, slot.address, bytes)?;
            }
            Ok(())
        })
    }

    /// Copies `pieces`, which are `bytes` in all, from the device.
    pub(crate) fn fetch<F: FnOnce(&[u8])>(
        &self,
        bytes: usize,
        pieces: impl Iterator<Item = Piece<F>> + Send,
    ) -> Result<()> {
        self.in_lanes(bytes, pieces, &|lane, pieces| {
            let mut under_way = None;
            for next in pieces.map(Some).chain([None]) {
                lane.slots.swap(0, 1);
                let [free, filling] = &mut lane.slots;
                if let Some(piece) = &next {
                    free.wait(self.backend())?;
                    free.copy(self, free.address, piece.address, piece.bytes)?;
                }
                if let Some(Piece { bytes, work, .. }) = std::mem::replace(&mut under_way, next) {
                    work(&filling.wait(self.backend())?[..bytes]);
                }
            }
            Ok(())
        })
    }

    /// Runs `transfer` on this thread and on helpers, each with a lane.
    fn in_lanes<F>(
        &self,
        bytes: usize,
        pieces: impl Iterator<Item = Piece<F>> + Send,
        transfer: &(dyn Fn(&mut Lane, Remaining<F>) -> Result<()> + Sync),
    ) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        let (staging, pieces) = (&self.core().staging, Mutex::new(pieces.fuse()));
        let run = |needed| {
            let Some(mut lane) = staging.take(self.backend(), needed)? else { return Ok(()) };
            let outcome = transfer(&mut lane, &mut std::iter::from_fn(|| lock(&pieces).next()));
            lock(&staging.idle).push_back(lane);
            outcome
        };
        let mut outcomes = vec![Ok(()); copying_threads(bytes)];
        let (own, others) = outcomes.split_first_mut().expect("there is at least one thread");
        match (!others.is_empty()).then(|| HELPERS.as_ref()).flatten() {
            Some(helpers) => helpers.in_place_scope(|scope| {
                others.iter_mut().for_each(|other| scope.spawn(|_| *other = run(false)));
                *own = run(true);
            }),
            None => *own = run(true),
        }
        outcomes.into_iter().collect()
    }
}
