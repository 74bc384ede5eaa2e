//! Hands out the cache's pages, and remembers what they hold so that a prompt's start is computed only once.
//!
//! Each kind of page has a pool, in which a page is filed under all that came before its end. A prompt goes on from the
//! latest place for which every pool has what is needed: all token pages, the window's pages just before it, and the
//! state just there. [`Marks`] say at which places the last two are worth keeping.

mod marks;
mod opening;
mod pool;

use chaski_graph::{PAGE_LEN, PageId, PageKind, Snapshot};

pub use self::marks::Marks;
use self::marks::Worth;
pub use self::pool::Label;
use self::pool::Pool;
use crate::Limits;
use crate::content::Content;
use crate::store::{Store, Table};

const TOKENS: usize = PageKind::Tokens as usize;
const WINDOW: usize = PageKind::Window as usize;
const STATE: usize = PageKind::State as usize;

/// The pages behind windows that are worth new memory. With them, a prompt that has just run can be left anywhere
/// near its end.
const PASSED_PAGES: usize = 16;

pub struct Pages {
    limits: Limits,
    pools: [Pool; 3],
    /// The tables that have a state.
    sequences: usize,
}

impl Pages {
    pub fn new(limits: Limits) -> Self {
        let (states, [tokens, window, state]) = (limits.states, limits.pages());
        let spare = limits.spare_len / PAGE_LEN + 1;
        let window = match states.window < limits.context_len {
            true => Pool::new(window, PASSED_PAGES, states.kept_window_pages()),
            false => Pool::new(window, spare, 0),
        };
        Self {
            limits,
            pools: [Pool::new(tokens, spare, 0), window, Pool::new(state, 1, states.snapshots)],
            sequences: 0,
        }
    }

    /// The page that holds what the label says.
    pub fn find(&self, kind: PageKind, label: &Label) -> Option<PageId> {
        match kind {
            PageKind::State => self.pools[STATE].get(label),
            _ => self.pools[kind as usize]
                .closest(label)
                .filter(|(rows, _)| *rows == label.1.len())
                .map(|(_, page)| page),
        }
    }

    /// Copies the state of a table that has run over `len` tokens, so that it can be taken back there. False if there is
    /// no page to spare.
    pub fn hold(&mut self, table: &mut Table, len: usize) -> bool {
        let is_held = table.snapshots.last().is_some_and(|snapshot| snapshot.len == len);
        let Some(state) = table.state.filter(|_| !is_held) else { return true };
        let Some(page) = self.pools[STATE].allocate_spare() else { return false };
        table.copies.push((PageKind::State, [state, page]));
        table.snapshots.push(Snapshot { len, page });
        true
    }

    /// Gives a table the pages for going on from `len`, which the caller is to fill. It is lost until then. False if
    /// there are too few.
    pub fn skip_to(&mut self, table: &mut Table, content: &Content, len: usize) -> bool {
        table.lose_end();
        self.pass(table, content, self.limits.states.first_window_page(len));
        self.reserve(table, len) == len
    }

    /// Files the snapshots at marks, and takes the state back if it has run too far.
    fn settle_states(&mut self, table: &mut Table, content: &Content) {
        for Snapshot { len, mut page } in std::mem::take(&mut table.snapshots) {
            let mut worth = table.marks.at(len).filter(|_| len <= table.computed && !table.is_lost);
            if let Some(state) = table.state.as_mut().filter(|_| len == table.computed && len < table.reached) {
                std::mem::swap(state, &mut page);
                worth = None;
            }
            match worth {
                Some(worth) => self.pools[STATE].give_back(page, table.label(content, len), worth),
                None => self.pools[STATE].release(page),
            }
        }
        table.reached = table.computed;
    }

    /// Gives back the window's pages before the `first`.
    fn pass(&mut self, table: &mut Table, content: &Content, first: usize) {
        if self.limits.states.window > 0 {
            (table.passed..first.min(table.window_pages.len()))
                .for_each(|index| self.give_back(WINDOW, table, content, index));
            table.passed = first;
            table.window_pages.resize(table.window_pages.len().max(first), 0);
        }
    }

    fn give_back(&mut self, kind: usize, table: &Table, content: &Content, index: usize) {
        let (page, worth) = match kind {
            TOKENS => (table.pages[index], Worth::default()),
            _ => (table.window_pages[index], table.marks.window_worth(index, self.limits.states.window)),
        };
        match table.computed.min((index + 1) * PAGE_LEN) {
            end if end > index * PAGE_LEN => self.pools[kind].give_back(page, table.label(content, end), worth),
            _ => self.pools[kind].release(page),
        }
    }
}

impl Store for Pages {
    fn in_use(&self, kind: PageKind) -> usize {
        self.pools[kind as usize].in_use()
    }

    fn committed(&self, kind: PageKind) -> usize {
        self.pools[kind as usize].committed()
    }

    fn open(&mut self, content: &Content, reusable: usize) -> Option<Table> {
        self.open_table(content, reusable)
    }

    fn reserve(&mut self, table: &mut Table, mut len: usize) -> usize {
        let lanes = [&mut table.pages, &mut table.window_pages].into_iter().zip(&mut self.pools);
        for (pages, pool) in lanes.take(1 + usize::from(self.limits.states.window > 0)) {
            let lacking = len.div_ceil(PAGE_LEN).saturating_sub(pages.len());
            pages.extend((0..lacking).map_while(|_| pool.allocate()));
            len = len.min(pages.len() * PAGE_LEN);
        }
        len
    }

    fn prepare(&mut self, table: &mut Table, sure: usize, len: usize) -> usize {
        let (mut len, pool) = (self.reserve(table, len), &mut self.pools[STATE]);
        if table.state.is_some() {
            let first = table.snapshots.len();
            // If pages are short, the later marks get them.
            for mark in table.marks.after(table.reached..sure.min(len)).iter().rev() {
                let page = if mark.worth.is_major() { pool.allocate() } else { pool.allocate_spare() };
                page.into_iter().for_each(|page| table.snapshots.insert(first, Snapshot { len: mark.len, page }));
            }
            // No draft passes a mark, since the copy of the state there could be needed to take the draft back.
            if let Some(mark) = table.marks.after(sure.saturating_sub(1)..len).first() {
                len = len.min(sure.max(mark.len - 1));
            }
            for undone in sure..len {
                if table.snapshots.last().is_none_or(|snapshot| snapshot.len < undone) {
                    let Some(page) = pool.allocate_spare() else {
                        len = undone;
                        break;
                    };
                    table.snapshots.push(Snapshot { len: undone, page });
                }
            }
        }
        table.reached = len;
        len
    }

    /// Pages that this fills can be shared at once, and so can one that a snapshot ends in.
    fn advance(&mut self, table: &mut Table, content: &Content, count: usize) {
        let has_mark = !table.marks.after(table.computed..table.computed + count).is_empty();
        table.computed += count;
        let full = table.computed / PAGE_LEN;
        table.keys.extend_to(content, full);
        for index in
            std::mem::replace(&mut table.filed, full)..if has_mark { table.computed.div_ceil(PAGE_LEN) } else { full }
        {
            let label = table.label(content, table.computed.min((index + 1) * PAGE_LEN));
            if let Some(&page) = table.window_pages.get(index).filter(|_| index >= table.passed) {
                self.pools[WINDOW].file(page, label.clone());
            }
            self.pools[TOKENS].file(table.pages[index], label);
        }
        self.settle_states(table, content);
        self.pass(table, content, self.limits.states.first_window_page(table.computed));
    }

    fn close(&mut self, mut table: Table, content: &Content) {
        self.settle_states(&mut table, content);
        // A text that was read to its end for a vector does not go on.
        let goes_on = !table.is_lost && (table.computed < content.len() || !content.boundaries.is_empty());
        if goes_on {
            table.marks.add(table.computed);
        }
        if let Some(state) = table.state {
            match table.marks.at(table.computed).filter(|_| goes_on) {
                Some(worth) => self.pools[STATE].give_back(state, table.label(content, table.computed), worth),
                None => self.pools[STATE].release(state),
            }
            self.sequences -= 1;
        }
        // The last page goes idle first, so that a sequence is evicted from its end.
        (table.passed..table.window_pages.len()).rev().for_each(|index| self.give_back(WINDOW, &table, content, index));
        (0..table.pages.len()).rev().for_each(|index| self.give_back(TOKENS, &table, content, index));
    }

    fn paged(&mut self) -> Option<&mut Self> {
        Some(self)
    }
}
