//! What an engine keeps of window layers and recurrent ones.

use chaski_graph::{Backend, PAGE_LEN, PageKind};

/// Such layers hold only what a sequence needs to go on from its end. To go on from an earlier place takes a snapshot:
/// the window's pages before that place, and a copy of the recurrent state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StateLimits {
    /// How many tokens window layers keep, or zero if there are none. With a whole context, they keep all.
    pub window: usize,
    /// Whether the model has a recurrent state.
    pub is_recurrent: bool,
    /// How many running sequences there is room for, each with a full window and a state. Above zero.
    pub sequences: usize,
    /// The most snapshots that are kept.
    pub snapshots: usize,
    /// The least distance between those within a long sequence.
    pub min_distance: usize,
    /// The states that are set aside for taking drafts back, one for each token.
    pub draft_len: usize,
}

impl StateLimits {
    /// Whether a sequence can be taken up only where there is a snapshot.
    pub fn needs_snapshots(&self) -> bool {
        self.window > 0 || self.is_recurrent
    }

    /// The most pages that a window touches.
    pub fn window_pages(&self) -> usize {
        self.window.div_ceil(PAGE_LEN) + 1
    }

    /// The window pages that snapshots may hold. They lie in clusters, within which their windows overlap.
    pub(crate) fn kept_window_pages(&self) -> usize {
        self.snapshots.div_ceil(2).saturating_mul(self.window_pages())
    }

    /// The first window page that is read by the row after `len` others.
    pub(crate) fn first_window_page(&self, len: usize) -> usize {
        (len + 1).saturating_sub(self.window.max(1)) / PAGE_LEN
    }

    /// Without what the back end has no pages for.
    pub(crate) fn on(self, backend: &dyn Backend) -> Self {
        match backend.page_bytes(PageKind::Window) {
            _ if !backend.has_pages() => Self::default(),
            Some(0) => Self { window: 0, ..self },
            _ => self,
        }
    }
}
