//! Lets several streams share one engine without a thread of its own: whichever needs an event runs a step for all.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use chaski_engine::{Engine, Event, Request, Result, TaskId};
use parking_lot::FairMutex;

/// The lock is fair, because a stream takes it again at once and would otherwise keep the others out.
pub struct SharedEngine(FairMutex<State>);

struct State {
    engine: Engine,
    unread: HashMap<TaskId, VecDeque<Event>>,
}

impl Drop for State {
    fn drop(&mut self) {
        self.engine.save();
    }
}

impl SharedEngine {
    pub fn new(engine: Engine) -> Self {
        let epoch = Instant::now();
        let engine = engine.with_clock(move || epoch.elapsed());
        Self(FairMutex::new(State { engine, unread: HashMap::new() }))
    }

    pub fn add(&self, request: Request) -> Result<TaskId> {
        self.0.lock().engine.add(request)
    }

    /// The request's next event, if at most one step brings one.
    pub fn next_event(&self, id: TaskId) -> Result<Option<Event>> {
        let State { engine, unread } = &mut *self.0.lock();
        if unread.entry(id).or_default().is_empty() {
            pollster::block_on(engine.step(|id, event| unread.entry(id).or_default().push_back(event)))?;
        }
        Ok(unread.entry(id).or_default().pop_front())
    }

    /// Stops the request if it is still running, and forgets its events.
    pub fn remove(&self, id: TaskId) {
        let mut state = self.0.lock();
        state.engine.cancel(|task| task == id);
        state.unread.remove(&id);
    }
}
