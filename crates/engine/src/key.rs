//! The names of pages.

use std::ops::Range;

use blake3::Hasher;
use chaski_graph::{Layout, Media, PAGE_LEN, PageKind};

use crate::content::Content;

/// Names a page by all that a task brings to its bits: every token and medium up to its end, and the adapters' scales.
/// It is a BLAKE3 hash, and the same in every process.
///
/// It says nothing of the model, its adapters' files, the back end or its settings. An [`Archive`](crate::Archive)
/// keeps those apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PageKey(pub [u8; 32]);

/// The keys of a sequence's first full pages of tokens.
#[derive(Default)]
pub struct Keys(pub Vec<PageKey>);

impl Keys {
    /// Adds to them until there are `count`.
    pub fn extend_to(&mut self, content: &Content, count: usize) {
        for page in self.0.len()..count {
            self.0.push(self.hash(content, page * PAGE_LEN..(page + 1) * PAGE_LEN));
        }
    }

    /// The key of the page before this one.
    pub fn previous(&self, page: usize) -> Option<PageKey> {
        page.checked_sub(1).map(|page| self.0[page])
    }

    /// Stands for all that a page follows. Before the first, that is only the scales.
    pub fn prefix(&self, content: &Content, page: usize) -> PageKey {
        self.previous(page).unwrap_or_else(|| self.hash(content, 0..0))
    }

    /// The key of the page of any kind that ends after `len` rows, whether or not it is full.
    pub fn of(&self, content: &Content, kind: PageKind, len: usize) -> PageKey {
        let page = (len - 1) / PAGE_LEN;
        if kind == PageKind::Tokens && len.is_multiple_of(PAGE_LEN) {
            return self.0[page];
        }
        let rows = self.hash(content, page * PAGE_LEN..len);
        PageKey(Hasher::new().update(&rows.0).update(&[kind as u8, (len % PAGE_LEN) as u8]).finalize().into())
    }

    /// Of `rows` from the start of a page.
    fn hash(&self, content: &Content, rows: Range<usize>) -> PageKey {
        let mut hasher = Hasher::new();
        hasher.update(&self.previous(rows.start / PAGE_LEN).map_or([0; 32], |previous| previous.0));
        // Each row starts with its kind, and a kind has one length, so no two pages give the same bytes.
        for index in rows {
            match content.media_at(index) {
                Some(placed) => add_media_row(hasher.update(b"m"), &placed.media, index - placed.start),
                None => _ = hasher.update(b"t").update(&content.tokens[index].to_le_bytes()),
            }
        }
        content.scales.values().iter().for_each(|scale| _ = hasher.update(b"s").update(&scale.to_le_bytes()));
        PageKey(hasher.finalize().into())
    }
}

fn add_media_row(hasher: &mut Hasher, media: &Media, row: usize) {
    let (layout, width) = match media.layout {
        Layout::Line => (0, 0),
        Layout::Span => (1, 0),
        Layout::Grid(width) => (2, width),
        Layout::Memory => (3, 0),
    };
    hasher.update(&media.digest.to_le_bytes());
    for number in [media.encoder, media.len, layout, width, row] {
        hasher.update(&(number as u64).to_le_bytes());
    }
}
