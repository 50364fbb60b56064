//! The shared memory of a safe kernel.
//!
//! It is written only in [`Tiles::load`], between two waits at a barrier that nothing else uses, and
//! there each element belongs to one thread. A kernel has one `Tiles`, which the load borrows, so
//! when any thread of a block is between those waits all are, and none can read.

use super::input::checked_element;
use crate::{Pod, Shared, Tile, shared, thread};
use core::{array, marker::PhantomData, ops::Index};

/// `COUNT` tiles of `ROWS` x `COLUMNS` elements in a block's shared memory, with `PADDING` unused
/// elements after each row. A kernel takes it as `&mut Tiles<..>`.
#[derive(Debug)]
pub struct Tiles<
    T,
    const ROWS: usize,
    const COLUMNS: usize,
    const COUNT: usize = 1,
    const PADDING: usize = 0,
> {
    /// The thread's number in its block, and the threads there.
    rank: usize,
    threads: usize,
    element: PhantomData<*mut T>,
}

impl<T: Pod, const ROWS: usize, const COLUMNS: usize, const COUNT: usize, const PADDING: usize>
    Tiles<T, ROWS, COLUMNS, COUNT, PADDING>
{
    const LEN: usize = ROWS * (COLUMNS + PADDING);

    /// The shared memory that the tiles take.
    pub const BYTES: usize = shared::bytes::<T>(COUNT * Self::LEN);

    /// # Safety
    /// The launch has [`Tiles::BYTES`] of shared memory, which each thread wraps once.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn new() -> Self {
        let (rank, threads) = thread::in_block();
        Self { rank: rank as usize, threads: threads as usize, element: PhantomData }
    }

    /// Sets element (`i`, `j`) of the tiles to `values(i, j)`, and returns them for reading.
    ///
    /// All threads of the block call this together. They share out the elements row by row: thread
    /// `t` of `n` is asked for numbers `t`, `t + n` and so on.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn load(
        &mut self,
        mut values: impl FnMut(usize, usize) -> [T; COUNT],
    ) -> [TileRef<'_, T>; COUNT] {
        // SAFETY: the contract of `new`, and the barriers below.
        let tiles: [Tile<T>; COUNT] = array::from_fn(|n| unsafe {
            let start = shared::dynamic_shared_mem::<T>().add(n * Self::LEN);
            Shared::new(start, Self::LEN).matrix(ROWS, COLUMNS, COLUMNS + PADDING)
        });
        let Self { rank, threads, .. } = *self;
        let mut fetch = |pass| {
            let (i, j) = match threads % COLUMNS {
                0 => (rank / COLUMNS + pass * (threads / COLUMNS), rank % COLUMNS),
                _ => ((rank + pass * threads) / COLUMNS, (rank + pass * threads) % COLUMNS),
            };
            (i < ROWS).then(|| (i, j, values(i, j)))
        };
        // The first values are on their way while the thread waits.
        let first = fetch(0);
        // Every thread is done with the old contents.
        barrier();
        for pass in 0..(ROWS * COLUMNS).div_ceil(threads) {
            if let Some((i, j, values)) = if pass == 0 { first } else { fetch(pass) } {
                for n in 0..COUNT {
                    tiles[n].write(i, j, values[n]);
                }
            }
        }
        // Every element is written.
        barrier();
        tiles.map(|tile| TileRef(tile, PhantomData))
    }
}

/// Unlike `bar.sync`, this form is defined where the lanes of a warp come by different paths.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
fn barrier() {
    cfg_select! {
        // SAFETY: a barrier touches no memory.
        target_os = "cuda" => unsafe { core::arch::asm!("barrier.sync 1;") },
        _ => ferrowarp_simulator::sync::block(1),
    }
}

/// A loaded tile, which any thread of the block may read. `tile[[i, j]]` is an element.
#[derive(Clone, Copy, Debug)]
pub struct TileRef<'a, T>(Tile<T>, PhantomData<&'a T>);

impl<T: Pod> Index<[usize; 2]> for TileRef<'_, T> {
    type Output = T;

    #[inline]
    fn index(&self, index: [usize; 2]) -> &T {
        // SAFETY: no thread writes the tile before this one has ended its borrow.
        unsafe { &*checked_element(self.0, index) }
    }
}
