//! Moves pages between a back end and an archive.

use std::collections::VecDeque;
use std::ops::Range;

use chaski_graph::{Backend, PAGE_LEN, PageId, PageKind};

use super::snapshots::{Restoration, Unsaved};
use super::{Archive, PageKey};
use crate::StateLimits;
use crate::job::Job;
use crate::pages::Pages;
use crate::store::{Store, Table};

/// A page that the archive still lacks after so many offers is one that it cannot take, at least until the next use.
const MAX_OFFERS: u8 = 2;

pub struct Archiver {
    pub(super) archive: Box<dyn Archive>,
    pub(super) states: StateLimits,
    /// By kind.
    page_bytes: [usize; 3],
    buffer: Vec<u8>,
    /// What each full token page of a reply holds, until it is written to again.
    held: Vec<Option<Held>>,
    /// Pages that the archive has yet to be offered, each after the one before it in its sequence.
    unsaved: VecDeque<PageId>,
    /// They come after those, without which they are of no use.
    pub(super) unsaved_parts: VecDeque<Unsaved>,
}

/// How far the archiver has come with a running job.
#[derive(Default)]
pub struct Filing {
    /// How many of its pages it knows to be full.
    noted: usize,
    /// How many tokens the job had from memory.
    pub(super) start: usize,
    /// How many tokens it has looked through for snapshots.
    pub(super) seen_len: usize,
    /// Where the latest that it has lined up is.
    pub(super) saved_len: usize,
    pub restoration: Option<Restoration>,
}

impl Filing {
    /// For a job that has this many tokens from memory.
    pub fn after(start: usize) -> Self {
        Self { start, seen_len: start, ..Self::default() }
    }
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
    pub fn new(archive: Box<dyn Archive>, page_bytes: [usize; 3], states: StateLimits) -> Self {
        let (buffer, held, unsaved, unsaved_parts) = Default::default();
        Self { archive, states, page_bytes, buffer, held, unsaved, unsaved_parts }
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty() || !self.unsaved_parts.is_empty()
    }

    /// Lines up a job's full pages that the archive lacks, and its snapshots.
    pub fn note_filled(&mut self, job: &mut Job) {
        if !job.is_archived() || job.table.is_lost {
            return;
        }
        self.note_snapshots(job, false);
        let Job { table: Table { pages, keys, filed, .. }, filing, first_damaged, .. } = job;
        let keys = &keys.0;
        for index in std::mem::replace(&mut filing.noted, *filed)..*filed {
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
    pub fn note_stopped(&mut self, job: &mut Job) {
        if job.filing.noted > 0 {
            self.note_snapshots(job, true);
            let keys = self.keys_in_use(&job.table, &job.content);
            self.archive.touch(&keys);
        }
    }

    /// Hands over up to `most` pages, for as long as that takes no waiting. Returns how many.
    pub fn save_ready(&mut self, backend: &mut dyn Backend, pages: &Pages, most: usize) -> usize {
        let mut saved = 0;
        while saved < most && self.has_unsaved() && self.archive.has_room() {
            saved += usize::from(self.save_next(backend, pages));
        }
        saved
    }

    /// Offers the next page in line, however long the archive takes to make room. True if it lacked that page.
    pub fn save_next(&mut self, backend: &mut dyn Backend, pages: &Pages) -> bool {
        match self.unsaved.front() {
            Some(&page) => self.offer(backend, page),
            None => self.save_part(backend, pages),
        }
    }

    pub fn save_all(&mut self, backend: &mut dyn Backend, pages: &Pages) {
        while self.has_unsaved() {
            self.save_next(backend, pages);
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

    /// Gives a job its next page from the archive. True if there may be more to come.
    pub fn restore_next(&mut self, backend: &mut dyn Backend, pages: &mut Pages, job: &mut Job) -> bool {
        if self.states.needs_snapshots() {
            return self.restore_part(backend, pages, job);
        }
        let (reusable, count) = (job.reusable(), job.table.filed + 1);
        if job.table.computed >= reusable || count * PAGE_LEN > job.content.len() {
            return false;
        }
        job.table.keys.extend_to(&job.content, count);
        let is_there = self.archive.contains(job.table.keys.0[count - 1])
            && self.import(backend, job, PageKind::Tokens, count * PAGE_LEN);
        if is_there {
            let rows = reusable.min(count * PAGE_LEN) - job.table.computed;
            pages.advance(&mut job.table, &job.content, rows);
        }
        is_there
    }

    /// Fills the job's page that ends after `len` rows, if it can.
    pub(super) fn import(&mut self, backend: &mut dyn Backend, job: &mut Job, kind: PageKind, len: usize) -> bool {
        let (table, index) = (&mut job.table, (len - 1) / PAGE_LEN);
        self.buffer.resize(self.page_bytes[kind as usize], 0);
        if !self.archive.load(table.keys.of(&job.content, kind, len), &mut self.buffer) {
            job.first_damaged = job.first_damaged.or((kind == PageKind::Tokens).then_some(index));
            return false;
        }
        let page = match kind {
            PageKind::Tokens => {
                self.vacate(backend, table, len - 1..len);
                table.pages[index]
            }
            PageKind::Window => table.window_pages[index],
            PageKind::State => table.state.expect("only a recurrent model has such parts"),
        };
        let outcome = backend.import_page(kind, page, &self.buffer).inspect_err(|error| {
            tracing::debug!("a stored page is computed again: {error}");
            // The rows that the page had from memory may be lost.
            table.computed = table.filed * PAGE_LEN;
        });
        outcome.is_ok()
    }

    pub(super) fn export(
        &mut self,
        backend: &mut dyn Backend,
        (kind, page): (PageKind, PageId),
        key: PageKey,
        previous: Option<PageKey>,
    ) {
        let mut bytes = vec![0; self.page_bytes[kind as usize]];
        match backend.export_page(kind, page, &mut bytes) {
            Ok(()) => self.archive.store(key, previous, bytes),
            Err(error) => tracing::debug!("a page is not stored: {error}"),
        }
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
        let (key, previous) = (held.key, held.previous.map(|(_, key)| key));
        self.export(backend, (PageKind::Tokens, page), key, previous);
        true
    }

    fn leave_line(&mut self, page: PageId) {
        if self.held[page].as_mut().is_some_and(|held| std::mem::take(&mut held.is_unsaved))
            && let Some(place) = self.unsaved.iter().position(|&other| other == page)
        {
            // It is mostly the first, so saving a long line does not go through the line for each page.
            self.unsaved.remove(place);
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
