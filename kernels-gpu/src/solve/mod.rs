//! What follows from a factorisation: substitution, and the passes that check a solution.

mod arrange;
mod fold;
mod substitute;

pub use arrange::{ARRANGED_BY_BLOCK, diagonal, gather, narrow, rescale, shifted, triangle};
pub use fold::{Exponent, Folding, LowerProduct, Magnitude, Product, Term, fold};
pub use substitute::{LINK_ROWS, PENDING_BYTE, substitute};
