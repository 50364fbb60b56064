//! How a broken kernel is reported.

use crate::machine::{self, Pause};
use std::{fmt, panic::Location};

/// A mistake in a kernel, with the source line and the threads that made it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub(crate) String);

/// Ends the launch with a fault at the caller's source line. Outside a launch it panics.
#[cold]
#[track_caller]
pub fn fault(cause: fmt::Arguments) -> ! {
    assert!(machine::is_running(), "{cause}");
    let report = format!("{cause} at {}, in {}", Location::caller(), machine::place());
    machine::pause(Pause::Fault(Fault(report)));
    unreachable!("a faulted thread is never resumed")
}
