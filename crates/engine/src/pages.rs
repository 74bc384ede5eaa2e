//! Hands out the cache's pages, and remembers what they hold so that a prompt's start is computed only once.
//!
//! Computed pages form a tree: each is filed under its predecessor, the adapters' scales, and its own tokens or media.
//! The index is ordered, so the page that shares the longest start with some tokens is next to where those tokens would go.
//! Pages that no sequence uses stay filed until they are needed, and go least recently used first.

use std::collections::BTreeMap;
use std::ops::Range;

use chaski_graph::{PAGE_LEN, PageId};

use crate::content::{Content, Entry};
use crate::store::{Store, Table};

/// Stands for all tokens up to the end of a filed page. Unlike a [`PageId`], it is never used again.
type Prefix = u64;
/// What a page follows, with the bits of its scales, and then its rows.
type Key = ((Prefix, Vec<u32>), Vec<Entry>);

fn key(table: &Table, content: &Content, rows: Range<usize>) -> Key {
    ((table.prefix, content.scales.bits()), content.entries(rows).collect())
}

#[derive(Default)]
struct Page {
    users: usize,
    key: Option<Key>,
    /// Its key in `idle`, while it has no users.
    idle_since: u64,
}

pub struct Pages {
    capacity: usize,
    /// The pool does not grow while it has more idle pages than this.
    spare: usize,
    pages: Vec<Page>,
    index: BTreeMap<Key, (PageId, Prefix)>,
    /// Pages that hold nothing of use.
    blank: Vec<PageId>,
    /// Filed pages without users, the oldest first.
    idle: BTreeMap<u64, PageId>,
    /// The source of prefixes and times. Zero is the empty prefix.
    counter: u64,
}

impl Pages {
    pub fn new(capacity: usize, spare: usize) -> Self {
        Self {
            capacity,
            spare,
            pages: vec![],
            index: BTreeMap::new(),
            blank: vec![],
            idle: BTreeMap::new(),
            counter: 0,
        }
    }

    /// The page after the key's prefix that shares the longest start with it, with that length and its own prefix.
    fn closest(&self, key @ (prefix, entries): &Key) -> Option<(usize, PageId, Prefix)> {
        let neighbours = [self.index.range(key..).next(), self.index.range(..key).next_back()];
        let siblings = neighbours.into_iter().flatten().filter(|((parent, _), _)| parent == prefix);
        let shared = |held: &[Entry]| held.iter().zip(entries).take_while(|(held, entry)| held == entry).count();
        let matches = siblings.map(|((_, held), &(page, prefix))| (shared(held), page, prefix));
        matches.filter(|(shared, ..)| *shared > 0).max_by_key(|(shared, ..)| *shared)
    }

    /// Files the table's next page, unless a twin of it is filed already.
    fn file(&mut self, table: &Table, content: &Content) -> Prefix {
        let rows = table.filed * PAGE_LEN..table.computed.min((table.filed + 1) * PAGE_LEN);
        let filed = self.index.entry(key(table, content, rows)).or_insert_with_key(|key| {
            let page = table.pages[table.filed];
            self.pages[page].key = Some(key.clone());
            self.counter += 1;
            (page, self.counter)
        });
        filed.1
    }

    /// A page for one user, with any content.
    fn allocate(&mut self) -> Option<PageId> {
        if self.blank.is_empty() && self.idle.len() <= self.spare && self.pages.len() < self.capacity {
            self.blank.push(self.pages.len());
            self.pages.push(Page::default());
        }
        let page = self.blank.pop().or_else(|| self.idle.values().next().copied())?;
        Some(self.reclaim(page))
    }

    /// Takes a page that has no users out of the index, for one user to write to.
    fn reclaim(&mut self, page: PageId) -> PageId {
        if let Some(key) = self.pages[page].key.take() {
            self.index.remove(&key);
        }
        self.acquire(page);
        page
    }

    fn acquire(&mut self, page: PageId) {
        self.idle.remove(&self.pages[page].idle_since);
        self.pages[page].users += 1;
    }

    fn release(&mut self, id: PageId) {
        let page = &mut self.pages[id];
        page.users -= 1;
        if page.users == 0 && page.key.is_some() {
            self.counter += 1;
            page.idle_since = self.counter;
            self.idle.insert(self.counter, id);
        } else if page.users == 0 {
            self.blank.push(id);
        }
    }
}

impl Store for Pages {
    fn in_use(&self) -> usize {
        self.pages.len() - self.blank.len() - self.idle.len()
    }

    fn committed(&self) -> usize {
        self.pages.len()
    }

    fn open(&mut self, content: &Content, reusable: usize) -> Option<(Table, Option<[PageId; 2]>)> {
        let mut table = Table::default();
        let mut partial = None;
        for start in (0..reusable).step_by(PAGE_LEN) {
            match self.closest(&key(&table, content, start..reusable.min(start + PAGE_LEN))) {
                Some((PAGE_LEN, page, prefix)) => {
                    self.acquire(page);
                    table.pages.push(page);
                    (table.computed, table.filed, table.prefix) = (table.computed + PAGE_LEN, table.filed + 1, prefix);
                }
                found => {
                    partial = found;
                    break;
                }
            }
        }
        if content.len().div_ceil(PAGE_LEN) - table.pages.len() > self.capacity - self.in_use() {
            self.close(table, content);
            return None;
        }

        let mut copy = None;
        if let Some((shared, source, _)) = partial {
            // A page that we only add to, as the next turn of a chat does, is taken over.
            let extends = self.pages[source].key.as_ref().is_some_and(|(_, held)| held.len() == shared);
            // Being copied is a use too.
            self.acquire(source);
            self.release(source);
            let own = if extends { self.reclaim(source) } else { self.allocate()? };
            copy = (own != source).then_some([source, own]);
            table.pages.push(own);
            table.computed += shared;
        }
        self.reserve(&mut table, content.len());
        Some((table, copy))
    }

    fn reserve(&mut self, table: &mut Table, len: usize) -> bool {
        while table.pages.len() * PAGE_LEN < len {
            let Some(page) = self.allocate() else { return false };
            table.pages.push(page);
        }
        true
    }

    /// Pages that this fills can be shared at once.
    fn advance(&mut self, table: &mut Table, content: &Content, count: usize) {
        table.computed += count;
        while (table.filed + 1) * PAGE_LEN <= table.computed {
            table.prefix = self.file(table, content);
            table.filed += 1;
        }
    }

    fn close(&mut self, table: Table, content: &Content) {
        if table.filed * PAGE_LEN < table.computed {
            self.file(&table, content);
        }
        // The last page goes idle first, so that a sequence is evicted from its end.
        table.pages.into_iter().rev().for_each(|page| self.release(page));
    }
}
