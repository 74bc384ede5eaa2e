//! An archive in memory, which outlives its engines.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use chaski_engine::{Archive, Limits, PageKey};

use crate::hashing::Rig;

#[derive(Clone, Default)]
pub struct Shelf(Arc<Mutex<Contents>>);

#[derive(Default)]
pub struct Contents {
    pub pages: BTreeMap<PageKey, Vec<u8>>,
    /// Each page that it has been given, with the one before it.
    pub stored: Vec<(PageKey, Option<PageKey>)>,
    pub touched: Vec<PageKey>,
    /// Whether every page has to wait for the writer.
    pub is_busy: bool,
    /// How many have.
    pub waits: usize,
    /// Whether it drops what it is given. It always drops a page whose predecessor it lacks.
    pub is_full: bool,
    pub is_flushed: bool,
    /// Whether a load has failed. Only then may a page be replaced.
    has_failed: bool,
}

impl Shelf {
    pub fn get(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap()
    }

    pub fn attach(&self, rig: Rig) -> Rig {
        Rig { engine: rig.engine.with_archive(Box::new(self.clone())), ..rig }
    }

    /// An engine that has just started.
    pub fn rig(&self, limits: Limits) -> Rig {
        self.attach(Rig::new(limits))
    }

    pub fn key(&self, index: usize) -> PageKey {
        self.get().stored[index].0
    }
}

impl Archive for Shelf {
    fn contains(&mut self, key: PageKey) -> bool {
        self.get().pages.contains_key(&key)
    }

    /// A page of the wrong length counts as damaged.
    fn load(&mut self, key: PageKey, bytes: &mut [u8]) -> bool {
        bytes.fill(1);
        let Contents { pages, has_failed, .. } = &mut *self.get();
        pages.retain(|&other, page| other != key || page.len() == bytes.len());
        *has_failed |= !pages.contains_key(&key);
        pages.get(&key).map(|page| bytes.copy_from_slice(page)).is_some()
    }

    fn has_room(&mut self) -> bool {
        !self.get().is_busy
    }

    fn store(&mut self, key: PageKey, previous: Option<PageKey>, bytes: Vec<u8>) {
        let contents = &mut *self.get();
        assert!(contents.has_failed || !contents.pages.contains_key(&key), "a page is written twice");
        if !contents.is_full && previous.is_none_or(|previous| contents.pages.contains_key(&previous)) {
            contents.pages.insert(key, bytes);
        }
        contents.stored.push((key, previous));
        contents.waits += usize::from(contents.is_busy);
        contents.is_flushed = false;
    }

    fn touch(&mut self, keys: &[PageKey]) {
        self.get().touched = keys.to_vec();
    }

    fn flush(&mut self) {
        self.get().is_flushed = true;
    }
}
