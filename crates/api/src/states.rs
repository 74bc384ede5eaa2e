//! Decides how many windows and recurrent states the cache has room for.

use chaski_engine::{Limits, StateLimits};
use chaski_graph::{Graph, PageKind};

use crate::{LoadOptions, PageBytes};

const USUAL_SNAPSHOTS: usize = 32;
/// Past this, more would only take time to look through.
const MAX_SNAPSHOTS: usize = 1 << 12;
const USUAL_DISTANCE: usize = 256;
/// What makes one conversation cost only its new tokens, beside a second reply. More room is shared out alike.
const FEW_SNAPSHOTS: usize = 5;
const FEW_SEQUENCES: usize = 2;
const FEW_DRAFTED: usize = 4;

/// The memory for windows and states.
#[derive(Clone, Copy)]
pub struct Allowance {
    /// What they take unasked, if that is room for a few.
    pub usual: u64,
    /// What they may take for those few, or for the counts that the user gives.
    pub most: u64,
    /// The most sequences that there is room for unasked.
    pub sequences: usize,
}

impl Allowance {
    /// Where memory is to be spared.
    pub const MODEST: Self = Self { usual: 256 << 20, most: u64::MAX, sequences: 8 };

    /// A GPU's pools take all their memory at once, and layers or context pay for it.
    pub fn on_gpu(self, memory: Option<u64>) -> Self {
        let usual = memory.map_or(Self::MODEST.usual, |memory| memory / 16);
        Self { usual, most: self.most.min(memory.map_or(u64::MAX, |memory| memory / 4)), ..Self::MODEST }
    }
}

impl LoadOptions {
    /// Fills in the [`StateLimits`]. A recurrent model runs no more replies at once than it has states for.
    pub(crate) fn with_states(&self, limits: Limits, graph: &Graph, bytes: PageBytes, allowance: Allowance) -> Limits {
        let window = match graph.window().filter(|_| bytes.0[PageKind::Window as usize] > 0) {
            Some(window) if !self.states.full_windows && window < limits.context_len => window,
            Some(_) => usize::MAX,
            None => 0,
        };
        let is_recurrent = graph.nodes().any(|(_, node)| node.op.page_kind() == Some(PageKind::State));
        let mut states = StateLimits { window, is_recurrent, ..StateLimits::default() };
        if !states.needs_snapshots() {
            return limits;
        }

        let each = bytes.total([0, if window < usize::MAX { states.window_pages() } else { 0 }, 1]).max(1);
        let [usual, most] = [allowance.usual, allowance.most].map(|bytes| (bytes / each).min(1 << 20) as usize);
        let drafted = if is_recurrent && (self.drafts.ngrams || self.drafts.model.is_some()) { FEW_DRAFTED } else { 0 };
        let few = FEW_SNAPSHOTS + FEW_SEQUENCES + drafted;
        let count = usual.max(few).min(most);
        states.draft_len = (count * drafted / few).max(drafted.min(1)).min(self.drafts.drafting(None).max_len);
        let snapshots = (count * FEW_SNAPSHOTS / few).min(USUAL_SNAPSHOTS);
        let most = most.saturating_sub(states.draft_len);
        states.snapshots =
            self.states.max_snapshots.map_or(snapshots, |given| given.min(most.saturating_sub(1)).min(MAX_SNAPSHOTS));
        let unasked = count.saturating_sub(states.draft_len + snapshots).min(allowance.sequences);
        let is_chosen = self.parallel > 0 && !self.fits_parallel;
        let sequences = if is_chosen { limits.parallel } else { limits.parallel.min(unasked) };
        states.sequences = sequences.min(most.saturating_sub(states.snapshots)).max(1);
        states.min_distance = self.states.min_distance.unwrap_or(USUAL_DISTANCE);
        Limits { states, parallel: if is_recurrent { states.sequences } else { limits.parallel }, ..limits }
    }
}
