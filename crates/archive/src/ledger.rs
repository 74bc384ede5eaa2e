//! Holds a folder to its cap. One small file has the total for all processes, and whoever has its lock may change pages.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::{folder, page};

const NAME: &str = "ledger";
/// A file takes a disk's whole blocks.
const BLOCK_BYTES: u64 = 4096;
/// An eviction frees this part of the cap too, so that a full folder is not listed for every page.
const SLACK_DIVISOR: u64 = 16;

/// It has the lock while it lives.
pub struct Ledger<'a> {
    file: File,
    folder: &'a Path,
    cap: u64,
}

impl<'a> Ledger<'a> {
    pub fn lock(folder: &'a Path, cap: u64, patience: Duration) -> io::Result<Self> {
        let (file, start) = (folder::private().read(true).create(true).open(folder.join(NAME))?, Instant::now());
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self { file, folder, cap }),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(_) if start.elapsed() > patience => {
                    return Err(io::Error::other("another process keeps it locked"));
                }
                Err(_) => std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }

    /// Counts the pages anew, and evicts what is over the cap.
    pub fn audit(&mut self) -> io::Result<()> {
        let total = self.evict(0, |_| true)?;
        self.write(total)
    }

    /// Counts a file that is about to be written, if it fits once pages that were last used `before` then are gone.
    ///
    /// If the file never comes the total is too high, which only brings the next count sooner.
    pub fn reserve(&mut self, len: u64, before: Option<SystemTime>) -> io::Result<bool> {
        let (bytes, cap) = (len.next_multiple_of(BLOCK_BYTES), self.cap);
        let fits = |total: &u64| total.saturating_add(bytes) <= cap;
        if !fits(&BLOCK_BYTES) {
            return Ok(false);
        }
        let total = match self.read().filter(|total| fits(total) || before.is_none()) {
            Some(total) => total,
            None => self.evict(bytes, |last_use| Some(last_use) < before)?,
        };
        self.write(if fits(&total) { total + bytes } else { total }).map(|()| fits(&total))
    }

    /// Removes the least recently used pages that `may_go`, if `bytes` more would not fit. Returns what the rest take.
    fn evict(&self, bytes: u64, may_go: impl Fn(SystemTime) -> bool) -> io::Result<u64> {
        let mut pages = self.pages()?;
        let mut total = pages.iter().map(|(_, bytes, _)| *bytes).fold(BLOCK_BYTES, u64::saturating_add);
        if total.saturating_add(bytes) > self.cap {
            pages.sort();
            let goal = (self.cap - self.cap / SLACK_DIVISOR).saturating_sub(bytes);
            for (last_use, bytes, path) in pages {
                if total <= goal || !may_go(last_use) {
                    break;
                }
                folder::remove(&path)?;
                total = total.saturating_sub(bytes);
            }
        }
        Ok(total)
    }

    /// Those of every setup and release, with their last use and their size on the disk.
    fn pages(&self) -> io::Result<Vec<(SystemTime, u64, PathBuf)>> {
        let (entries, now) = (fs::read_dir(self.folder)?.flatten(), SystemTime::now());
        let pages = entries.filter(|entry| entry.file_name().to_str().is_some_and(page::is_name));
        let about = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
            // After a clock was put back, pages from the future would keep all others out.
            let last_use = metadata.modified().ok().filter(|&time| time <= now).unwrap_or(SystemTime::UNIX_EPOCH);
            Some((last_use, metadata.len().next_multiple_of(BLOCK_BYTES), entry.path()))
        };
        Ok(pages.filter_map(about).collect())
    }

    /// Nothing if the file is new or damaged.
    fn read(&mut self) -> Option<u64> {
        let mut words = [[0; 8]; 2];
        self.file.rewind().and_then(|()| self.file.read_exact(words.as_flattened_mut())).ok()?;
        let [total, complement] = words.map(u64::from_le_bytes);
        (total == !complement).then_some(total)
    }

    fn write(&mut self, total: u64) -> io::Result<()> {
        self.file.rewind()?;
        self.file.write_all([total, !total].map(u64::to_le_bytes).as_flattened())
    }
}
