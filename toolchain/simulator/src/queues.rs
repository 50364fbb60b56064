//! Streams. Work runs only when the host waits for it, and then in a seeded random order among
//! the streams, so that a missing event shows as a wrong result.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, OnceLock},
    time::Instant,
};

/// A point in a stream. It holds the time at which the stream passed it.
pub type Mark = Arc<OnceLock<Instant>>;

enum Step<E> {
    Run(Box<dyn FnOnce() -> Result<(), E> + Send>),
    Pass(Mark),
    Await(Mark),
}

/// The streams of one simulated device, whose work can fail with an `E`.
pub struct Queues<E> {
    streams: BTreeMap<usize, VecDeque<Step<E>>>,
    order: fastrand::Rng,
    failure: Option<E>,
}

impl<E: Clone> Queues<E> {
    /// No work yet. `seed` decides the order among streams.
    pub fn new(seed: u64) -> Self {
        Self { streams: BTreeMap::new(), order: fastrand::Rng::with_seed(seed), failure: None }
    }

    /// The first failure. As on a GPU, no work runs after it.
    pub fn status(&self) -> Result<(), E> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Appends `work` to `stream`.
    pub fn push(&mut self, stream: usize, work: impl FnOnce() -> Result<(), E> + Send + 'static) {
        self.append(stream, Step::Run(Box::new(work)));
    }

    /// Marks the present end of `stream`.
    pub fn mark(&mut self, stream: usize) -> Mark {
        let mark = Mark::default();
        self.append(stream, Step::Pass(mark.clone()));
        mark
    }

    /// Holds back later work in `stream` until `mark` is passed.
    pub fn hold(&mut self, stream: usize, mark: Mark) {
        self.append(stream, Step::Await(mark));
    }

    /// Runs work until `mark` is passed, and returns the time at which it was.
    pub fn run_until(&mut self, mark: &Mark) -> Result<Instant, E> {
        loop {
            self.status()?;
            if let Some(&time) = mark.get() {
                return Ok(time);
            }
            self.step();
        }
    }

    /// Runs all work.
    pub fn run_all(&mut self) -> Result<(), E> {
        while self.failure.is_none() && !self.streams.is_empty() {
            self.step();
        }
        self.status()
    }

    fn append(&mut self, stream: usize, step: Step<E>) {
        self.streams.entry(stream).or_default().push_back(step);
    }

    /// Takes a few steps in one stream, so that it can get well ahead of the others.
    fn step(&mut self) {
        let choice = self.order.usize(..self.streams.len());
        let (&id, stream) = self.streams.iter_mut().nth(choice).expect("the choice is in range");
        for _ in 0..self.order.usize(1..8) {
            match stream.pop_front_if(|s| !matches!(s, Step::Await(m) if m.get().is_none())) {
                Some(Step::Run(work)) if self.failure.is_none() => self.failure = work().err(),
                Some(Step::Pass(mark)) => drop(mark.set(Instant::now())),
                _ => {}
            }
        }
        if stream.is_empty() {
            self.streams.remove(&id);
        }
    }
}
