//! Many matrices at once.
//!
//! One elimination serves every order. A team of threads takes a member of the batch: a few
//! lanes hold a small one in shared memory from its load to its answer ([`small`]), and a block
//! takes a large one strip by strip ([`large`]).

mod answer;
mod eliminate;
mod job;
pub mod large;
pub mod least;
mod panel;
pub mod product;
mod scaling;
mod shelf;
pub mod small;
mod team;
mod triangle;
mod unpack;

pub use job::{Job, Task, Verdict};
pub use panel::{LARGEST_ORDER, MOST_ROWS};
pub use unpack::{Part, unpack};
