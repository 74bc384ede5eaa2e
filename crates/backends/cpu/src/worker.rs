//! Where a pool's workers come from: the system, or in a browser the Web Workers that the page lends.

#[cfg(not(target_family = "wasm"))]
mod system {
    use std::io;
    use std::thread::{self, JoinHandle};

    /// A thread, which is joined when this is dropped.
    pub struct Worker(Option<JoinHandle<()>>);

    impl Worker {
        pub fn start(index: usize, work: impl FnOnce() + Send + 'static) -> io::Result<Self> {
            thread::Builder::new().name(format!("chaski-cpu-{index}")).spawn(work).map(|thread| Self(Some(thread)))
        }
    }

    impl Drop for Worker {
        fn drop(&mut self) {
            // Workers catch the panics of their tasks, so there is nothing to report.
            let _ = self.0.take().map(JoinHandle::join);
        }
    }
}

#[cfg(target_family = "wasm")]
mod lent {
    use std::collections::VecDeque;
    use std::io;
    use std::sync::{Condvar, Mutex};

    static WANTED: Mutex<VecDeque<Box<dyn FnOnce() + Send>>> = Mutex::new(VecDeque::new());
    static ARRIVAL: Condvar = Condvar::new();

    /// A request for a lent thread. Nothing waits for it, since a pool's other threads take over an absent one's share.
    pub struct Worker;

    impl Worker {
        pub fn start(_index: usize, work: impl FnOnce() + Send + 'static) -> io::Result<Self> {
            WANTED.lock().expect("wasm does not unwind").push_back(Box::new(work));
            ARRIVAL.notify_one();
            Ok(Self)
        }
    }

    /// Gives the calling thread to the pools for good. Wasm cannot start threads of its own.
    pub fn lend_thread() -> ! {
        loop {
            let wanted = WANTED.lock().and_then(|wanted| ARRIVAL.wait_while(wanted, |wanted| wanted.is_empty()));
            let work = wanted.expect("wasm does not unwind").pop_front().expect("it is not empty");
            work();
        }
    }
}

#[cfg(target_family = "wasm")]
pub use lent::{Worker, lend_thread};
#[cfg(not(target_family = "wasm"))]
pub use system::Worker;
