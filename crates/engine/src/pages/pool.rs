//! The pages of one kind, and which of them goes when another is needed.
//!
//! A page that no sequence uses stays filed. Idle ones go first, the least recently used first. Those of snapshots are
//! kept apart, each until the rank of the latest to leave has risen by its worth: the costly outlast many of the cheap,
//! but none stays for ever. That is the policy known as GreedyDual.

use std::collections::BTreeMap;

use chaski_graph::PageId;

use super::marks::Worth;
use crate::PageKey;
use crate::content::Entry;

/// What a page follows, and then its rows. Labels are ordered, so the one that shares the longest start with another is
/// next to it.
pub type Label = (PageKey, Vec<Entry>);
/// A page's rank and time of last use. The lowest goes first.
type Turn = (u64, u64);

#[derive(Default)]
struct Page {
    users: usize,
    label: Option<Label>,
    worth: Worth,
    /// While it has no users.
    turn: Turn,
}

#[derive(Default)]
pub struct Pool {
    capacity: usize,
    /// The pool grows only while it has fewer idle pages than this. Above zero.
    most_idle: usize,
    most_kept: usize,
    pages: Vec<Page>,
    index: BTreeMap<Label, PageId>,
    /// Pages that hold nothing of use.
    blank: Vec<PageId>,
    idle: BTreeMap<Turn, PageId>,
    kept: BTreeMap<Turn, PageId>,
    /// The rank of the latest page that was no longer kept.
    floor: u64,
    time: u64,
}

impl Pool {
    pub fn new(capacity: usize, most_idle: usize, most_kept: usize) -> Self {
        Self { capacity, most_idle, most_kept, ..Self::default() }
    }

    pub fn in_use(&self) -> usize {
        self.pages.len() - self.blank.len() - self.idle.len() - self.kept.len()
    }

    pub fn committed(&self) -> usize {
        self.pages.len()
    }

    /// How many more pages can be allocated.
    pub fn available(&self) -> usize {
        self.capacity - self.in_use()
    }

    pub fn worth(&self, page: PageId) -> Worth {
        self.pages[page].worth
    }

    pub fn get(&self, label: &Label) -> Option<PageId> {
        self.index.get(label).copied()
    }

    /// The page after the label's prefix that shares the longest start with it, after that length.
    pub fn closest(&self, label @ (prefix, entries): &Label) -> Option<(usize, PageId)> {
        let neighbours = [self.index.range(label..).next(), self.index.range(..label).next_back()];
        let siblings = neighbours.into_iter().flatten().filter(|((parent, _), _)| parent == prefix);
        let shared = |held: &[Entry]| held.iter().zip(entries).take_while(|(held, entry)| held == entry).count();
        let matches = siblings.map(|((_, held), &page)| (shared(held), page));
        matches.filter(|(shared, _)| *shared > 0).max_by_key(|(shared, _)| *shared)
    }

    /// The pages whose whole label is a start of this one, each after its length. The shortest comes first.
    pub fn within<'a>(&'a self, label @ (prefix, entries): &'a Label) -> impl Iterator<Item = (usize, PageId)> {
        let siblings = self.index.range(&(*prefix, Vec::new())..=label);
        siblings.filter(|((_, held), _)| entries.starts_with(held)).map(|((_, held), &page)| (held.len(), page))
    }

    /// Files a page that is in use, unless a twin of it is filed already. Returns the one that is.
    pub fn file(&mut self, page: PageId, label: Label) -> PageId {
        if self.pages[page].label.as_ref() == Some(&label) {
            return page;
        }
        self.unfile(page);
        *self.index.entry(label).or_insert_with_key(|label| {
            self.pages[page].label = Some(label.clone());
            page
        })
    }

    /// Gives a filed page a new worth, which counts as a use.
    pub fn value(&mut self, page: PageId, worth: Worth) {
        if let Some(worth) = worth.replacing(self.pages[page].worth) {
            self.acquire(page);
            self.pages[page].worth = worth;
            self.release(page);
        }
    }

    /// Releases a page that holds what the label says.
    pub fn give_back(&mut self, page: PageId, label: Label, worth: Worth) {
        let filed = self.file(page, label);
        self.value(filed, worth);
        self.release(page);
    }

    /// A page for one user, with any content.
    pub fn allocate(&mut self) -> Option<PageId> {
        self.allocate_spare().or_else(|| {
            self.keep_one_less();
            self.allocate_spare()
        })
    }

    /// The same, unless that would cost a snapshot.
    pub fn allocate_spare(&mut self) -> Option<PageId> {
        if self.blank.is_empty() && self.idle.len() < self.most_idle && self.pages.len() < self.capacity {
            self.blank.push(self.pages.len());
            self.pages.push(Page::default());
        }
        let page = self.blank.pop().or_else(|| self.idle.values().next().copied())?;
        Some(self.reclaim(page))
    }

    /// A page to copy `source` to. It is the source itself, if that is the next to go.
    pub fn allocate_for(&mut self, source: PageId) -> Option<PageId> {
        // Being copied is a use too.
        self.acquire(source);
        self.release(source);
        self.allocate()
    }

    /// The same, for writing after its first `rows`. One that is only added to, as by a chat's next turn, is taken over.
    pub fn allocate_after(&mut self, source: PageId, rows: usize) -> Option<PageId> {
        let Page { users, label, .. } = &self.pages[source];
        let is_added_to = *users == 0 && label.as_ref().is_some_and(|(_, held)| held.len() == rows);
        if is_added_to { Some(self.reclaim(source)) } else { self.allocate_for(source) }
    }

    pub fn acquire(&mut self, page: PageId) {
        let Page { users, turn, .. } = &mut self.pages[page];
        *users += 1;
        self.idle.remove(turn).or_else(|| self.kept.remove(turn));
    }

    pub fn release(&mut self, id: PageId) {
        let page = &mut self.pages[id];
        page.users -= 1;
        match (page.users, &page.label, page.worth.value) {
            (1.., ..) => {}
            (_, None, _) => self.blank.push(id),
            (.., 0) => self.make_idle(id),
            (.., worth) => {
                self.time += 1;
                page.turn = (self.floor + u64::from(worth), self.time);
                self.kept.insert(page.turn, id);
                if self.kept.len() > self.most_kept {
                    self.keep_one_less();
                }
            }
        }
    }

    fn keep_one_less(&mut self) {
        if let Some(((rank, _), page)) = self.kept.pop_first() {
            self.floor = rank;
            self.make_idle(page);
        }
    }

    fn make_idle(&mut self, page: PageId) {
        self.time += 1;
        self.pages[page].turn = (0, self.time);
        self.idle.insert((0, self.time), page);
    }

    /// Takes a page that has no users out of the index, for one user to write to.
    fn reclaim(&mut self, page: PageId) -> PageId {
        self.unfile(page);
        self.acquire(page);
        self.pages[page].worth = Worth::default();
        page
    }

    fn unfile(&mut self, page: PageId) {
        if let Some(label) = self.pages[page].label.take() {
            self.index.remove(&label);
        }
    }
}
