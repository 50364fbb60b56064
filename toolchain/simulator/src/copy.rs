//! Asynchronous copies to shared memory. They land as late as they may: at their wait.

use crate::{
    fault::{Line, fault_at},
    machine,
    memory::Access,
};
use std::{collections::VecDeque, panic::Location};

/// Up to 16 bytes on their way to shared memory.
#[derive(Clone, Copy)]
pub struct Packet {
    pub(crate) target: *mut u8,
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
    packets: VecDeque<(Packet, Line)>,
    /// How many packets each committed group has, oldest first.
    groups: VecDeque<usize>,
    uncommitted: usize,
}

/// Starts a copy. Until it lands its target holds all ones, so that a reader who is too early or
/// too late gets NaN.
#[track_caller]
pub fn start(packet: Packet) {
    let line = Location::caller();
    Packet { data: [0xff; 16], ..packet }.land();
    machine::with(|m| {
        if let Some(shadow) = &mut m.shadow {
            shadow.unwrite(packet.target.addr()..packet.target.addr() + packet.bytes);
        }
        let copies = &mut m.thread().copies;
        copies.packets.push_back((packet, line));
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
    let packets: usize = machine::with(|m| {
        let groups = &mut m.thread().copies.groups;
        groups.drain(..groups.len().saturating_sub(pending)).sum()
    });
    for _ in 0..packets {
        let next = machine::with(|m| m.thread().copies.packets.pop_front());
        let (packet, line) = next.expect("a group counts its packets");
        let check =
            |m: &mut machine::Machine| m.check(packet.target, packet.bytes, Access::Write, line);
        if let Err(cause) = machine::with(check) {
            fault_at(format_args!("{cause}"), line);
        }
        packet.land();
    }
}
