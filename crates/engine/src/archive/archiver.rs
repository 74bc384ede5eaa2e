//! Moves pages between a back end and an archive.

use std::collections::VecDeque;
use std::ops::Range;

use chaski_graph::{Backend, PAGE_LEN, PageId};

use super::key::extend_keys;
use super::{Archive, PageKey};
use crate::job::Job;
use crate::store::{Store, Table};

pub struct Archiver {
    archive: Box<dyn Archive>,
    /// As long as a page.
    buffer: Vec<u8>,
    /// What each full page of a reply holds, until it is written to again.
    held: Vec<Option<Held>>,
    /// Pages that the archive has yet to be offered, each after the one before it in its sequence.
    unsaved: VecDeque<PageId>,
}

#[derive(Clone, Copy)]
struct Held {
    key: PageKey,
    previous: Option<PageKey>,
    is_unsaved: bool,
}

impl Archiver {
    pub fn new(archive: Box<dyn Archive>, page_bytes: usize) -> Self {
        Self { archive, buffer: vec![0; page_bytes], held: Vec::new(), unsaved: VecDeque::new() }
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    /// Lines up the pages that a job has filled. Texts to read vectors from come by the thousand and seldom again, and
    /// would only push prompts out of the archive.
    pub fn note_filled(&mut self, job: &mut Job) {
        if !job.generates() {
            return;
        }
        let Table { pages, keys, noted, filed, .. } = &mut job.table;
        extend_keys(keys, &job.content, *filed);
        for index in std::mem::replace(noted, *filed)..*filed {
            let page = pages[index];
            self.held.resize(self.held.len().max(page + 1), None);
            if self.held[page].is_none() {
                let previous = keys[..index].last().copied();
                self.held[page] = Some(Held { key: keys[index], previous, is_unsaved: true });
                self.unsaved.push_back(page);
            }
        }
    }

    /// Tells the archive that the pages of a job that stops are worth keeping.
    pub fn note_used(&mut self, table: &Table) {
        if table.noted > 0 {
            self.archive.touch(&table.keys[..table.noted]);
        }
    }

    /// Hands over up to `most` pages, for as long as that takes no waiting. Returns how many.
    pub fn save_ready(&mut self, backend: &mut dyn Backend, most: usize) -> usize {
        let mut saved = 0;
        while saved < most && self.has_unsaved() && self.archive.has_room() {
            saved += usize::from(self.save_next(backend));
        }
        saved
    }

    /// Offers the next page in line, however long the archive takes to make room. True if it lacked that page.
    pub fn save_next(&mut self, backend: &mut dyn Backend) -> bool {
        let Some(page) = self.unsaved.pop_front() else { return false };
        let held = self.held[page].as_mut().expect("a page leaves the line before it is overwritten");
        held.is_unsaved = false;
        let held = *held;
        self.save(backend, page, held)
    }

    pub fn save_all(&mut self, backend: &mut dyn Backend) {
        while self.has_unsaved() {
            self.save_next(backend);
        }
        self.archive.flush();
    }

    /// Saves what the pages with these rows of a table still hold of other sequences, before they are written to.
    pub fn vacate(&mut self, backend: &mut dyn Backend, table: &Table, rows: Range<usize>) {
        for &page in &table.pages[rows.start / PAGE_LEN..rows.end.div_ceil(PAGE_LEN)] {
            let Some(held) = self.held.get_mut(page).and_then(Option::take) else { continue };
            if held.is_unsaved {
                self.unsaved.retain(|&other| other != page);
            }
            self.save(backend, page, held);
        }
    }

    /// Gives a job up to `most` more pages from the archive. True if there may be more to come.
    pub fn restore(&mut self, backend: &mut dyn Backend, pages: &mut dyn Store, job: &mut Job, most: usize) -> bool {
        (0..most).all(|_| self.restore_next(backend, pages, job))
    }

    fn restore_next(&mut self, backend: &mut dyn Backend, pages: &mut dyn Store, job: &mut Job) -> bool {
        let (reusable, Job { table, content, .. }) = (job.reusable(), job);
        let index = table.computed / PAGE_LEN;
        let rows = index * PAGE_LEN..(index + 1) * PAGE_LEN;
        if table.computed >= reusable || rows.end > content.len() {
            return false;
        }
        extend_keys(&mut table.keys, content, index + 1);
        let key = table.keys[index];
        if !(self.archive.contains(key) && self.archive.load(key, &mut self.buffer)) {
            return false;
        }
        self.vacate(backend, table, rows.clone());
        if let Err(error) = backend.import_page(table.pages[index], &self.buffer) {
            tracing::debug!("a stored page is computed again: {error}");
            // The rows that the page had from memory may be lost.
            table.computed = rows.start;
            return false;
        }
        pages.advance(table, content, rows.end.min(reusable) - table.computed);
        true
    }

    fn save(&mut self, backend: &mut dyn Backend, page: PageId, Held { key, previous, .. }: Held) -> bool {
        if self.archive.contains(key) {
            return false;
        }
        let mut bytes = vec![0; self.buffer.len()];
        match backend.export_page(page, &mut bytes) {
            Ok(()) => self.archive.store(key, previous, bytes),
            Err(error) => tracing::debug!("a page is not stored: {error}"),
        }
        true
    }
}
