//! A compiled model's file, from which a plugin reads its weights in place.

use std::borrow::Cow;
use std::io;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use chaski_gguf::{MappedFile, Source};

const RELEASE_PERIOD: Duration = Duration::from_millis(50);

/// What OpenVINO exports and then the hash of that, since a plugin may crash on a damaged model.
pub struct Export(MappedFile);

impl Export {
    /// Fails if the file is not whole.
    pub fn open(path: &Path) -> io::Result<Self> {
        let export = Self(MappedFile::open(path)?);
        let is_whole =
            |(model, hash): (_, &[u8; blake3::OUT_LEN])| export.while_copying(|| blake3::hash(model)) == *hash;
        if export.bytes().split_last_chunk().is_some_and(is_whole) {
            Ok(export)
        } else {
            Err(io::ErrorKind::InvalidData.into())
        }
    }

    pub fn model(&self) -> &[u8] {
        &self.bytes()[..self.bytes().len() - blake3::OUT_LEN]
    }

    /// Does `work`, which reads the file once, and lets go of what it has read meanwhile. So weights that a plugin
    /// repacks are not held twice.
    pub fn while_copying<T>(&self, work: impl FnOnce() -> T) -> T {
        let release = || self.0.release(0, self.bytes().len());
        let (working, ended) = mpsc::channel::<()>();
        thread::scope(|scope| {
            scope.spawn(move || {
                while ended.recv_timeout(RELEASE_PERIOD) == Err(RecvTimeoutError::Timeout) {
                    release();
                }
                release();
            });
            let _working = working;
            work()
        })
    }

    fn bytes(&self) -> &[u8] {
        let Ok(Cow::Borrowed(bytes)) = self.0.read(0, self.0.size() as usize) else {
            unreachable!("it is mapped whole")
        };
        bytes
    }
}
