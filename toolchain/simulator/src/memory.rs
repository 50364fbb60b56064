//! Simulated memory, and the hook that every access through a view calls.

use crate::{fault, machine};
use std::{
    alloc::{self, Layout},
    ops::Range,
    panic::Location,
    ptr::NonNull,
};

/// An allocation in device or shared memory. It starts as all ones, which is NaN as a float, so
/// that a read of unwritten memory spoils the result.
#[derive(Debug)]
pub struct Region {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: a region owns its bytes.
unsafe impl Send for Region {}

impl Region {
    /// Allocates `bytes`, or returns `None` where the host has no room.
    pub fn new(bytes: usize) -> Option<Self> {
        let layout = Layout::from_size_align(bytes.max(1), 1024).ok()?;
        // SAFETY: the layout is not empty, and the fill stays inside it.
        let start = NonNull::new(unsafe { alloc::alloc(layout) })?;
        unsafe { start.write_bytes(0xff, layout.size()) };
        Some(Self { start, layout })
    }

    /// The first byte.
    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub(crate) fn addresses(&self) -> Range<usize> {
        self.start().addr()..self.start().addr() + self.layout.size()
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: `new` made this allocation with this layout.
        unsafe { alloc::dealloc(self.start(), self.layout) }
    }
}

/// What an access does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// An ordinary load.
    Read,
    /// An ordinary store.
    Write,
    /// An atomic load that orders nothing else.
    AtomicRead,
    /// An atomic store that orders nothing else.
    AtomicWrite,
    /// An atomic load and store in one, which orders nothing else.
    Atomic,
    /// An atomic load that sees everything written before the release that it reads.
    Acquire,
    /// An atomic store or update that publishes everything written before it.
    Release,
    /// None yet: only the address is wanted.
    Address,
}

impl Access {
    pub(crate) fn reads(self) -> bool {
        matches!(self, Self::Read | Self::AtomicRead | Self::Atomic | Self::Acquire)
    }

    #[inline]
    pub(crate) fn writes(self) -> bool {
        matches!(self, Self::Write | Self::AtomicWrite | Self::Atomic | Self::Release)
    }

    #[inline]
    pub(crate) fn is_atomic(self) -> bool {
        !matches!(self, Self::Read | Self::Write | Self::Address)
    }
}

/// Checks an access of one `T` at `address`, whose bounds its view has checked.
#[inline]
#[track_caller]
pub fn access<T>(address: *const T, kind: Access) {
    if !address.is_aligned() {
        misaligned(kind, size_of::<T>());
    }
    if kind.writes() && kind.is_atomic() {
        machine::with(|m| m.polls = 0);
    }
    if machine::is_watched() && kind != Access::Address {
        watch(address.cast(), size_of::<T>(), kind);
    }
}

#[cold]
#[track_caller]
fn misaligned(kind: Access, bytes: usize) -> ! {
    fault(format_args!("misaligned {kind:?} of {bytes} bytes"))
}

#[inline(never)]
#[track_caller]
fn watch(start: *const u8, bytes: usize, kind: Access) {
    let line = Location::caller();
    machine::with(|m| m.count(start.addr(), bytes, kind, line));
    touch(start, bytes, kind);
}

/// Checks an access of any length for races. A copy engine's access counts as that of the thread
/// that starts it.
#[inline]
#[track_caller]
pub(crate) fn touch(start: *const u8, bytes: usize, kind: Access) {
    let line = Location::caller();
    if let Err(cause) = machine::with(|m| m.check(start, bytes, kind, line)) {
        fault(format_args!("{cause}"));
    }
}

/// The start of the running block's dynamic shared memory.
#[inline]
pub fn dynamic_shared() -> *mut u8 {
    machine::with(|m| {
        let block = m.thread().block;
        m.blocks[block].shared.start()
    })
}

/// The address that `own`, in this block's dynamic shared memory, has in block `rank` of the
/// cluster.
#[track_caller]
pub fn in_peer<T>(own: *mut T, rank: usize) -> *mut T {
    let size = machine::shape().cluster as usize;
    if rank >= size {
        fault(format_args!("block {rank} is outside a cluster of {size}"));
    }
    let offset = own.addr() - dynamic_shared().addr();
    machine::with(|m| {
        let peer = m.thread().cluster * size + rank;
        m.blocks[peer].shared.start().wrapping_add(offset).cast()
    })
}
