//! How far a long job has come, by the multiply-adds of its products or the runs of its batch.

use crate::{Result, queue::Queue};
use ferrowarp_host::Event;
use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard, PoisonError},
};

/// The share of a job from one mark to the next.
const STEP: f64 = 0.01;
/// The marks that the host queues ahead of the one it waits for, so that the device never idles.
const AHEAD: usize = 3;
/// A GPU makes fewer multiply-adds than this too soon for anyone to watch.
const LEAST_ON_GPU: f64 = 1e12;

pub(crate) struct Meter {
    report: Box<dyn Fn(f64) + Send + Sync>,
    work: Mutex<Work>,
}

/// In multiply-adds.
#[derive(Default)]
struct Work {
    expected: f64,
    queued: f64,
    marked: f64,
    /// Events, each with what was queued before it.
    marks: VecDeque<(Event, f64)>,
    /// The share last reported.
    reported: f64,
}

impl Meter {
    pub fn new(report: impl Fn(f64) + Send + Sync + 'static) -> Self {
        Self { report: Box::new(report), work: Mutex::default() }
    }

    fn work(&self) -> MutexGuard<'_, Work> {
        self.work.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Announces work, which may be part of what was announced before.
    pub fn expect(&self, multiply_adds: f64) {
        let mut work = self.work();
        work.expected = work.expected.max(work.queued + multiply_adds);
    }

    /// Reports that this share is done, unless more was before.
    pub fn reach(&self, share: f64) {
        let mut work = self.work();
        work.reported = share.clamp(work.reported, 1.0);
        (self.report)(work.reported);
    }
}

impl Queue<'_> {
    /// Counts the product of an `m` x `k` and a `k` x `n` matrix that has just been queued.
    pub fn advance(self, m: usize, k: usize, n: usize) -> Result<()> {
        let Some(meter) = self.device.meter() else { return Ok(()) };
        let mut work = meter.work();
        work.queued += m as f64 * k as f64 * n as f64;
        let queued = work.queued;
        let short = !self.device.is_simulator() && work.expected < LEAST_ON_GPU;
        if short || queued - work.marked <= STEP * work.expected {
            return Ok(());
        }
        work.marked = queued;
        work.marks.push_back((self.stream.record()?, queued));
        // The simulator works only while the host waits.
        let ahead = if self.device.is_simulator() { 0 } else { AHEAD };
        if work.marks.len() > ahead
            && let Some((event, done)) = work.marks.pop_front()
        {
            drop(work);
            event.synchronize()?;
            let expected = meter.work().expected;
            meter.reach(done / expected);
        }
        Ok(())
    }
}
