//! The kernels of the course that `ferrowarp demo --list` offers. Each adds one idea to the one
//! before it, and is written to be read rather than to be fastest.

pub mod add;
pub mod lu;
pub mod matmul;
pub mod reduce;
pub mod transpose;
