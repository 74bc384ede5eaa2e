//! Keeps a device open for all its queues.

use std::sync::{Arc, Mutex, PoisonError};

use chaski_graph::Result;

/// A driver's open device.
pub struct SharedSession<S>(Mutex<Option<Arc<S>>>);

impl<S> Default for SharedSession<S> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<S> SharedSession<S> {
    /// It is opened when it is first used, and again once it has been lost.
    pub fn get(&self, is_lost: impl FnOnce(&S) -> bool, open: impl FnOnce() -> Result<S>) -> Result<Arc<S>> {
        let mut current = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let session = match current.take().filter(|session| !is_lost(session)) {
            Some(session) => session,
            None => Arc::new(open()?),
        };
        Ok(current.insert(session).clone())
    }
}
