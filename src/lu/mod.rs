//! LU factorisation with partial pivoting.

mod condition;
mod determinant;
mod factor;
mod panel;
mod parts;
mod schedule;
mod solve;
mod triangle;

pub(crate) use condition::probe;
pub use determinant::Determinant;
pub use factor::Lu;
pub(crate) use schedule::Place;
pub(crate) use triangle::{Diagonal, Swaps};
