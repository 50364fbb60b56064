//! Asynchronous copies to shared memory. They land as late as they may: at their wait.

use crate::machine;
use std::collections::VecDeque;

/// Up to 16 bytes on their way to shared memory.
#[derive(Clone, Copy)]
pub struct Packet {
    target: *mut u8,
    data: [u8; 16],
    pub(crate) bytes: usize,
}

impl Packet {
    /// A packet that sets `target` to `value`.
    ///
    /// # Safety
    /// `T` has no padding, and `target` stays writable until the packet lands.
    #[inline]
    pub unsafe fn new<T: Copy>(target: *mut T, value: T) -> Self {
        const { assert!(size_of::<T>() <= 16) };
        let mut data = [0; 16];
        unsafe { data.as_mut_ptr().cast::<T>().write_unaligned(value) };
        Self { target: target.cast(), data, bytes: size_of::<T>() }
    }

    pub(crate) fn land(self) {
        // SAFETY: the contract of `new`.
        unsafe { self.target.copy_from_nonoverlapping(self.data.as_ptr(), self.bytes) }
    }
}

/// The copies that one thread has in flight.
#[derive(Default)]
pub(crate) struct Copies {
    packets: VecDeque<Packet>,
    /// How many packets each committed group has, oldest first.
    groups: VecDeque<usize>,
    uncommitted: usize,
}

/// Starts a copy. Until it lands its target holds all ones, so that a reader who is too early or
/// too late gets NaN.
pub fn start(packet: Packet) {
    Packet { data: [0xff; 16], ..packet }.land();
    machine::with(|m| {
        let copies = &mut m.thread().copies;
        copies.packets.push_back(packet);
        copies.uncommitted += 1;
    });
}

/// Closes a group of the copies started since the last one.
pub fn commit() {
    machine::with(|m| {
        let copies = &mut m.thread().copies;
        copies.groups.push_back(std::mem::take(&mut copies.uncommitted));
    });
}

/// Lands all but the newest `pending` groups.
pub fn wait(pending: usize) {
    machine::with(|m| {
        let copies = &mut m.thread().copies;
        let due = copies.groups.len().saturating_sub(pending);
        let packets: usize = copies.groups.drain(..due).sum();
        copies.packets.drain(..packets).for_each(Packet::land);
    });
}
