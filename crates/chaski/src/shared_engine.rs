//! Lets several streams share one engine without a thread of its own: whichever needs an event runs a step for all.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard};

use chaski_engine::{Engine, Event, Request, RequestId, Result};

pub struct SharedEngine(Mutex<State>);

struct State {
    engine: Engine,
    unread: HashMap<RequestId, VecDeque<Event>>,
}

impl SharedEngine {
    pub fn new(engine: Engine) -> Self {
        Self(Mutex::new(State { engine, unread: HashMap::new() }))
    }

    pub fn add(&self, request: Request) -> Result<RequestId> {
        self.lock().engine.add(request)
    }

    /// The request's next event, if at most one step brings one.
    pub fn next_event(&self, id: RequestId) -> Result<Option<Event>> {
        let State { engine, unread } = &mut *self.lock();
        if unread.entry(id).or_default().is_empty() {
            pollster::block_on(engine.step(|id, event| unread.entry(id).or_default().push_back(event)))?;
        }
        Ok(unread.entry(id).or_default().pop_front())
    }

    /// Stops the request if it is still running, and forgets its events.
    pub fn remove(&self, id: RequestId) {
        // This runs in `drop`, where a second panic would abort.
        if let Ok(mut state) = self.0.lock() {
            state.engine.cancel(id);
            state.unread.remove(&id);
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("an earlier step panicked")
    }
}
