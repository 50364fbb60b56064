//! Kernels that touch every element once, and so run at the speed of memory.

mod add;
mod copy;

pub use add::add;
pub use copy::{COPY_TILE, copy};
