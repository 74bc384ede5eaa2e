//! Pages outside memory: what the engine asks of the place that keeps them, and when it asks.

mod archiver;
mod snapshots;

pub use self::archiver::{Archiver, Filing};
use crate::PageKey;

/// Keeps the pages of one model and its settings outside memory. It may forget any page at any time, and deals with its
/// own faults: to the engine they are misses.
///
/// All calls come from the thread that steps the engine, so replies wait while one runs.
pub trait Archive: Send {
    /// Whether it has the page, or is about to write it. This is asked often, and may err either way.
    fn contains(&mut self, key: PageKey) -> bool;

    /// Fills `bytes` with exactly what was stored under `key`, or returns false and leaves anything in them. After
    /// that it no longer [contains](Self::contains) the page, so that a damaged one is stored anew.
    fn load(&mut self, key: PageKey, bytes: &mut [u8]) -> bool;

    /// Whether [`store`](Self::store) would return without waiting.
    fn has_room(&mut self) -> bool;

    /// Takes a page to write, after waiting for room if there is none. It is of use only as long as the `previous`
    /// page of its sequence can be had too. It replaces any page with that key.
    fn store(&mut self, key: PageKey, previous: Option<PageKey>, bytes: Vec<u8>);

    /// Notes that a task has used these pages, which are a sequence's in their order, even if it found them in memory.
    /// The last is the one to forget first. Some may not be stored.
    fn touch(&mut self, keys: &[PageKey]);

    /// Waits until all that it has taken is written.
    fn flush(&mut self);
}
