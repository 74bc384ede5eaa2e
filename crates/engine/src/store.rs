//! What the scheduler asks of whatever hands out pages.

use chaski_graph::{Backend, PAGE_LEN, PageId, PageKind, Result, Share, Snapshot};

use crate::content::Content;
use crate::key::Keys;
use crate::pages::{Label, Marks};

/// One sequence's pages.
#[derive(Default)]
pub struct Table {
    pub pages: Vec<PageId>,
    pub window_pages: Vec<PageId>,
    /// How many of those it has left behind. Their entries mean nothing.
    pub passed: usize,
    pub state: Option<PageId>,
    /// How many tokens the pages hold.
    pub computed: usize,
    /// How many tokens the state is run over, which is more while some may yet be taken back.
    pub reached: usize,
    /// The copies of the state at places from `computed` on, in order.
    pub snapshots: Vec<Snapshot>,
    /// Whether its state or its window is not what `computed` says, so that it cannot go on.
    pub is_lost: bool,
    /// The copies that must be made before its pages hold what they should.
    pub copies: Vec<(PageKind, [PageId; 2])>,
    /// Where it is worth a snapshot.
    pub marks: Marks,
    /// How many pages are full and filed for others to share.
    pub filed: usize,
    /// At least of those.
    pub keys: Keys,
}

impl Table {
    pub fn make_copies(&mut self, backend: &mut dyn Backend) -> Result<()> {
        let outcome = self.copies.drain(..).try_for_each(|(kind, [from, to])| backend.copy_page(kind, from, to));
        outcome.inspect_err(|_| self.lose_end())
    }

    /// Notes that only its full pages are of use.
    pub fn lose_end(&mut self) {
        (self.computed, self.is_lost) = (self.filed * PAGE_LEN, true);
    }

    /// Its part in a share whose rows come after `past` others.
    pub fn share(&self, past: usize) -> Share<'_> {
        Share {
            past,
            pages: &self.pages,
            window_pages: &self.window_pages,
            state: self.state.unwrap_or(0),
            snapshots: &self.snapshots[self.snapshots.partition_point(|snapshot| snapshot.len <= past)..],
            ..Share::default()
        }
    }

    /// What the page that ends after `len` rows is filed under.
    pub fn label(&self, content: &Content, len: usize) -> Label {
        let page = (len - 1) / PAGE_LEN;
        (self.keys.prefix(content, page), content.entries(page * PAGE_LEN..len).collect())
    }
}

/// Hands out pages, and remembers what they hold so that less is computed again.
pub trait Store: Send {
    /// The number of pages that sequences are using.
    fn in_use(&self, kind: PageKind) -> usize;

    /// The number of pages that have ever been used.
    fn committed(&self, kind: PageKind) -> usize;

    /// A table with token pages for `content`, in which as many as possible of the first `reusable` rows are computed
    /// already. That holds once the caller has made its copies. `None` if there are too few pages.
    fn open(&mut self, content: &Content, reusable: usize) -> Option<Table>;

    /// Makes room for `len` tokens, and returns for how many of them there were pages.
    fn reserve(&mut self, table: &mut Table, len: usize) -> usize;

    /// Makes ready for a step that computes up to `len` tokens, of which those after the first `sure` may be taken
    /// back. Returns for how many there were pages.
    fn prepare(&mut self, table: &mut Table, _sure: usize, len: usize) -> usize {
        self.reserve(table, len)
    }

    /// Records that `count` more rows of `content` were computed, and takes back any that the step had after them.
    fn advance(&mut self, table: &mut Table, content: &Content, count: usize);

    /// Gives back the pages of a sequence.
    fn close(&mut self, table: Table, content: &Content);

    /// The same store, if its pages hold what their numbers say and so can be moved.
    fn paged(&mut self) -> Option<&mut crate::pages::Pages> {
        None
    }
}
