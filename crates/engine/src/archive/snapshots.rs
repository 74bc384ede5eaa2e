//! Snapshots in an archive. One is some pages beside its sequence's full token pages: the state, the window's pages and
//! a token page that is not full. Each is stored under its own key, so snapshots share what they can.

use chaski_graph::{Backend, PAGE_LEN, PageKind};

use super::{Archiver, PageKey};
use crate::StateLimits;
use crate::content::Content;
use crate::job::Job;
use crate::pages::{Label, Pages};
use crate::store::{Store, Table};

/// A job that has failed to restore so many snapshots computes its prompt.
const MAX_FAILURES: u8 = 4;

/// A page, by its kind and the number of rows up to its end.
type Part = (PageKind, usize);

/// A snapshot on its way into a table.
pub struct Restoration {
    len: usize,
    /// The last is next.
    parts: Vec<Part>,
}

/// A part that the archive has yet to be offered. The cache keeps snapshots long enough, so nothing waits for it.
pub struct Unsaved {
    kind: PageKind,
    label: Label,
    key: PageKey,
    previous: Option<PageKey>,
}

/// Those of the snapshot after `len` tokens, from page `first` on. The ones that no other snapshot has come first.
fn parts(states: StateLimits, len: usize, first: usize) -> impl Iterator<Item = Part> {
    let ends = [(PageKind::State, states.is_recurrent), (PageKind::Tokens, !len.is_multiple_of(PAGE_LEN))];
    let window = states.first_window_page(len).max(first)..if states.window > 0 { len.div_ceil(PAGE_LEN) } else { 0 };
    let ends = ends.into_iter().filter_map(move |(kind, is_there)| is_there.then_some((kind, len)));
    ends.chain(window.rev().map(move |page| (PageKind::Window, len.min((page + 1) * PAGE_LEN))))
}

impl Archiver {
    /// Lines up the snapshots that a job has taken since the last call, and the one at its end if it `stops`.
    pub(super) fn note_snapshots(&mut self, job: &mut Job, stops: bool) {
        let Job { table, content, filing, .. } = job;
        let marks = table.marks.after(filing.seen_len..table.computed).iter();
        let end = (stops && self.states.needs_snapshots()).then_some((table.computed, true));
        for (len, is_major) in marks.map(|mark| (mark.len, mark.worth.is_major())).chain(end) {
            // They are large, and a prompt from the archive may cost the rest of a page anyway.
            let is_due =
                len >= filing.saved_len + PAGE_LEN && (is_major || len >= 2 * filing.saved_len.max(filing.start));
            if is_due && !table.is_lost {
                filing.saved_len = len;
                self.unsaved_parts.extend(parts(self.states, len, 0).map(|(kind, end)| Unsaved {
                    kind,
                    label: table.label(content, end),
                    key: table.keys.of(content, kind, end),
                    previous: table.keys.previous(end / PAGE_LEN),
                }));
            }
        }
        filing.seen_len = table.computed;
    }

    /// The keys of a table's full pages, and among them those of its chief snapshots that the archive has.
    pub(super) fn keys_in_use(&mut self, table: &Table, content: &Content) -> Vec<PageKey> {
        let pages = (1..=table.filed).map(|count| (PageKind::Tokens, count * PAGE_LEN));
        let marks = table.marks.after(0..table.computed).iter().filter(|mark| mark.worth.is_major());
        let key = |(kind, end)| table.keys.of(content, kind, end);
        let held =
            marks.flat_map(|mark| parts(self.states, mark.len, 0)).filter(|&part| self.archive.contains(key(part)));
        let mut parts = Vec::from_iter(pages.chain(held));
        parts.sort_unstable_by_key(|&(kind, end)| (end, kind));
        parts.dedup();
        parts.into_iter().map(key).collect()
    }

    /// Offers the next part in line. True if the archive lacked it.
    pub(super) fn save_part(&mut self, backend: &mut dyn Backend, pages: &Pages) -> bool {
        let Some(Unsaved { kind, label, key, previous }) = self.unsaved_parts.pop_front() else { return false };
        let page = pages.find(kind, &label).filter(|_| !self.archive.contains(key));
        page.map(|page| self.export(backend, (kind, page), key, previous)).is_some()
    }

    /// Gives a job the next page of the latest snapshot that the archive has for it. True if there may be more to come.
    /// After a failure the job is lost, and finds an earlier one when it starts again.
    pub(super) fn restore_part(&mut self, backend: &mut dyn Backend, pages: &mut Pages, job: &mut Job) -> bool {
        let restoration = job.filing.restoration.take().or_else(|| self.begin_restoring(pages, job));
        let Some(Restoration { len, mut parts }) = restoration else { return false };
        let (kind, end) = parts.pop().expect("one that is done is not put back");
        if !self.import(backend, job, kind, end) {
            job.failed_restorations += 1;
            return false;
        }
        if !parts.is_empty() {
            job.filing.restoration = Some(Restoration { len, parts });
            return true;
        }
        // Memory gets the snapshot too, for the other prompts that need it.
        let table = &mut job.table;
        table.is_lost = false;
        table.marks.add(len);
        pages.hold(table, len);
        if table.make_copies(backend).is_ok() {
            pages.advance(table, &job.content, len - table.computed);
            (job.filing.seen_len, job.filing.saved_len) = (len, len);
        }
        job.failed_restorations += u8::from(table.is_lost);
        false
    }

    fn begin_restoring(&mut self, pages: &mut Pages, job: &mut Job) -> Option<Restoration> {
        let reusable = if job.failed_restorations < MAX_FAILURES { job.reusable() } else { 0 };
        let Job { table, content, .. } = job;
        let (first, mut stored) = (table.filed, table.filed);
        table.keys.extend_to(content, reusable / PAGE_LEN);
        while stored < reusable / PAGE_LEN && self.archive.contains(table.keys.0[stored]) {
            stored += 1;
        }
        // Each place that is tried in vain is a token to compute, which takes far longer.
        let is_stored = |&len: &usize| {
            parts(self.states, len, first).all(|(kind, end)| self.archive.contains(table.keys.of(content, kind, end)))
        };
        let len = (table.computed + 1..=reusable.min((stored + 1) * PAGE_LEN - 1)).rfind(is_stored)?;
        let full = (first + 1..=len / PAGE_LEN).rev().map(|count| (PageKind::Tokens, count * PAGE_LEN));
        let parts = Vec::from_iter(parts(self.states, len, first).chain(full));
        let has_pages = pages.skip_to(table, content, len);
        job.failed_restorations += u8::from(!has_pages);
        has_pages.then_some(Restoration { len, parts })
    }
}
