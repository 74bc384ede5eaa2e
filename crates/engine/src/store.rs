//! What the scheduler asks of whatever hands out pages.

use chaski_graph::PageId;

use crate::PageKey;
use crate::content::Content;

/// One sequence's pages.
#[derive(Default)]
pub struct Table {
    pub pages: Vec<PageId>,
    /// How many tokens the pages hold.
    pub computed: usize,
    /// How many pages are full and filed for others to share, and the prefix that they make.
    pub filed: usize,
    pub prefix: u64,
    /// The keys of its first pages, as far as an archive has needed them.
    pub keys: Vec<PageKey>,
    /// How many of its pages the archiver knows to be full.
    pub noted: usize,
    /// The page that the archive could not load. What damaged it may have damaged the later ones, which nobody reads.
    pub first_damaged: Option<usize>,
}

/// Hands out pages, and remembers what they hold so that less is computed again.
pub trait Store: Send {
    /// The number of pages that sequences are using.
    fn in_use(&self) -> usize;

    /// The number of pages that have ever been used.
    fn committed(&self) -> usize;

    /// A table with room for `content`, in which as many as possible of the first `reusable` rows are computed already.
    /// That holds once the caller has made the copy, if one is returned. `None` if there are too few pages.
    fn open(&mut self, content: &Content, reusable: usize) -> Option<(Table, Option<[PageId; 2]>)>;

    /// Makes room for `len` tokens, if there are enough pages.
    fn reserve(&mut self, table: &mut Table, len: usize) -> bool;

    /// Records that `count` more rows of `content` were computed.
    fn advance(&mut self, table: &mut Table, content: &Content, count: usize);

    /// Gives back the pages of a sequence.
    fn close(&mut self, table: Table, content: &Content);
}
