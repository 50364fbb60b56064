//! What a simulated device looks for in its launches.

use crate::{Context, Counts, Program, Result, context::lock};
use ferrowarp_simulator::{Fault, Shape, Watch};
use std::{
    mem, ptr,
    sync::{Arc, Mutex},
};

#[derive(Default)]
pub(crate) struct Watcher {
    trusted: Mutex<Vec<&'static Program>>,
    /// Where launches add their accesses, while those are counted.
    counts: Mutex<Option<Arc<Mutex<Counts>>>>,
}

impl Watcher {
    /// Runs a launch of `program` later, with the settings as they are now.
    pub fn runner(
        &self,
        program: &Program,
    ) -> impl FnOnce(Shape, &dyn Fn()) -> Result<(), Fault> + Send + use<> {
        let checks = !lock(&self.trusted).iter().any(|&trusted| ptr::eq(trusted, program));
        let counts = lock(&self.counts).clone();
        move |shape, kernel| {
            let mut counts = counts.as_deref().map(lock);
            ferrowarp_simulator::run(shape, Watch { checks, counts: counts.as_deref_mut() }, kernel)
        }
    }
}

impl Context {
    /// Lets the simulator run the kernels of `program` several times faster, without looking for
    /// races, reads of unwritten shared memory and divergent barriers. A GPU never looks for them.
    pub fn trust(&self, program: &'static Program) {
        if let Some(watcher) = self.stream().backend().watcher() {
            lock(&watcher.trusted).push(program);
        }
    }

    /// Runs `work`, waits for the main stream, and returns what the accesses of the kernels that it
    /// launched would cost on a GPU. Only the simulator counts them.
    pub fn count_accesses<R>(&self, work: impl FnOnce() -> R) -> Result<(R, Option<Counts>)> {
        let (watcher, counts) = (self.stream().backend().watcher(), Arc::default());
        let set = |new| watcher.and_then(|watcher| mem::replace(&mut *lock(&watcher.counts), new));
        let outer = set(Some(Arc::clone(&counts)));
        let result = work();
        set(outer);
        self.stream().synchronize()?;
        Ok((result, watcher.map(|_| lock(&counts).clone())))
    }
}
