//! Threads, blocks and grids: three ways to add two vectors.

use cuda_std::prelude::*;

/// Every thread runs this same code. Only its index tells it which element is its own.
///
/// # Safety
/// One block runs it, with a thread for each element of three equally long vectors.
#[kernel]
pub unsafe fn add_one_each(a: Global<f32>, b: Global<f32>, c: Global<f32>) {
    let i = thread::thread_idx_x() as usize;
    c.write(i, a.read(i) + b.read(i));
}

/// A thread starts at its index in the whole grid, and steps by the grid's size. So any number of
/// blocks covers any length, and neighbouring threads always touch neighbouring elements.
///
/// # Safety
/// The three are equally long.
#[kernel]
pub unsafe fn add_grid_stride(a: Global<f32>, b: Global<f32>, c: Global<f32>) {
    let mut i = thread::block_rank() * thread::count() + thread::rank();
    while i < c.len() {
        c.write(i, a.read(i) + b.read(i));
        i += thread::block_count() * thread::count();
    }
}

/// An [`Output`] lets a thread reach no element but its own, the reads are checked, and so is the
/// launch's size. There is nothing left to promise.
#[kernel]
pub fn add_safely(a: &[f32], b: &[f32], mut c: Output<f32>) {
    c.fill(|i| a[i] + b[i]);
}
