//! The driver API that `cust` calls, loaded at run time instead of linked.

pub use cudarc::driver::sys::*;
