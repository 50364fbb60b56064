//! Which kernels take a batch, and with what grid.

use crate::{Device, Level, Real};
use ferrowarp_host::Grid;
use ferrowarp_kernels::batched::{
    LARGEST_ORDER, MOST_ROWS, large,
    small::{self, Layout, NARROW_PANEL, PANEL},
};

const WARP: usize = cuda_std::warp::SIZE;

/// The most chunks of right-hand sides that a team solves at a time.
const MOST_CHUNKS: usize = 16;

/// The shared memory that the driver keeps for each block.
const RESERVED_BYTES: usize = 1024;

/// The thresholds that choose among the batched kernels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BatchTuning {
    /// Up to these orders, of `f32` and of `f64`, a member stays in shared memory. At most 128.
    pub small_orders: [usize; 2],
    /// Up to this order, a member takes narrow panels if those pad it less.
    pub narrow_order: usize,
    /// Up to this order a member goes to one block. At most 1024.
    pub large_order: usize,
    /// Up to this order a block works in wide strips, where they fit.
    pub wide_strip_order: usize,
    /// Members with this many elements for each member of the batch are factored side by side by
    /// the single-matrix code.
    pub few_elements: usize,
    /// Members whose answers have this many elements for each member go to the single solve.
    pub few_answer_elements: usize,
}

impl Default for BatchTuning {
    fn default() -> Self {
        Self {
            small_orders: [128, 96],
            narrow_order: 36,
            large_order: LARGEST_ORDER,
            wide_strip_order: LARGEST_ORDER,
            few_elements: 1 << 15,
            few_answer_elements: 100_000,
        }
    }
}

/// A launch of the kernels for small members.
pub(super) struct Small {
    /// The columns of a panel, and the order with its padding.
    pub width: usize,
    pub side: u32,
    pub lanes: u32,
    pub chunks: u32,
    pub grid: Grid,
}

impl Small {
    /// For `count` members of order `n` with so many right-hand `sides`, if they are small.
    pub fn new<T: Real>(device: &Device, count: usize, n: usize, sides: usize) -> Option<Self> {
        if n > device.tuning().batch.small_orders[usize::from(T::DOUBLE)].min(MOST_ROWS * WARP) {
            return None;
        }
        let pads_less = !n.next_multiple_of(NARROW_PANEL).is_multiple_of(PANEL);
        let narrow =
            pads_less && n <= device.tuning().batch.narrow_order && device.tier() == Level::Hopper;
        let width = if narrow { NARROW_PANEL } else { PANEL };
        let side = n.next_multiple_of(width) as u32;
        let lanes = small::team_size::<T>(side, sides);
        let most = device.properties().shared_memory;
        let layout = |chunks: usize| Layout::new::<T>(n as u32, width, lanes, chunks as u32);
        let chunks = chunks::<T>(sides, lanes as usize, |chunks| {
            layout(chunks).shared_bytes::<T>(1) <= most
        })?;
        let (layout, room) = (layout(chunks), most + RESERVED_BYTES);
        let resident = |&warps: &usize| {
            (room / (layout.shared_bytes::<T>(warps) + RESERVED_BYTES) * warps).min(WARP)
        };
        let warps = (1..=small::THREADS / WARP).max_by_key(resident)?;
        let grid = Grid::blocks(count.div_ceil(warps * layout.members()))
            .threads(warps * WARP)
            .shared_bytes(layout.shared_bytes::<T>(warps));
        Some(Self { width, side, lanes, chunks: chunks as u32, grid })
    }
}

/// The chunks of `sides` that a team of `threads` solves at a time: the most that `fit`.
pub(super) fn chunks<T: Real>(
    sides: usize,
    threads: usize,
    fit: impl Fn(usize) -> bool,
) -> Option<usize> {
    let wanted = sides.div_ceil(T::CHUNK).min(threads).min(MOST_CHUNKS);
    let first = if sides == 0 { 0 } else { wanted.next_power_of_two() };
    std::iter::successors(Some(first), |chunks| (*chunks > 1).then_some(chunks / 2))
        .find(|&chunks| fit(chunks))
}

/// The order of a large member with its padding.
pub(super) fn large_side(n: usize) -> usize {
    large::padded(n as u32) as usize
}

/// The grid in which a block takes each of `count` members of order `n`.
pub(super) fn block_each(count: usize, n: usize) -> Grid {
    let threads = n.div_ceil(MOST_ROWS / 2).next_power_of_two().clamp(2 * WARP, large::THREADS);
    Grid::blocks(count).threads(threads)
}

/// The columns of a strip, if a block is to factor each of `count` members of order `n`.
pub(super) fn strip<T: Real>(device: &Device, count: usize, n: usize) -> Option<usize> {
    let tuning = &device.tuning().batch;
    if n > tuning.large_order.min(LARGEST_ORDER) || count <= n * n / tuning.few_elements.max(1) {
        return None;
    }
    let widths: &[usize] = match device.tier() {
        Level::Portable => &[16],
        Level::Hopper if !T::DOUBLE => &[32],
        Level::Hopper if n <= tuning.wide_strip_order => &[32, 16],
        Level::Hopper => &[16],
    };
    let fits = |&width: &usize| {
        large::factor_bytes::<T>(n as u32, width) <= device.properties().shared_memory
    };
    widths.iter().copied().find(fits)
}
