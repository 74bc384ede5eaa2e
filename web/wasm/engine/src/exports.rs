//! What the workers call, from `web/src/runtime/worker/instance.ts`.

use std::alloc::{Layout, alloc, handle_alloc_error};
use std::panic::{self, PanicHookInfo};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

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

/// The making of one reply.
type Exchange = Pin<Box<dyn Future<Output = Vec<u8>>>>;

/// Takes the message of `len` bytes that is on offer. The session is the exchange's until that has ended.
#[unsafe(no_mangle)]
extern "C" fn begin(session: &'static mut Session<Worker>, len: usize) -> Box<Exchange> {
    let message = imports::offered(len);
    Box::new(Box::pin(async move { session.handle(&message).await }))
}

/// Works until it can reply, or gives the exchange back when it has to wait for the GPU.
#[unsafe(no_mangle)]
extern "C" fn resume(mut exchange: Box<Exchange>) -> Option<Box<Exchange>> {
    let Poll::Ready(reply) = exchange.as_mut().as_mut().poll(&mut Context::from_waker(Waker::noop())) else {
        return Some(exchange);
    };
    imports::reply(reply.as_ptr(), reply.len());
    None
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
