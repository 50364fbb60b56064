//! Shared memory that a kernel declares as a `static mut`.
//!
//! A static has one address in the process, so the blocks take turns: each one's bytes are swapped
//! in while it runs. A program that has such statics runs one launch at a time.

use std::{
    slice,
    sync::{Mutex, MutexGuard, PoisonError},
};

pub use inventory::submit as register;

/// A static in shared memory.
pub struct Static {
    start: *mut u8,
    bytes: usize,
}

// SAFETY: only the holder of the lock in `Statics` touches the bytes.
unsafe impl Sync for Static {}

inventory::collect!(Static);

impl Static {
    /// # Safety
    /// `start` is the address of a `static mut` that only kernels use.
    pub const unsafe fn new<T>(start: *mut T) -> Self {
        Self { start: start.cast(), bytes: size_of::<T>() }
    }
}

/// The statics of the program, on loan to one launch.
pub(crate) struct Statics {
    loan: Option<MutexGuard<'static, ()>>,
    /// The block whose bytes are in place, and those of the others.
    present: Option<usize>,
    saved: Vec<Vec<u8>>,
}

impl Statics {
    pub fn borrow() -> Self {
        static LOCK: Mutex<()> = Mutex::new(());
        let any = inventory::iter::<Static>().next();
        let loan = any.map(|_| LOCK.lock().unwrap_or_else(PoisonError::into_inner));
        Self { loan, present: None, saved: Vec::new() }
    }

    /// Forgets the blocks so far.
    pub fn clear(&mut self) {
        self.present = None;
        self.saved.clear();
    }

    /// Puts the bytes of `block()` in place. They start as all ones, like other shared memory.
    #[inline]
    pub fn switch_to(&mut self, block: impl FnOnce() -> usize) {
        if self.loan.is_some() {
            let next = block();
            let previous = self.present.replace(next);
            if previous != Some(next) {
                previous.into_iter().chain([next]).for_each(|block| self.swap(block));
            }
        }
    }

    fn swap(&mut self, block: usize) {
        let all = inventory::iter::<Static>;
        let blank = || vec![0xff; all().map(|one| one.bytes).sum()];
        self.saved.resize_with(self.saved.len().max(block + 1), blank);
        let mut rest = &mut self.saved[block][..];
        for &Static { start, bytes } in all() {
            let saved = rest.split_off_mut(..bytes).expect("there is room for every static");
            // SAFETY: the contract of `Static::new`, and no thread of the launch is running.
            saved.swap_with_slice(unsafe { slice::from_raw_parts_mut(start, bytes) });
        }
    }
}
