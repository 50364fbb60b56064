//! Where a thread is in its launch, and the barrier of its block.

#[cfg(not(target_os = "cuda"))]
use ferrowarp_simulator as simulator;

macro_rules! registers {
    ($($(#[$doc:meta])* $name:ident = $intrinsic:ident, $source:ident.$field:ident[$axis:literal];)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name() -> u32 {
            cfg_select! {
                // SAFETY: it reads a special register.
                target_os = "cuda" => unsafe { core::arch::nvptx::$intrinsic() as u32 },
                _ => simulator::$source().$field[$axis],
            }
        }
    )*};
}

registers! {
    /// The thread's index in its block along x.
    thread_idx_x = _thread_idx_x, place.thread[0];
    /// The thread's index in its block along y.
    thread_idx_y = _thread_idx_y, place.thread[1];
    /// The thread's index in its block along z.
    thread_idx_z = _thread_idx_z, place.thread[2];
    /// The block's index in the grid along x.
    block_idx_x = _block_idx_x, place.block[0];
    /// The block's index in the grid along y.
    block_idx_y = _block_idx_y, place.block[1];
    /// The block's index in the grid along z.
    block_idx_z = _block_idx_z, place.block[2];
    /// The threads of a block along x.
    block_dim_x = _block_dim_x, shape.block[0];
    /// The threads of a block along y.
    block_dim_y = _block_dim_y, shape.block[1];
    /// The threads of a block along z.
    block_dim_z = _block_dim_z, shape.block[2];
    /// The blocks of the grid along x.
    grid_dim_x = _grid_dim_x, shape.grid[0];
    /// The blocks of the grid along y.
    grid_dim_y = _grid_dim_y, shape.grid[1];
    /// The blocks of the grid along z.
    grid_dim_z = _grid_dim_z, shape.grid[2];
}

/// The thread's index in a one-dimensional block.
#[inline]
pub fn rank() -> usize {
    thread_idx_x() as usize
}

/// The threads of a one-dimensional block.
#[inline]
pub fn count() -> usize {
    block_dim_x() as usize
}

/// The block's index along x.
#[inline]
pub fn block_rank() -> usize {
    block_idx_x() as usize
}

/// The blocks along x.
#[inline]
pub fn block_count() -> usize {
    grid_dim_x() as usize
}

/// The thread's index in a one-dimensional grid.
#[inline]
pub fn grid_rank() -> usize {
    block_rank() * count() + rank()
}

/// This thread's share of `0..len` in a one-dimensional grid: a grid-stride loop.
#[inline]
pub fn grid_stride(len: usize) -> impl Iterator<Item = usize> {
    stride(grid_rank(), len, block_count() * count())
}

/// This thread's share of `0..len` in a one-dimensional block.
#[inline]
pub fn block_stride(len: usize) -> impl Iterator<Item = usize> {
    stride(rank(), len, count())
}

/// `(first..end).step_by(step)`, without the division that `step_by` makes.
#[inline]
pub fn stride(mut first: usize, end: usize, step: usize) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let index = first;
        first += step;
        (index < end).then_some(index)
    })
}

/// Waits for every thread of the block. What each wrote before, all can read after.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn sync_threads() {
    cfg_select! {
        // SAFETY: a barrier touches no memory.
        target_os = "cuda" => unsafe { core::arch::asm!("bar.sync 0;") },
        _ => simulator::sync::block(),
    }
}

/// Hides `value` from the optimiser. A loop with a constant count of up to 64 is unrolled; one
/// that runs to `opaque(count)` is not.
#[inline]
pub fn opaque(value: usize) -> usize {
    cfg_select! {
        target_os = "cuda" => {
            let mut value = value;
            // SAFETY: the text is a comment.
            unsafe { core::arch::asm!("// {}", inout(reg64) value, options(pure, nomem)) };
            value
        }
        _ => value,
    }
}
