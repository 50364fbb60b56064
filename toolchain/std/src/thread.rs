//! Where a thread is in its launch, and the barrier of its block.

#[cfg(not(target_os = "cuda"))]
use ferrowarp_simulator as simulator;

pub use crate::rust_cuda::thread::*;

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

/// The number of `index` among those of `size`, where x runs fastest.
#[inline]
fn within(index: UVec3, size: UVec3) -> u32 {
    (index.z * size.y + index.y) * size.x + index.x
}

/// The thread's index in its block.
#[inline]
pub fn thread_idx() -> UVec3 {
    UVec3 { x: thread_idx_x(), y: thread_idx_y(), z: thread_idx_z() }
}

/// The block's index in the grid.
#[inline]
pub fn block_idx() -> UVec3 {
    UVec3 { x: block_idx_x(), y: block_idx_y(), z: block_idx_z() }
}

/// The threads of a block.
#[inline]
pub fn block_dim() -> UVec3 {
    UVec3 { x: block_dim_x(), y: block_dim_y(), z: block_dim_z() }
}

/// The blocks of the grid.
#[inline]
pub fn grid_dim() -> UVec3 {
    UVec3 { x: grid_dim_x(), y: grid_dim_y(), z: grid_dim_z() }
}

/// The thread's number in a block of any shape, and the threads of that block.
#[inline]
pub(crate) fn in_block() -> (u32, u32) {
    let size = block_dim();
    (within(thread_idx(), size), size.x * size.y * size.z)
}

/// The thread's number in a grid of any shape.
#[inline]
pub fn index() -> u32 {
    let (rank, count) = in_block();
    within(block_idx(), grid_dim()) * count + rank
}

/// The thread's index in the grid along x.
#[inline]
pub fn index_1d() -> u32 {
    index_3d().x
}

/// The thread's index in the grid along x and y.
#[inline]
pub fn index_2d() -> UVec2 {
    let UVec3 { x, y, .. } = index_3d();
    UVec2 { x, y }
}

/// The thread's index in the grid along x, y and z.
#[inline]
pub fn index_3d() -> UVec3 {
    let (block, size, own) = (block_idx(), block_dim(), thread_idx());
    UVec3 { x: block.x * size.x + own.x, y: block.y * size.y + own.y, z: block.z * size.z + own.z }
}

/// Whether this is thread 0 of block 0.
#[inline]
pub fn first() -> bool {
    index_3d() == UVec3 { x: 0, y: 0, z: 0 }
}

/// The lanes of a warp.
#[inline]
pub fn warp_size() -> u32 {
    crate::warp::SIZE as u32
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
        _ => simulator::sync::block(0),
    }
}

/// [`sync_threads`], which also says whether any thread's `vote` was true.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn sync_threads_any(vote: bool) -> bool {
    cfg_select! {
        target_os = "cuda" => {
            let mut word = u32::from(vote);
            // SAFETY: a barrier touches no memory.
            unsafe {
                core::arch::asm!(
                    "{{ .reg .pred p; setp.ne.u32 p, {0}, 0; bar.red.or.pred p, 0, p;",
                    "selp.u32 {0}, 1, 0, p; }}",
                    inout(reg32) word,
                );
            }
            word != 0
        }
        _ => simulator::sync::block_votes(vote) != 0,
    }
}

/// Makes this thread's next atomic write publish what it has written so far, and makes it see
/// what the atomic writes that it has read publish: CUDA's `__threadfence`.
#[inline]
pub fn device_fence() {
    cfg_select! {
        // SAFETY: a fence changes no memory.
        target_os = "cuda" => unsafe { core::arch::asm!("fence.acq_rel.gpu;") },
        _ => simulator::fence(),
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
