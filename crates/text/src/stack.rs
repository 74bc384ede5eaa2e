//! Room for compilers that recurse as deeply as their input is long.

use std::{io, panic, thread};

const LEAST_STACK: usize = 2 << 20;

/// Runs `work` with so many more bytes of stack than a thread has anyway. A browser cannot do that, but there an
/// overflow ends only the worker.
pub fn with_stack<T: Send>(bytes: usize, work: impl FnOnce() -> T + Send) -> io::Result<T> {
    if cfg!(target_family = "wasm") {
        return Ok(work());
    }
    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(LEAST_STACK + bytes).spawn_scoped(scope, work)?;
        Ok(worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
    })
}
