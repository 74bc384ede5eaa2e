//! What the workers call, from `web/src/runtime/worker/instance.ts`.

use std::alloc::{Layout, alloc, handle_alloc_error};
use std::panic::{self, PanicHookInfo};

use chaski_glue::Session;

use crate::host::Worker;
use crate::{imports, log};

/// Makes the session of the engine's worker, in a memory that may grow to `max_pages`. It is never dropped.
#[unsafe(no_mangle)]
extern "C" fn start(max_pages: usize) -> Box<Session<Worker>> {
    panic::set_hook(Box::new(report_panic));
    log::install();
    Box::new(Session::new(Worker::new(max_pages)))
}

/// Takes the message of `len` bytes that is on offer, and replies to it.
#[unsafe(no_mangle)]
extern "C" fn exchange(session: &mut Session<Worker>, len: usize) {
    let reply = pollster::block_on(session.handle(&imports::offered(len)));
    imports::reply(reply.as_ptr(), reply.len());
}

/// Sets memory aside for good, for a helper's stack or its thread-locals.
#[unsafe(no_mangle)]
extern "C" fn reserve(len: usize, alignment: usize) -> *mut u8 {
    let layout = Layout::from_size_align(len.max(1), alignment).expect("the alignment is a power of two");
    // SAFETY: the size is not zero.
    let block = unsafe { alloc(layout) };
    if block.is_null() { handle_alloc_error(layout) } else { block }
}

/// Gives a helper's thread to the CPU back end.
#[unsafe(no_mangle)]
extern "C" fn lend() -> ! {
    chaski_cpu::lend_thread()
}

fn report_panic(panic: &PanicHookInfo<'_>) {
    let line = panic.to_string().replace('\n', " ");
    imports::panicked(line.as_ptr(), line.len())
}
