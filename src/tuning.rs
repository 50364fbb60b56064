//! The thresholds that choose among kernels.

use crate::ProductTuning;

/// Thresholds that choose among kernels. They change speed and rounding, never what a call means.
/// Lower ones let small matrices reach the paths of large ones.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// Those of matrix products.
    pub product: ProductTuning,
    /// The columns of one panel of LU, up to 128.
    pub panel_columns: usize,
    /// A panel whose columns have more bytes than this is half as wide, which leaves more of its
    /// updates to the product.
    pub tall_panel_bytes: usize,
    /// The threads that a block of a panel prefers: 128 or 256.
    pub panel_threads: usize,
    /// A panel of up to this many rows goes to a single block.
    pub panel_solo_rows: usize,
    /// The rows that each block of a panel's cluster takes at the least.
    pub panel_cluster_block_rows: usize,
    /// The most blocks in a panel's cluster. A taller panel takes a cooperative grid.
    pub panel_cluster_blocks: usize,
    /// The rows that each block of a panel's cooperative grid takes at the least.
    pub panel_grid_block_rows: usize,
    /// The most blocks in a panel's cooperative grid. A taller panel goes column by column.
    pub panel_grid_blocks: usize,
    /// From each of these heights on, LU's blocks are twice as wide, for deeper products. A
    /// tall matrix counts as a square of its area.
    pub wide_block_rows: [usize; 4],
    /// An update of this many elements or more runs beside the next panel.
    pub look_ahead_elements: usize,
    /// The most bytes of each row that such an update covers. The rest are updated first.
    pub look_ahead_row_bytes: usize,
    /// Once this many bytes of each row of L are done, they are swapped beside the next panel.
    pub background_swap_bytes: usize,
    /// A solve with a factor takes one launch where a triangle needs no more blocks than this for
    /// each multiprocessor. One with more right-hand sides takes products.
    pub chain_blocks: usize,
    /// From this order on, an `f64` solve with few right-hand sides tries `f32` factors first.
    pub least_mixed_order: usize,
    /// The most columns in a slab: the unit of an LU that is streamed or spread over devices.
    pub slab_columns: usize,
    /// The most bytes in a band of rows that is streamed to a device.
    pub band_bytes: usize,
    /// Several devices share a call from this many columns, rows or matrices on.
    pub least_spread: usize,
    /// Whether panels go straight from device to device where they can, and not through the host.
    pub peer_copies: bool,
    /// The thresholds of batches.
    pub batch: crate::BatchTuning,
}

impl Tuning {
    /// `panel_columns`, within what the kernels take.
    pub(crate) fn panel_width(&self) -> usize {
        self.panel_columns.clamp(1, ferrowarp_kernels::lu::PANEL_WIDTH).next_multiple_of(4)
    }
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            product: ProductTuning::default(),
            panel_columns: 128,
            tall_panel_bytes: 64 << 10,
            panel_threads: 256,
            panel_solo_rows: 256,
            panel_cluster_block_rows: 128,
            panel_cluster_blocks: 16,
            panel_grid_block_rows: 256,
            panel_grid_blocks: usize::MAX,
            wide_block_rows: [5000, 10000, 17000, 24000],
            look_ahead_elements: 700 * 700,
            look_ahead_row_bytes: 72_000,
            background_swap_bytes: 32 << 10,
            chain_blocks: 32,
            least_mixed_order: 14000,
            slab_columns: 512,
            band_bytes: 128 << 20,
            least_spread: 32,
            peer_copies: true,
            batch: crate::BatchTuning::default(),
        }
    }
}
