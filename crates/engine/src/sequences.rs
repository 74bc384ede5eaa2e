//! The store for a back end that [has no pages](chaski_graph::Backend::has_pages). Finished sequences are kept whole, for
//! a prompt that starts with all of one, as the next turn of a chat does.

use std::collections::VecDeque;

use chaski_graph::{PAGE_LEN, PageId, PageKind};

use crate::content::{Content, Entry};
use crate::scales::Scales;
use crate::store::{Store, Table};

pub struct Sequences {
    capacity: usize,
    /// The pool does not grow while more pages than this are kept.
    spare: usize,
    committed: usize,
    /// The last is used first.
    blank: Vec<PageId>,
    /// The oldest first.
    kept: VecDeque<Kept>,
}

#[derive(Default)]
struct Kept {
    entries: Vec<Entry>,
    scales: Scales,
    pages: Vec<PageId>,
}

impl Sequences {
    pub fn new(capacity: usize, spare: usize) -> Self {
        Self { capacity, spare, committed: 0, blank: Vec::new(), kept: VecDeque::new() }
    }

    fn kept_pages(&self) -> usize {
        self.kept.iter().map(|kept| kept.pages.len()).sum()
    }

    fn allocate(&mut self) -> Option<PageId> {
        if self.blank.is_empty() && self.kept_pages() <= self.spare && self.committed < self.capacity {
            self.blank.push(self.committed);
            self.committed += 1;
        } else if self.blank.is_empty() {
            let Kept { pages, .. } = self.kept.pop_front()?;
            self.free(pages);
        }
        self.blank.pop()
    }

    /// The first page is used again first, from which the back end learns that it can drop the sequence.
    fn free(&mut self, pages: Vec<PageId>) {
        self.blank.extend(pages.into_iter().rev());
    }
}

impl Store for Sequences {
    fn in_use(&self, kind: PageKind) -> usize {
        if kind == PageKind::Tokens { self.committed - self.blank.len() - self.kept_pages() } else { 0 }
    }

    fn committed(&self, kind: PageKind) -> usize {
        if kind == PageKind::Tokens { self.committed } else { 0 }
    }

    fn open(&mut self, content: &Content, reusable: usize) -> Option<Table> {
        if content.len().div_ceil(PAGE_LEN) > self.capacity - self.in_use(PageKind::Tokens) {
            return None;
        }
        let starts_it = |Kept { entries, scales, .. }: &Kept| {
            *scales == content.scales
                && entries.len() <= reusable
                && content.entries(0..entries.len()).eq(entries.iter().copied())
        };
        let starts = (0..self.kept.len()).filter(|&index| starts_it(&self.kept[index]));
        let longest = starts.max_by_key(|&index| self.kept[index].entries.len());
        let Kept { entries, pages, .. } = longest.and_then(|index| self.kept.remove(index)).unwrap_or_default();
        let mut table = Table { pages, computed: entries.len(), ..Table::default() };
        self.reserve(&mut table, content.len());
        // All that the back end has of it is one state, which its first page names.
        Some(Table { state: Some(table.pages[0]), ..table })
    }

    fn reserve(&mut self, table: &mut Table, len: usize) -> usize {
        let lacking = len.div_ceil(PAGE_LEN).saturating_sub(table.pages.len());
        table.pages.extend((0..lacking).map_while(|_| self.allocate()));
        len.min(table.pages.len() * PAGE_LEN)
    }

    fn advance(&mut self, table: &mut Table, _: &Content, count: usize) {
        table.computed += count;
    }

    fn close(&mut self, Table { mut pages, computed, is_lost, .. }: Table, content: &Content) {
        let computed = if is_lost { 0 } else { computed };
        self.free(pages.split_off(computed.div_ceil(PAGE_LEN).min(pages.len())));
        if !pages.is_empty() {
            let (entries, scales) = (content.entries(0..computed).collect(), content.scales.clone());
            self.kept.push_back(Kept { entries, scales, pages });
        }
    }
}
