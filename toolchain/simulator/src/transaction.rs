//! Transaction barriers (PTX's `mbarrier`): a phase ends when its arrivals and its bytes are in.

use crate::{
    copy::Packet,
    fault,
    machine::{self, park},
    memory::{Access, touch},
    order::Clock,
};
use std::{collections::BTreeMap, iter, mem};

/// The barriers of the running blocks, by address.
pub(crate) type Transactions = BTreeMap<usize, State>;

#[derive(Default)]
pub(crate) struct State {
    arrivals: u32,
    missing_arrivals: u32,
    missing_bytes: isize,
    odd_phase: bool,
    /// Packets land only once a thread waits for them.
    in_flight: Vec<Packet>,
    waiting: Vec<usize>,
    /// What those who arrived or sent had done, and how much of that the ended phases cover.
    arrived: Clock,
    ended: Clock,
}

/// Applies `change` to a barrier, and ends its phase if that completes it.
#[track_caller]
fn update<R>(barrier: *mut u64, change: impl FnOnce(&mut State) -> R) -> R {
    let result = machine::with(|m| {
        let state = m.transactions.get_mut(&barrier.addr())?;
        let result = change(state);
        if !state.waiting.is_empty() {
            for packet in state.in_flight.drain(..) {
                state.missing_bytes -= packet.bytes as isize;
                packet.land();
            }
        }
        if state.missing_arrivals == 0 && state.missing_bytes == 0 {
            state.missing_arrivals = state.arrivals;
            state.odd_phase ^= true;
            state.ended = state.arrived.clone();
            let released = mem::take(&mut state.waiting);
            m.wake(released.into_iter());
        }
        Some(result)
    });
    match result {
        Some(result) => result,
        None => fault(format_args!("use of a barrier before its initialisation")),
    }
}

/// Publishes what the running thread has done to those who wait for the barrier's phase.
#[track_caller]
fn release(barrier: *mut u64) {
    let mut clock = update(barrier, |state| mem::take(&mut state.arrived));
    machine::with(|m| m.release(&mut clock));
    update(barrier, |state| state.arrived = clock);
}

/// Sets up a barrier whose phases each take `arrivals` arrivals.
pub fn init(barrier: *mut u64, arrivals: u32) {
    let state = State { arrivals, missing_arrivals: arrivals, ..State::default() };
    machine::with(|m| m.transactions.insert(barrier.addr(), state));
}

/// Arrives, and makes the phase wait for `bytes` more.
#[track_caller]
pub fn arrive(barrier: *mut u64, bytes: usize) {
    release(barrier);
    let counted = update(barrier, |state| {
        state.missing_bytes += bytes as isize;
        state.missing_arrivals.checked_sub(1).map(|rest| state.missing_arrivals = rest)
    });
    if counted.is_none() {
        fault(format_args!("more arrivals than the barrier's phase takes"));
    }
}

/// Sends a packet whose bytes count towards the barrier's phase.
#[track_caller]
pub fn send(barrier: *mut u64, packet: Packet) {
    send_all(barrier, iter::once(packet));
}

/// Sends the packets of a bulk copy.
#[track_caller]
pub fn send_all(barrier: *mut u64, packets: impl Iterator<Item = Packet>) {
    let packets: Vec<_> = packets.collect();
    for packet in &packets {
        touch(packet.target, packet.bytes, Access::Write);
    }
    release(barrier);
    update(barrier, |state| state.in_flight.extend(packets));
}

/// Waits for the end of the phase that is `odd` or even.
#[track_caller]
pub fn wait(barrier: *mut u64, odd: bool) {
    let id = machine::with(|m| m.current);
    update(barrier, |state| {
        if state.odd_phase == odd {
            state.waiting.push(id);
        }
    });
    if update(barrier, |state| state.odd_phase == odd) {
        park("a transaction barrier");
    }
    let ended = update(barrier, |state| state.ended.clone());
    machine::with(|m| m.acquire(&ended));
}
