//! A limit on the device memory that a group of handles holds.

use crate::{Error, Result};
use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

pub(crate) struct Budget {
    pub limit: usize,
    used: AtomicUsize,
}

/// Bytes that count against a budget until this is dropped.
pub(crate) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0) })
    }

    pub fn left(&self) -> usize {
        self.limit - self.used.load(Relaxed)
    }

    pub fn charge(self: &Arc<Self>, bytes: usize) -> Result<Charge> {
        let within = |used: usize| used.checked_add(bytes).filter(|&sum| sum <= self.limit);
        match self.used.fetch_update(Relaxed, Relaxed, within) {
            Ok(_) => Ok(Charge { budget: self.clone(), bytes }),
            Err(_) => Err(Error::OverLimit { bytes, limit: self.limit }),
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}
