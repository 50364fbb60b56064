//! LU with partial pivoting, in row-major storage.
//!
//! [`panel`] factors up to [`PANEL_WIDTH`] columns in one launch. [`swap_and_solve`] carries its
//! swaps to the other columns and makes the rows of U beside it, and the product does the rest.

mod column;
mod leaf;
mod panel;
pub(crate) mod pivot;
mod swaps;
mod team;
mod triangle;

pub use column::{eliminate_and_search, swap_pivot};
pub use panel::{PANEL_THREADS, panel};
pub use pivot::Candidate;
pub use team::MAILBOX_WORDS;
pub(crate) use triangle::{STEP, substitute};
pub use triangle::{largest_triangle, most_strips, strip_columns, swap_and_solve};

/// The most columns in a panel.
pub const PANEL_WIDTH: usize = 128;
