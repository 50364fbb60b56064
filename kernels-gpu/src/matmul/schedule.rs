//! Which block computes which part of a product.

use bytemuck::{Pod, Zeroable};
use cuda_std::prelude::*;

/// Rows of tiles that run side by side, so that they share their operands in the L2 cache.
const BAND: u32 = 8;

/// A product as a list of jobs.
///
/// The first jobs are whole tiles. The remaining tiles would leave much of the device idle, so
/// each is cut along k into slices. A slice's sums go to a tile of a matrix of partial sums, and
/// [`sum_slices`](super::sum_slices) adds those in a fixed order. Where all tiles are cut, the
/// clusters of [`matmul`](super::matmul) can do without both.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Schedule {
    depth: usize,
    slice_depth: usize,
    /// The rows and columns of a tile, and the tiles down and across.
    tile: [u32; 2],
    tiles: [u32; 2],
    whole: u32,
    slices: u32,
}

// SAFETY: it is integers without padding.
unsafe impl Zeroable for Schedule {}
unsafe impl Pod for Schedule {}

/// A tile of a product, over some or all values of k.
#[derive(Clone, Copy, Debug)]
pub(super) struct Job {
    pub index: u32,
    /// The tile's first element.
    pub row: usize,
    pub column: usize,
    /// The first value of k, and their number.
    pub k: usize,
    pub depth: usize,
    /// For a slice, its first row among the partial sums.
    pub partial: Option<usize>,
}

impl Schedule {
    /// The whole tiles of a `rows` x `columns` product, of which there are fewer than 2^31. So
    /// is the depth.
    #[inline]
    pub fn new([rows, columns, depth]: [usize; 3], tile: [usize; 2]) -> Self {
        let tiles = [rows.div_ceil(tile[0]), columns.div_ceil(tile[1])].map(|n| n as u32);
        let (tile, whole) = (tile.map(|n| n as u32), tiles[0] * tiles[1]);
        Self { depth, slice_depth: depth, tile, tiles, whole, slices: 1 }
    }

    /// The same, with the last `tiles` tiles each cut into at most `slices` slices. Those
    /// start at multiples of the kernel's `step`.
    #[inline]
    pub fn sliced(self, tiles: usize, slices: usize, step: usize) -> Self {
        let slice_depth = self.depth.div_ceil(slices).max(1).next_multiple_of(step);
        match self.depth.div_ceil(slice_depth) as u32 {
            0 | 1 => self,
            slices => Self { slice_depth, slices, whole: self.whole - tiles as u32, ..self },
        }
    }

    /// The rows and columns of a tile.
    #[inline]
    pub fn tile(self) -> [usize; 2] {
        self.tile.map(|n| n as usize)
    }

    /// The number of jobs.
    #[inline]
    pub fn jobs(self) -> usize {
        self.whole as usize + self.sliced_tiles() * self.slices()
    }

    /// The number of tiles that are cut into slices.
    #[inline]
    pub fn sliced_tiles(self) -> usize {
        (self.tiles[0] * self.tiles[1] - self.whole) as usize
    }

    /// The slices of each of those.
    #[inline]
    pub fn slices(self) -> usize {
        self.slices as usize
    }

    /// The depth of all but the last of them.
    #[inline]
    pub fn slice_depth(self) -> usize {
        self.slice_depth
    }

    /// The shape of the matrix of partial sums.
    pub fn partials(self) -> [usize; 2] {
        let [rows, columns] = self.tile();
        [self.sliced_tiles() * self.slices() * rows, columns]
    }

    /// The jobs of this block, in a grid where every `cluster` blocks work together.
    #[inline]
    pub(super) fn own_jobs(self, cluster: usize) -> impl Iterator<Item = Job> {
        let [mut next, step] =
            [thread::block_idx_x(), thread::grid_dim_x()].map(|n| n / cluster as u32);
        core::iter::from_fn(move || {
            let index = next;
            next += step;
            (index < self.jobs() as u32).then(|| self.job(index))
        })
    }

    /// `job`, worked out anew, so that only its index need wait in a register.
    #[inline]
    pub(super) fn again(self, job: Job) -> Job {
        self.job(thread::opaque(job.index as usize) as u32)
    }

    /// The first slice of sliced tile `index`.
    #[inline]
    pub(super) fn first_slice(self, index: u32) -> Job {
        self.job(self.whole + index)
    }

    /// Tiles go down a band, then across it. Slices of the same depths are neighbours.
    #[inline]
    pub(super) fn job(self, index: u32) -> Job {
        let (mut tile, mut k, mut depth, mut partial) = (index, 0, self.depth, None);
        if let Some(slot) = index.checked_sub(self.whole) {
            let sliced = (self.sliced_tiles() as u32).max(1);
            (tile, k) = (self.whole + slot % sliced, (slot / sliced) as usize * self.slice_depth);
            depth = self.slice_depth.min(self.depth - k);
            partial = Some(slot as usize * self.tile()[0]);
        }
        let band_tiles = (BAND * self.tiles[1]).max(1);
        let (first, within) = (tile / band_tiles * BAND, tile % band_tiles);
        let height = (self.tiles[0] - first).clamp(1, BAND);
        let [row, column] = [first + within % height, within / height].map(|n| n as usize);
        Job { index, row: row * self.tile()[0], column: column * self.tile()[1], k, depth, partial }
    }
}

impl Job {
    /// The job's rows of `a` and columns of `b`, and all that follow them.
    #[inline]
    pub fn operands<T: Pod>(self, a: Matrix<T>, b: Matrix<T>) -> [Matrix<T>; 2] {
        let a = a.clip(self.row, self.k, usize::MAX, self.depth);
        [a, b.clip(self.k, self.column, self.depth, usize::MAX)]
    }

    /// Where the job's sums go, and the alpha and beta that apply there.
    #[inline]
    pub fn target<T: Real>(
        self,
        factors: [T; 2],
        c: Matrix<T>,
        partials: Matrix<T>,
    ) -> (Matrix<T>, [T; 2]) {
        let c = c.corner(self.row, self.column);
        match self.partial {
            Some(row) => (partials.clip(row, 0, c.rows(), c.columns()), [T::ONE, T::ZERO]),
            None => (c, factors),
        }
    }
}
