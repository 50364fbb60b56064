//! `alloc` on the driver's heap, which all threads share.

use core::{
    alloc::{GlobalAlloc, Layout},
    ptr,
};

/// What the driver aligns every allocation to.
const ALIGNMENT: usize = 16;

unsafe extern "C" {
    safe fn malloc(bytes: usize) -> *mut u8;
    fn free(start: *mut u8);
}

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

// SAFETY: C's contract for these two functions. A layout that they cannot meet is refused.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() <= ALIGNMENT { malloc(layout.size()) } else { ptr::null_mut() }
    }

    unsafe fn dealloc(&self, start: *mut u8, _: Layout) {
        unsafe { free(start) }
    }
}
