//! The engine's side: it reads pages at once, and leaves writing to a thread.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::{io, thread};

use chaski_engine::{Archive, PageKey};

use crate::folder::Folder;
use crate::writer::{Backlog, MAX_ORDERS, Order, Writer};
use crate::{Setup, page};

/// The pages of one [`Setup`], in a folder that other setups and processes may share. A drop waits until they are written.
pub struct Files {
    folder: Folder,
    orders: SyncSender<Order>,
    backlog: Arc<Backlog>,
    /// Pages whose files could not be read. Those stay until they are replaced, since the fault may be this process's.
    unusable: HashSet<PageKey>,
}

impl Files {
    /// Makes the folder if need be. All pages in it, of any setup, are held to `cap` bytes.
    pub fn open(folder: &Path, cap: u64, setup: Setup) -> io::Result<Self> {
        let (folder, backlog) = (Folder::open(folder, setup)?, Arc::<Backlog>::default());
        let (orders, receiver) = mpsc::sync_channel(MAX_ORDERS);
        let writer = Writer { folder: folder.clone(), cap, backlog: backlog.clone(), is_failing: false };
        thread::Builder::new().name("chaski-archive".to_owned()).spawn(move || writer.run(receiver))?;
        Ok(Self { folder, orders, backlog, unusable: HashSet::new() })
    }
}

impl Archive for Files {
    fn contains(&mut self, key: PageKey) -> bool {
        let is_waiting = self.backlog.pages().contains_key(&key);
        is_waiting || !self.unusable.contains(&key) && self.folder.last_use(key).is_some()
    }

    fn load(&mut self, key: PageKey, bytes: &mut [u8]) -> bool {
        if let Some(waiting) = self.backlog.pages().get(&key).filter(|waiting| waiting.len() == bytes.len()) {
            bytes.copy_from_slice(waiting);
            return true;
        }
        let path = self.folder.page(key);
        let Err(cause) = page::read(&path, self.folder.setup, key, bytes) else { return true };
        if cause.kind() != io::ErrorKind::NotFound && self.unusable.insert(key) {
            tracing::warn!("a part of a prompt is computed again, since {} cannot be used: {cause}", path.display());
        }
        false
    }

    fn has_room(&mut self) -> bool {
        self.backlog.has_room()
    }

    fn store(&mut self, key: PageKey, previous: Option<PageKey>, bytes: Vec<u8>) {
        self.unusable.remove(&key);
        let is_new = self.backlog.with_room().insert(key, Arc::new(bytes)).is_none();
        if is_new {
            _ = self.orders.send(Order::Store { key, previous });
        }
    }

    fn touch(&mut self, keys: &[PageKey]) {
        // It is not worth a wait.
        _ = self.orders.try_send(Order::Touch(keys.to_vec()));
    }

    fn flush(&mut self) {
        let (done, report) = mpsc::channel();
        _ = self.orders.send(Order::Report(done));
        _ = report.recv();
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        self.flush();
    }
}
