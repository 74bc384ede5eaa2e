//! The system's allocator, telling JavaScript what it was refused. Rust aborts on that without a word.

use std::alloc::{GlobalAlloc, Layout, System};

use crate::imports;

#[global_allocator]
static ALLOCATOR: Reporting = Reporting;

struct Reporting;

fn reported(block: *mut u8, bytes: usize) -> *mut u8 {
    if block.is_null() {
        imports::refused(bytes);
    }
    block
}

// SAFETY: every call goes to `System` unchanged.
unsafe impl GlobalAlloc for Reporting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `System` asks for.
        reported(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: as above.
        reported(unsafe { System.realloc(block, layout, bytes) }, bytes)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}
