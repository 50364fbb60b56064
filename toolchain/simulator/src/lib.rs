//! Runs GPU kernels on the CPU.
//!
//! Every GPU thread is a coroutine. A thread runs until it reaches a barrier, a warp operation or
//! a poll, and then another one runs. `ferrowarp-std` calls into this crate wherever it would emit
//! an instruction on the GPU, and `ferrowarp-host` feeds it launches through [`Queues`].

pub mod copy;
mod counts;
mod fault;
pub mod hopper;
mod launch;
mod machine;
pub mod memory;
mod order;
mod queues;
mod races;
pub mod statics;
pub mod sync;
pub mod transaction;

pub use counts::{Counts, Tally};
pub use fault::{Fault, fault};
pub use launch::{Shape, Watch, run};
pub use machine::{Place, place, poll, shape};
pub use order::fence;
pub use queues::{Mark, Queues};
