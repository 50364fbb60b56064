//! The permutation that a sequence of row swaps amounts to.

use cuda_std::prelude::*;

/// The pivots that a thread fetches at once.
const BATCH: usize = 16;

/// Sets `order[i]` to the row that ends at position `i` when step `k` swaps rows `k` and
/// `pivots[k]`, and `positions` to the inverse of that.
///
/// Each thread follows one position back through the steps. The later ones leave it alone.
///
/// # Safety
/// The three have one length, with a thread for each element, and `pivots[k]` is from `k` up to it.
#[kernel(threads = 128)]
pub unsafe fn permutation(pivots: Global<u32>, order: Global<u32>, positions: Global<u32>) {
    let position = thread::grid_rank();
    if position >= pivots.len() {
        return;
    }
    let mut row = position as u32;
    for batch in (0..=position / BATCH).rev() {
        let steps: [usize; BATCH] = core::array::from_fn(|i| (batch + 1) * BATCH - 1 - i);
        let partners = steps.map(|k| if k <= position { pivots.read(k) } else { k as u32 });
        for i in 0..BATCH {
            let (step, partner) = (steps[i] as u32, partners[i]);
            row = if row == partner {
                step
            } else if row == step {
                partner
            } else {
                row
            };
        }
    }
    order.write(position, row);
    positions.write(row as usize, position as u32);
}
