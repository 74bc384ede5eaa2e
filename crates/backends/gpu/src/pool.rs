//! The pools of pages. A page has a part in each of its pool's buffers, and a kernel sees all pages of a buffer at once.

use std::ops::Range;

use chaski_graph::PageId;

use crate::{Binding, BufferId};

/// How many pages there are besides those of [tokens](chaski_graph::PageKind::Tokens).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pools {
    /// Those of [windows](chaski_graph::PageKind::Window). By default there are as many as of tokens.
    pub window_pages: Option<usize>,
    /// Those of [states](chaski_graph::PageKind::State), snapshots included.
    pub state_pages: usize,
}

/// The pages of one kind.
#[derive(Default)]
pub struct Pool {
    pub pages: usize,
    /// Each with the size of its part of a page.
    pub buffers: Vec<(BufferId, u64)>,
    /// The largest part of a page that cannot be cut.
    pub head_bytes: u64,
}

impl Pool {
    pub fn page_bytes(&self) -> u64 {
        self.buffers.iter().map(|&(_, bytes)| bytes).sum()
    }

    /// The most pages that it could have, whatever the memory.
    pub fn max_pages(&self, max_binding: u64) -> usize {
        max_binding.checked_div(self.head_bytes).and_then(|pages| pages.try_into().ok()).unwrap_or(usize::MAX)
    }

    pub fn has(&self, page: PageId) -> bool {
        self.buffers.is_empty() || page < self.pages
    }

    /// Where each part of a page is, and its size.
    pub fn parts(&self, page: PageId) -> impl Iterator<Item = (Binding, u64)> {
        assert!(self.has(page), "the page is outside its pool");
        self.buffers.iter().map(move |&(buffer, bytes)| (Binding { buffer, offset: page as u64 * bytes }, bytes))
    }
}

/// Cuts `heads` into runs that each fit a binding, as far as one head of `head_bytes` does.
pub fn head_runs(heads: usize, head_bytes: u64, max_binding: u64) -> impl Iterator<Item = Range<usize>> {
    let at_once = (max_binding / head_bytes.max(1)).clamp(1, heads as u64) as usize;
    (0..heads).step_by(at_once).map(move |first| first..heads.min(first + at_once))
}
