//! Threads that work together: three ways to add a vector's elements to `total[0]`.

use cuda_std::prelude::*;

const THREADS: usize = 256;

/// Right, but all threads queue for one address.
#[kernel(threads = THREADS)]
pub fn sum_with_atomics(values: &[f32], total: &[Atomic<f32>]) {
    for i in thread::grid_stride(values.len()) {
        total[0].fetch_add(values[i]);
    }
}

/// A block folds its sums in half, again and again, in shared memory.
///
/// # Safety
/// The launch keeps the attribute's shared memory, and its blocks are in one row.
#[kernel(block = [THREADS], shared = shared::bytes::<f32>(THREADS))]
pub unsafe fn sum_in_a_tree(values: &[f32], total: &[Atomic<f32>]) {
    // SAFETY: the attribute asks for these elements, and a barrier ends each round.
    let (sums, own) = (unsafe { shared::Arena::new() }.take(THREADS), thread::rank());
    sums.write(own, own_sum(values));
    for half in [128, 64, 32, 16, 8, 4, 2, 1] {
        thread::sync_threads();
        if own < half {
            sums.write(own, sums.read(own) + sums.read(own + half));
        }
    }
    if own == 0 {
        total[0].fetch_add(sums.read(0));
    }
}

/// The lanes of a warp read each other's registers, with no memory and no barrier. The warps of a
/// block then meet once, in a tile of one element for each thread.
#[kernel(block = [THREADS])]
pub fn sum_with_shuffles(
    values: &[f32],
    total: &[Atomic<f32>],
    tiles: &mut Tiles<f32, 1, THREADS>,
) {
    let mut sum = own_sum(values);
    for distance in [16, 8, 4, 2, 1] {
        sum += warp::shuffle(sum, warp::lane() ^ distance);
    }
    let [sums] = tiles.load(|_, _| [sum]);
    if thread::rank() == 0 {
        total[0].fetch_add((0..warp::count()).map(|warp| sums[[0, warp * warp::SIZE]]).sum());
    }
}

/// The sum of this thread's share.
fn own_sum(values: &[f32]) -> f32 {
    thread::grid_stride(values.len()).map(|i| values[i]).sum()
}
