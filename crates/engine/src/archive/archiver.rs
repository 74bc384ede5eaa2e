//! Moves pages between a back end and an archive.

use std::collections::VecDeque;
use std::ops::Range;

use chaski_graph::{Backend, PAGE_LEN, PageId, PageKind};

use super::key::extend_keys;
use super::{Archive, PageKey};
use crate::job::Job;
use crate::store::{Store, Table};

/// A page that the archive still lacks after so many offers is one that it cannot take, at least until the next use.
const MAX_OFFERS: u8 = 2;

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
    /// The page before it in its sequence, which may hold something else by now.
    previous: Option<(PageId, PageKey)>,
    is_unsaved: bool,
    /// Whether the archive's copy may be damaged, and counts as missing.
    is_suspect: bool,
    /// Since a job last used it, or the archive was last seen to have it.
    offers: u8,
}

impl Archiver {
    pub fn new(archive: Box<dyn Archive>, page_bytes: usize) -> Self {
        Self { archive, buffer: vec![0; page_bytes], held: Vec::new(), unsaved: VecDeque::new() }
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    /// Lines up a job's full pages that the archive lacks.
    pub fn note_filled(&mut self, job: &mut Job) {
        if !job.is_archived() {
            return;
        }
        let Table { pages, keys, noted, filed, first_damaged, .. } = &mut job.table;
        extend_keys(keys, &job.content, *filed);
        for index in std::mem::replace(noted, *filed)..*filed {
            let page = pages[index];
            self.held.resize(self.held.len().max(page + 1), None);
            let previous = index.checked_sub(1).map(|index| (pages[index], keys[index]));
            let (key, is_suspect) = (keys[index], first_damaged.is_some_and(|first| first <= index));
            let held = self.held[page].get_or_insert(Held { key, previous, is_unsaved: false, is_suspect, offers: 0 });
            held.offers = 0;
            if !held.is_unsaved && held.is_wanted_by(&mut *self.archive) {
                held.is_unsaved = true;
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
        self.unsaved.front().copied().is_some_and(|page| self.offer(backend, page))
    }

    pub fn save_all(&mut self, backend: &mut dyn Backend) {
        while self.has_unsaved() {
            self.save_next(backend);
        }
        self.archive.flush();
    }

    /// Saves what the pages with these rows of a table still hold of other sequences, before they are written to.
    /// A sequence is evicted from its end, which is of no use without its start, so that goes first.
    pub fn vacate(&mut self, backend: &mut dyn Backend, table: &Table, rows: Range<usize>) {
        for &page in &table.pages[rows.start / PAGE_LEN..rows.end.div_ceil(PAGE_LEN)] {
            if self.held.get(page).is_some_and(Option::is_some) {
                self.lacking_up_to(page).into_iter().rev().for_each(|page| _ = self.offer(backend, page));
                self.leave_line(page);
                self.held[page] = None;
            }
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
        if !self.archive.contains(key) {
            return false;
        }
        if !self.archive.load(key, &mut self.buffer) {
            table.first_damaged = Some(index);
            return false;
        }
        self.vacate(backend, table, rows.clone());
        if let Err(error) = backend.import_page(PageKind::Tokens, table.pages[index], &self.buffer) {
            tracing::debug!("a stored page is computed again: {error}");
            // The rows that the page had from memory may be lost.
            table.computed = rows.start;
            return false;
        }
        pages.advance(table, content, rows.end.min(reusable) - table.computed);
        true
    }

    /// The page and those before it that the archive lacks, the last first. None if one of them cannot be had.
    fn lacking_up_to(&mut self, page: PageId) -> Vec<PageId> {
        let (mut lacking, mut next) = (Vec::new(), self.held[page].map(|held| (page, held.key)));
        while let Some((page, key)) = next {
            let held = self.held[page].filter(|held| held.key == key);
            if !held.is_some_and(|held| held.is_suspect) && self.archive.contains(key) {
                break;
            }
            let Some(held) = held.filter(|held| held.offers < MAX_OFFERS) else { return Vec::new() };
            lacking.push(page);
            next = held.previous;
        }
        lacking
    }

    /// True if the archive lacked the page.
    fn offer(&mut self, backend: &mut dyn Backend, page: PageId) -> bool {
        self.leave_line(page);
        let Some(held) = &mut self.held[page] else { return false };
        if !held.is_wanted_by(&mut *self.archive) {
            return false;
        }
        (held.offers, held.is_suspect) = (held.offers + 1, false);
        let mut bytes = vec![0; self.buffer.len()];
        match backend.export_page(PageKind::Tokens, page, &mut bytes) {
            Ok(()) => self.archive.store(held.key, held.previous.map(|(_, key)| key), bytes),
            Err(error) => tracing::debug!("a page is not stored: {error}"),
        }
        true
    }

    fn leave_line(&mut self, page: PageId) {
        if self.held[page].as_mut().is_some_and(|held| std::mem::take(&mut held.is_unsaved)) {
            self.unsaved.retain(|&other| other != page);
        }
    }
}

impl Held {
    fn is_wanted_by(&mut self, archive: &mut dyn Archive) -> bool {
        let is_there = !self.is_suspect && archive.contains(self.key);
        if is_there {
            self.offers = 0;
        }
        !is_there && self.offers < MAX_OFFERS
    }
}
