//! LU factorisation with partial pivoting.

mod factor;
mod panel;
mod triangle;

pub use factor::Lu;
pub(crate) use triangle::Diagonal;
