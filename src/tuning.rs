//! The thresholds that choose among kernels.

/// Thresholds that choose among kernels. They change speed and rounding, never what a call means.
/// Lower ones let small matrices reach the paths of large ones.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// A product takes large tiles once they fill the multiprocessors to this percentage.
    pub large_tile_fill: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { large_tile_fill: 90 }
    }
}
