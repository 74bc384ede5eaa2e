//! Finds the latest place from which a prompt can go on, and gives it the pages to do so.

use chaski_graph::{PAGE_LEN, PageId, PageKind};

use super::marks::{Marks, Worth};
use super::{Pages, STATE, TOKENS, WINDOW};
use crate::content::Content;
use crate::store::Table;

/// What the pools hold along a prompt.
#[derive(Default)]
struct Found {
    /// The length of the longest start that token pages hold.
    shared: usize,
    pages: Vec<PageId>,
    /// Beside each of those a window's page, after the number of rows that it has of the prompt.
    window_pages: Vec<Option<(usize, PageId)>>,
    /// In order, each after its length.
    states: Vec<(usize, PageId)>,
}

impl Pages {
    pub(super) fn open_table(&mut self, content: &Content, reusable: usize) -> Option<Table> {
        let (mut table, states) = (Table::default(), self.limits.states);
        if states.is_recurrent && (self.sequences == states.sequences || self.pools[STATE].available() == 0) {
            return None;
        }
        let found = self.find_start(&mut table, content, reusable);
        let (start, state) = self.latest_place(&found);
        (table.filed, table.computed, table.reached) = (start / PAGE_LEN, start, start);
        let mut sources = [found.pages, Vec::new()];
        if states.window > 0 {
            table.passed = states.first_window_page(start);
            sources[WINDOW].extend(found.window_pages.iter().map(|found| found.map_or(0, |(_, page)| page)));
        }

        // A window's pages are reserved only up to its size, after which it lives on those that it gives back.
        let window_len = if states.window > 0 { content.len().min(states.window.max(start + 1)) } else { 0 };
        let lanes = [(TOKENS, 0, content.len()), (WINDOW, table.passed, window_len)];
        let lanes = &lanes[..1 + usize::from(states.window > 0)];
        let shared = |&(kind, first, _): &(usize, usize, usize)| {
            sources[kind][first..start / PAGE_LEN].iter().map(move |&page| (kind, page))
        };
        lanes.iter().flat_map(shared).for_each(|(kind, page)| self.pools[kind].acquire(page));
        if lanes.iter().any(|&(kind, _, len)| len.div_ceil(PAGE_LEN) - table.filed > self.pools[kind].available()) {
            lanes.iter().flat_map(shared).rev().for_each(|(kind, page)| self.pools[kind].release(page));
            return None;
        }

        let window = sources[WINDOW].iter().take(start.div_ceil(PAGE_LEN)).skip(table.passed);
        let mut held = window.map(|&page| (WINDOW, page)).chain(state.map(|page| (STATE, page)));
        let is_foreseen = held.all(|(kind, page)| self.pools[kind].worth(page).is_major());
        table.marks = Marks::plan(content, start, is_foreseen, found.shared, &self.limits);
        self.value_anew(&table.marks, &found.window_pages, &found.states);
        for &(kind, _, len) in lanes {
            let (pool, mut pages) = (&mut self.pools[kind], std::mem::take(&mut sources[kind]));
            pages.truncate(start.div_ceil(PAGE_LEN));
            if let Some(last) = pages.get_mut(table.filed) {
                let own = pool.allocate_after(*last, start % PAGE_LEN).expect("it is available");
                table.copies.push((PageKind::ALL[kind], [std::mem::replace(last, own), own]));
            }
            pages.resize_with(len.div_ceil(PAGE_LEN), || pool.allocate().expect("they are available"));
            *if kind == TOKENS { &mut table.pages } else { &mut table.window_pages } = pages;
        }
        if states.is_recurrent {
            let pool = &mut self.pools[STATE];
            table.state = if let Some(source) = state { pool.allocate_for(source) } else { pool.allocate() };
            let own = table.state.expect("it is available");
            table.copies.extend(state.map(|source| (PageKind::State, [source, own])));
            self.sequences += 1;
        }
        table.copies.retain(|(_, [from, to])| from != to);
        Some(table)
    }

    fn find_start(&self, table: &mut Table, content: &Content, reusable: usize) -> Found {
        let mut found = Found::default();
        while found.shared < reusable && found.shared.is_multiple_of(PAGE_LEN) {
            let start = found.shared;
            table.keys.extend_to(content, start / PAGE_LEN);
            let mut label = table.label(content, reusable.min(start + PAGE_LEN));
            let Some((rows, page)) = self.pools[TOKENS].closest(&label) else { break };
            label.1.truncate(rows);
            found.shared += rows;
            found.pages.push(page);
            found.window_pages.push(self.pools[WINDOW].closest(&label));
            found.states.extend(self.pools[STATE].within(&label).map(|(rows, page)| (start + rows, page)));
        }
        table.keys.extend_to(content, found.shared / PAGE_LEN);
        found
    }

    /// The length of the longest start for which every kind of layer has what it needs, and the state there.
    fn latest_place(&self, found: &Found) -> (usize, Option<PageId>) {
        let states = self.limits.states;
        let has_window = |len: usize| {
            let has_rows = |page: usize| {
                found.window_pages[page].is_some_and(|(rows, _)| rows >= PAGE_LEN.min(len - page * PAGE_LEN))
            };
            states.window == 0 || (states.first_window_page(len)..len.div_ceil(PAGE_LEN)).rev().all(has_rows)
        };
        let latest = match states.is_recurrent {
            true => found.states.iter().rfind(|(len, _)| has_window(*len)).map(|&(len, page)| (len, Some(page))),
            false => (1..=found.shared).rfind(|&len| has_window(len)).map(|len| (len, None)),
        };
        latest.unwrap_or_default()
    }

    /// Gives the snapshots along a sequence the worth that they have to it.
    fn value_anew(&mut self, marks: &Marks, window_pages: &[Option<(usize, PageId)>], states: &[(usize, PageId)]) {
        for (index, found) in window_pages.iter().enumerate().rev() {
            if let Some((_, page)) = *found {
                self.pools[WINDOW].value(page, marks.window_worth(index, self.limits.states.window));
            }
        }
        states.iter().for_each(|&(len, page)| self.pools[STATE].value(page, marks.at(len).unwrap_or(Worth::PASSED)));
    }
}
