//! What follows from a factorisation: substitution, and the passes that check a solution.

mod arrange;
mod fold;
mod order;
mod substitute;

pub use arrange::{ARRANGED_BY_BLOCK, diagonal, gather, narrow, rescale, shifted, triangle};
pub use fold::{Exponent, LowerProduct, Magnitude, Product, Term, fold, fold_blocks};
pub use order::permutation;
pub use substitute::{LINK_ROWS, PENDING_BYTE, substitute};
