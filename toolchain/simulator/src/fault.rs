//! How a broken kernel is reported.

use crate::machine::{self, Pause};
use std::{
    cell::Cell,
    fmt,
    panic::{self, Location},
    sync::Once,
};

thread_local! {
    /// Where the latest panic of a simulated thread was raised, and its message.
    static PANIC: Cell<Option<String>> = const { Cell::new(None) };
}

/// A place in a kernel's source.
pub(crate) type Line = &'static Location<'static>;

/// A mistake in a kernel, with the source line and the threads that made it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub(crate) String);

/// Ends the launch with a fault at the caller's source line. Outside a launch it panics.
#[cold]
#[track_caller]
pub fn fault(cause: fmt::Arguments) -> ! {
    assert!(machine::is_running(), "{cause}");
    fault_at(cause, Location::caller())
}

#[cold]
pub(crate) fn fault_at(cause: fmt::Arguments, line: Line) -> ! {
    let report = format!("{cause} at {line}, in {}", machine::place());
    machine::pause(Pause::Fault(Fault(report)));
    unreachable!("a faulted thread is never resumed")
}

/// Makes the panics of simulated threads leave a note for [`from_panic`] and print nothing.
pub(crate) fn catch_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let outer = panic::take_hook();
        panic::set_hook(Box::new(move |panic| match panic.location() {
            Some(line) if machine::is_running() => {
                let message = panic.payload_as_str().unwrap_or("no message");
                PANIC.set(Some(format!("panic at {line}: {message}")));
            }
            _ => outer(panic),
        }));
    });
}

/// The fault of the running thread, which has panicked.
pub(crate) fn from_panic() -> Fault {
    Fault(format!("{}, in {}", PANIC.take().unwrap_or("panic".into()), machine::place()))
}
