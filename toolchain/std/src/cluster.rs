//! Clusters: blocks that run at the same time and write each other's shared memory. Hopper only.

use crate::{Shared, shared::Arena, view::Access};
use bytemuck::Pod;
#[cfg(not(target_os = "cuda"))]
use ferrowarp_simulator::{copy::Packet, memory::in_peer, transaction};
#[cfg(target_os = "cuda")]
use {crate::shared::address, core::arch::asm};

/// Waits for every thread of the cluster. What each wrote before, all can read after.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn sync() {
    cfg_select! {
        // SAFETY: a barrier touches no memory.
        target_os = "cuda" => unsafe { asm!("barrier.cluster.arrive; barrier.cluster.wait;") },
        _ => ferrowarp_simulator::sync::cluster(),
    }
}

/// A transaction barrier (`mbarrier`) in shared memory. It goes through phases, even and odd in
/// turn. A phase ends once its arrivals are in, and the bytes that they announced.
#[derive(Clone, Copy, Debug)]
pub struct Barrier(Shared<u64>);

/// Several [`Barrier`]s in a row.
#[derive(Clone, Copy, Debug)]
pub struct Barriers(Shared<u64>);

impl Barriers {
    /// Takes `count` barriers of 8 bytes each from `arena`.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn new(arena: &mut Arena, count: usize) -> Self {
        Self(arena.take(count))
    }

    /// Barrier `index`.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn at(self, index: usize) -> Barrier {
        Barrier(self.0.part(index, 1))
    }
}

// SAFETY, for this impl: each instruction touches only the barrier and the given element.
impl Barrier {
    /// Starts the first phase. One thread calls this, and a [`sync`] follows before any use.
    #[inline]
    pub fn init(self, arrivals: u32) {
        cfg_select! {
            target_os = "cuda" => unsafe {
                let barrier = address(self.as_ptr());
                asm!("mbarrier.init.shared.b64 [{}], {};", in(reg32) barrier, in(reg32) arrivals);
            },
            _ => transaction::init(self.as_ptr(), arrivals),
        }
    }

    /// Arrives.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn arrive(self) {
        cfg_select! {
            target_os = "cuda" => unsafe {
                asm!("mbarrier.arrive.shared.b64 _, [{}];", in(reg32) address(self.as_ptr()));
            },
            _ => transaction::arrive(self.as_ptr(), 0),
        }
    }

    /// Arrives at the copy of this barrier in block `peer` of the cluster.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn arrive_in(self, peer: usize) {
        let barrier = in_peer(self.as_ptr(), peer);
        cfg_select! {
            target_os = "cuda" => unsafe {
                asm!("mbarrier.arrive.shared::cluster.b64 _, [{}];", in(reg32) barrier);
            },
            _ => transaction::arrive(barrier, 0),
        }
    }

    /// Arrives, and makes the phase wait for `bytes` more.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn arrive_expecting(self, bytes: usize) {
        cfg_select! {
            target_os = "cuda" => unsafe {
                asm!(
                    "mbarrier.arrive.expect_tx.shared.b64 _, [{}], {};",
                    in(reg32) address(self.as_ptr()),
                    in(reg32) bytes as u32,
                );
            },
            _ => transaction::arrive(self.as_ptr(), bytes),
        }
    }

    /// Waits for the end of the phase that is `odd` or even. Its bytes can then be read.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    #[allow(named_asm_labels, reason = "braces scope a PTX label")]
    pub fn wait(self, odd: bool) {
        cfg_select! {
            target_os = "cuda" => unsafe {
                asm!(
                    "{{ .reg .pred done; again:",
                    "mbarrier.try_wait.parity.shared.b64 done, [{}], {};",
                    "@!done bra again; }}",
                    in(reg32) address(self.as_ptr()),
                    in(reg32) u32::from(odd),
                );
            },
            _ => transaction::wait(self.as_ptr(), odd),
        }
    }

    /// [`Barrier::wait`] for all lanes of a warp, which leave it together.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    #[allow(named_asm_labels, reason = "braces scope a PTX label")]
    pub fn wait_as_warp(self, odd: bool) {
        cfg_select! {
            target_os = "cuda" => unsafe {
                asm!(
                    "{{ .reg .pred done; again:",
                    "mbarrier.try_wait.parity.shared.b64 done, [{}], {};",
                    "vote.sync.all.pred done, done, -1;",
                    "@!done bra.uni again; }}",
                    in(reg32) address(self.0.as_ptr()),
                    in(reg32) u32::from(odd),
                );
            },
            _ => self.wait(odd),
        }
    }

    /// Sends 16 bytes to block `peer` of the cluster, without waiting. They go to that block's
    /// element `index` of `target`, and count towards that block's copy of this barrier.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn send<T: Pod>(self, peer: usize, target: Shared<T>, index: usize, value: T) {
        const { assert!(size_of::<T>() == 16) };
        // The access is the peer's: the simulator checks it there.
        let target = target.element(index, Access::Address);
        cfg_select! {
            target_os = "cuda" => unsafe {
                let [a, b, c, d]: [u32; 4] = bytemuck::cast(value);
                asm!(
                    "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32",
                    "[{}], {{{}, {}, {}, {}}}, [{}];",
                    in(reg32) in_peer(target, peer),
                    in(reg32) a, in(reg32) b, in(reg32) c, in(reg32) d,
                    in(reg32) in_peer(self.as_ptr(), peer),
                    options(nomem),
                );
            },
            _ => {
                let packet = unsafe { Packet::new(in_peer(target, peer), value) };
                transaction::send(in_peer(self.as_ptr(), peer), packet);
            }
        }
    }

    #[inline]
    pub(crate) fn as_ptr(self) -> *mut u64 {
        self.0.as_ptr()
    }
}

/// The address that `own`, in this block's shared memory, has in block `peer` of the cluster.
#[cfg(target_os = "cuda")]
#[inline]
fn in_peer<T>(own: *mut T, peer: usize) -> u32 {
    let mut address = address(own);
    // SAFETY: the instruction touches only registers.
    unsafe {
        asm!(
            "mapa.shared::cluster.u32 {0}, {0}, {1};",
            inout(reg32) address,
            in(reg32) peer as u32,
            options(pure, nomem),
        );
    }
    address
}
