//! Makes every change to the folder, on a thread of its own.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use chaski_engine::PageKey;

use crate::folder::{self, Folder};
use crate::ledger::Ledger;
use crate::page;

/// A page is written under this name first. That takes the ledger's lock, so whoever gets the lock may remove it.
const UNFINISHED: &str = "unfinished";
/// Each page counts as used this much earlier than the one before it, so a prefix loses its tail first.
const TICK: Duration = Duration::from_micros(1);
/// When a page counts as used while the one before it is missing: before all that are of use.
const ORPHAN_TIME: Duration = Duration::from_secs(1 << 29);
/// How long to wait for the lock, which a process that is suspended may hold for good.
const PATIENCE: Duration = Duration::from_secs(5);
/// No page is taken while two or more wait to be written, and take this much memory.
const BACKLOG_BYTES: usize = 64 << 20;
pub const MAX_ORDERS: usize = 4096;

pub enum Order {
    /// The page's bytes are in the backlog.
    Store {
        key: PageKey,
        previous: Option<PageKey>,
    },
    Touch(Vec<PageKey>),
    /// Drops the sender, when all earlier orders are done.
    Report(Sender<()>),
}

type Pages = HashMap<PageKey, Arc<Vec<u8>>>;

/// The pages that are yet to be written.
#[derive(Default)]
pub struct Backlog {
    pages: Mutex<Pages>,
    shrunk: Condvar,
}

impl Backlog {
    pub fn pages(&self) -> MutexGuard<'_, Pages> {
        self.pages.lock().expect("nothing panics with the lock")
    }

    pub fn has_room(&self) -> bool {
        !is_full(&self.pages())
    }

    /// Waits until it has room.
    pub fn with_room(&self) -> MutexGuard<'_, Pages> {
        self.shrunk.wait_while(self.pages(), |pages| is_full(pages)).expect("nothing panics with the lock")
    }
}

fn is_full(pages: &Pages) -> bool {
    let bytes = || pages.values().map(|page| page.len()).sum::<usize>();
    pages.len() >= MAX_ORDERS / 2 || pages.len() >= 2 && bytes() >= BACKLOG_BYTES
}

pub struct Writer {
    pub folder: Folder,
    pub cap: u64,
    pub backlog: Arc<Backlog>,
    /// Whether the user has been told of a fault, and no page was written since.
    pub is_failing: bool,
}

impl Writer {
    /// Runs until no more orders can come.
    pub fn run(mut self, orders: Receiver<Order>) {
        if let Err(cause) = self.lock().and_then(|mut ledger| ledger.audit()) {
            self.warn(&cause);
        }
        for order in orders {
            match order {
                Order::Store { key, previous } => {
                    let bytes = self.backlog.pages()[&key].clone();
                    match self.store(key, previous, &bytes) {
                        Ok(is_written) => self.is_failing &= !is_written,
                        Err(cause) => self.warn(&cause),
                    }
                    self.backlog.pages().remove(&key);
                    self.backlog.shrunk.notify_one();
                }
                Order::Touch(keys) => self.touch(&keys),
                Order::Report(done) => drop(done),
            }
        }
    }

    fn lock(&self) -> io::Result<Ledger<'_>> {
        // The user may empty the cache at any time.
        self.folder.prepare()?;
        let ledger =
            Ledger::lock(&self.folder.path, self.cap, if self.is_failing { Duration::ZERO } else { PATIENCE })?;
        folder::remove(&self.folder.path.join(UNFINISHED)).map(|()| ledger)
    }

    /// False if the cap leaves no room for it. Nothing is synced: what a power cut leaves of a file fails its checksum.
    fn store(&self, key: PageKey, previous: Option<PageKey>, bytes: &[u8]) -> io::Result<bool> {
        let mut ledger = self.lock()?;
        let Some(last_use) = self.make_room(&mut ledger, previous, (page::HEADER_BYTES + bytes.len()) as u64)? else {
            return Ok(false);
        };
        let unfinished = self.folder.path.join(UNFINISHED);
        let written = folder::private().create_new(true).open(&unfinished).and_then(|file| {
            page::write(&file, self.folder.setup, key, previous, bytes)?;
            file.set_modified(last_use)
        });
        let renamed = written.and_then(|()| fs::rename(&unfinished, self.folder.page(key)));
        renamed.map(|()| true).inspect_err(|_| _ = fs::remove_file(&unfinished))
    }

    /// Reserves `len` bytes for the page after `previous`, if it can, and gives the time that it counts as used at.
    fn make_room(&self, ledger: &mut Ledger, previous: Option<PageKey>, len: u64) -> io::Result<Option<SystemTime>> {
        let mut reserve = || {
            let after = |previous| self.folder.last_use(previous)?.checked_sub(TICK);
            // An orphan is of no use unless its start is stored again, so nothing makes way for it.
            let time = previous.map_or_else(|| Some(SystemTime::now()), after);
            Ok(ledger.reserve(len, time)?.then_some(time.unwrap_or(SystemTime::UNIX_EPOCH + ORPHAN_TIME)))
        };
        match reserve() {
            // A sequence that grows is in use, though the engine says so only when its task ends.
            Ok(None) if let Some(sequence) = previous.and_then(|last| self.folder.sequence(last)) => {
                self.touch(&sequence);
                reserve()
            }
            outcome => outcome,
        }
    }

    fn touch(&self, keys: &[PageKey]) {
        let times = std::iter::successors(Some(SystemTime::now()), |time| time.checked_sub(TICK));
        for (&key, time) in keys.iter().zip(times).take_while(|(key, _)| self.folder.last_use(**key).is_some()) {
            // A folder that is read-only still serves.
            _ = folder::private().open(self.folder.page(key)).and_then(|file| file.set_modified(time));
        }
    }

    fn warn(&mut self, cause: &io::Error) {
        if !std::mem::replace(&mut self.is_failing, true) {
            tracing::warn!("prompts are not being saved in {}: {cause}", self.folder.path.display());
        }
    }
}
