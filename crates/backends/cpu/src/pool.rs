//! A pool of threads for jobs that last microseconds. Workers spin briefly between jobs, then sleep.

use std::cell::UnsafeCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use chaski_graph::{Error, Result};

use crate::disjoint::Disjoint;
use crate::memory::Scratch;
use crate::worker::Worker;

type Task<'a> = dyn Fn(usize, &mut Scratch) + Sync + 'a;

/// Some hundreds of microseconds: longer than the engine takes between two steps. Wasm has no pause instruction, so
/// its spins are shorter.
const SPINS_BEFORE_SLEEP: u32 = if cfg!(target_family = "wasm") { 1 << 19 } else { 1 << 14 };
/// A waiting thread offers its core this often, in case the thread that it waits for has none.
const SPINS_BEFORE_YIELD: u32 = 1 << 8;

// `Shared::state` holds the job's number, whether workers may still join it, and how many are in it.
const JOB_UNIT: u64 = 1 << 32;
const OPEN: u64 = 1 << 31;
const JOINED: u64 = OPEN - 1;

/// One thread's run of tasks. Runs are contiguous so that each thread streams its own stretch of memory.
#[derive(Default)]
#[repr(align(128))]
struct Share {
    next: AtomicUsize,
    end: AtomicUsize,
}

struct Shared {
    state: AtomicU64,
    task: UnsafeCell<Option<&'static Task<'static>>>,
    shares: Vec<Share>,
    sleepers: AtomicUsize,
    /// Held from a worker's last look at the state until it sleeps, so that it cannot miss the alarm.
    bed: Mutex<()>,
    alarm: Condvar,
    panicked: AtomicBool,
    stopping: AtomicBool,
}

// SAFETY: `task` is read only by workers that joined a job while it was open, and written only after they have left.
unsafe impl Sync for Shared {}

impl Shared {
    /// Runs this thread's share, then whatever the others have not started.
    fn work(&self, thread: usize, task: &Task<'_>, scratch: &mut Scratch) {
        let (before, from_own) = self.shares.split_at(thread);
        let run = AssertUnwindSafe(|| {
            for share in from_own.iter().chain(before) {
                let end = share.end.load(Relaxed);
                // Looking first keeps the threads from fighting over a share that is used up.
                while share.next.load(Relaxed) < end
                    && let index = share.next.fetch_add(1, Relaxed)
                    && index < end
                {
                    task(index, scratch);
                }
            }
        });
        if catch_unwind(run).is_err() {
            self.panicked.store(true, Relaxed);
        }
    }

    fn serve(&self, thread: usize) {
        let (mut scratch, mut last_job, mut spins) = (Scratch::default(), 0, 0);
        while !self.stopping.load(SeqCst) {
            let is_new = |state: u64| state & OPEN != 0 && state / JOB_UNIT != last_job;
            if is_new(self.state.load(SeqCst)) {
                // Unlike a compare-and-swap, this never has to be repeated, however many workers come at once.
                let state = self.state.fetch_add(1, SeqCst);
                if is_new(state) {
                    // SAFETY: we have joined an open job, so `task` is neither written nor dropped until we leave.
                    let task = unsafe { *self.task.get() }.expect("an open job has a task");
                    self.work(thread, task, &mut scratch);
                    (last_job, spins) = (state / JOB_UNIT, 0);
                }
                self.state.fetch_sub(1, SeqCst);
            } else if spins < SPINS_BEFORE_SLEEP {
                pause(&mut spins);
            } else {
                self.sleepers.fetch_add(1, SeqCst);
                let bed = lock(&self.bed);
                if !is_new(self.state.load(SeqCst)) && !self.stopping.load(SeqCst) {
                    drop(self.alarm.wait(bed));
                }
                self.sleepers.fetch_sub(1, SeqCst);
                spins = 0;
            }
        }
    }

    fn wake_sleepers(&self) {
        if self.sleepers.load(SeqCst) > 0 {
            drop(lock(&self.bed));
            self.alarm.notify_all();
        }
    }
}

/// A panic leaves a pool usable, so poison is ignored.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn pause(spins: &mut u32) {
    *spins = spins.wrapping_add(1);
    if spins.is_multiple_of(SPINS_BEFORE_YIELD) { thread::yield_now() } else { std::hint::spin_loop() }
}

/// The threads that compute. Clones share them, so that a model and its encoders need only one set.
#[derive(Clone)]
pub struct Threads(Arc<Mutex<Pool>>);

impl Threads {
    /// `count` includes the thread that calls the back end.
    pub fn start(count: usize) -> Result<Self> {
        Ok(Self(Arc::new(Mutex::new(Pool::new(count)?))))
    }

    pub(crate) fn pool(&self) -> MutexGuard<'_, Pool> {
        lock(&self.0)
    }
}

pub struct Pool {
    shared: Arc<Shared>,
    workers: Vec<Worker>,
    scratch: Scratch,
}

impl Pool {
    /// A pool in which the caller of [`run`](Self::run) is one of `threads`.
    pub fn new(threads: usize) -> Result<Self> {
        let shared = Shared {
            state: AtomicU64::new(0),
            task: UnsafeCell::new(None),
            shares: (0..threads.max(1)).map(|_| Share::default()).collect(),
            sleepers: AtomicUsize::new(0),
            bed: Mutex::new(()),
            alarm: Condvar::new(),
            panicked: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
        };
        let mut pool = Self { shared: Arc::new(shared), workers: Vec::new(), scratch: Scratch::default() };
        for index in 1..threads {
            let shared = pool.shared.clone();
            let worker = Worker::start(index, move || shared.serve(index));
            let failed = |error| Error::Device(format!("cannot start {threads} threads ({error}); ask for fewer"));
            pool.workers.push(worker.map_err(failed)?);
        }
        Ok(pool)
    }

    /// Calls `task` once with each index below `count`. A worker that is slow to wake is not waited for.
    pub fn run(&mut self, count: usize, task: &Task<'_>) {
        if count <= 1 || self.workers.is_empty() {
            return (0..count).for_each(|index| task(index, &mut self.scratch));
        }
        let shared = &*self.shared;
        for (thread, share) in shared.shares.iter().enumerate() {
            share.next.store((count * thread).div_ceil(shared.shares.len()), Relaxed);
            share.end.store((count * (thread + 1)).div_ceil(shared.shares.len()), Relaxed);
        }
        // SAFETY: the last job is closed and its workers have left, so nobody reads `task` now. The borrow outlives its
        // use, since nothing below unwinds or returns before the same holds for this job.
        unsafe { *shared.task.get() = Some(std::mem::transmute::<&Task<'_>, &'static Task<'static>>(task)) };
        shared.state.fetch_add(JOB_UNIT + OPEN, SeqCst);
        shared.wake_sleepers();
        shared.work(0, task, &mut self.scratch);
        shared.state.fetch_sub(OPEN, SeqCst);
        let mut spins = 0;
        while shared.state.load(SeqCst) & JOINED != 0 {
            pause(&mut spins);
        }
        assert!(!shared.panicked.swap(false, Relaxed), "a task panicked");
    }

    /// Whether so many like tasks leave no thread idle for long.
    pub fn is_kept_busy_by(&self, tasks: usize) -> bool {
        self.workers.is_empty() || tasks >= 4 * (self.workers.len() + 1)
    }

    /// Calls `task` with the index and the content of each chunk of `items`.
    pub fn for_chunks<T: Send>(&mut self, items: &mut [T], chunk_len: usize, task: impl Fn(usize, &mut [T]) + Sync) {
        let len = items.len();
        let items = Disjoint::new(items);
        self.run(len.div_ceil(chunk_len), &|index, _| {
            // SAFETY: each index comes once, and chunks do not overlap.
            task(index, unsafe { items.slice(index * chunk_len..len.min((index + 1) * chunk_len)) });
        });
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.stopping.store(true, SeqCst);
        self.shared.wake_sleepers();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once_whatever_the_number_of_threads() {
        for threads in [1, 2, 5, 64] {
            let mut pool = Pool::new(threads).unwrap();
            for len in (0..2000).map(|job| job % 37) {
                let mut calls = vec![0; len];
                pool.for_chunks(&mut calls, 3, |index, chunk| chunk.iter_mut().for_each(|sum| *sum += index + 1));
                assert_eq!(calls, Vec::from_iter((0..len).map(|i| i / 3 + 1)));
            }
        }
    }

    #[test]
    fn a_panic_reaches_the_caller_and_leaves_the_pool_usable() {
        let mut pool = Pool::new(3).unwrap();
        assert!(catch_unwind(AssertUnwindSafe(|| pool.run(9, &|index, _| assert_ne!(index, 7)))).is_err());
        let calls = AtomicUsize::new(0);
        pool.run(9, &|_, _| _ = calls.fetch_add(1, Relaxed));
        assert_eq!(calls.into_inner(), 9);
    }
}
