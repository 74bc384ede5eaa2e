//! Says how much of a device's memory a graph would take.

use chaski_graph::plan::{Plan, Work};
use chaski_graph::{CacheTypes, Graph, PAGE_LEN, Rows};

use crate::placement::{Piece, Placement};
use crate::pool::Pool;
use crate::tape::row_bytes;
use crate::{Info, Options, Pools};

/// The memory that a graph's own nodes take on a device.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    /// The number of weights, without those of the experts that a row does not choose.
    pub weight_count: u64,
    /// The size of all weights.
    pub weight_bytes: u64,
    /// The cache, for each token.
    pub token_bytes: u64,
    /// The [`Pools`] whose sizes do not follow the cache's.
    pub pool_bytes: u64,
    /// The activations, for each row of a batch.
    pub row_bytes: u64,
    /// The most tokens that the cache can have, whatever the memory.
    pub max_cache_len: usize,
}

impl Footprint {
    /// It asks nothing of the device, and reads no weights.
    pub fn of(graph: &Graph, info: &Info, cache_types: CacheTypes, pools: Pools) -> Self {
        let mut placement = Placement::new(info, Options { cache_types, pools, ..Options::default() });
        let plan = Plan::new(graph, &mut placement);
        let per_row = plan.buffers.iter().filter(|slot| matches!(slot.rows, Rows::All | Rows::Given));
        let sizes = per_row.map(|slot| row_bytes(slot.width));
        // A gate goes through scratch space, and so do two sums of updates.
        let scratch_sheets = if placement.update_buffers.is_empty() { 1 } else { 3 };
        let mut scratch_bytes = scratch_sheets * sizes.clone().max().unwrap_or(0);
        let rank_bytes: u64 = placement.update_buffers.iter().map(|&((_, rank), _)| 2 * row_bytes(rank)).sum();
        let piece_weights = |piece: &Piece| piece.rows.len() as u64 * piece.tensor.width() as u64;
        let mut weight_count: u64 = placement.pieces.iter().map(piece_weights).sum();
        for step in &plan.steps {
            let Work::Experts(experts) = &step.work else { continue };
            let (chosen, hidden, width) =
                (plan.slot(step.inputs[1]).width as u64 / 2, experts.up.rows.len(), experts.down.rows.len());
            scratch_bytes = scratch_bytes.max(chosen * (row_bytes(hidden) + row_bytes(hidden.max(width))));
            let unchosen = 3 * (experts.up.count as u64 - chosen) * hidden as u64 * width as u64;
            weight_count = weight_count.saturating_sub(unchosen);
        }
        let [tokens, window, state] = placement.pools.each_ref().map(Pool::page_bytes);
        Self {
            weight_count,
            weight_bytes: placement.pieces.iter().map(Piece::bytes).sum(),
            token_bytes: (tokens + if pools.window_pages.is_none() { window } else { 0 }) / PAGE_LEN as u64,
            pool_bytes: pools.window_pages.unwrap_or(0) as u64 * window + pools.state_pages as u64 * state,
            row_bytes: sizes.sum::<u64>() + scratch_bytes + rank_bytes,
            max_cache_len: placement.max_cache_len(),
        }
    }
}
