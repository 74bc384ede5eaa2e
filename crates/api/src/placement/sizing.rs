//! Sizes the cache's pools for the memory that they are in.

use chaski_devices::Pools;
use chaski_engine::Limits;
use chaski_graph::PAGE_LEN;

use super::Placer;
use crate::memory::Cost;
use crate::states::Allowance;
use crate::{CacheMemory, PageBytes, Result};

impl Placer<'_> {
    /// What windows and states may take beside so many weights on the host: half of the cache's memory, or all that a
    /// chosen context leaves.
    pub(super) fn allowance(&self, host_weight_bytes: u64) -> Allowance {
        let Some(allowed) = self.options.cache_memory.allowed(host_weight_bytes + self.draft_weight_bytes()) else {
            return Allowance::MODEST;
        };
        let least = || self.cache_bytes(self.page_bytes, self.with_states(Allowance { most: 0, ..Allowance::MODEST }));
        let most = if self.graphs.is_context_chosen { allowed.saturating_sub(least()) } else { allowed / 2 };
        match cfg!(target_family = "wasm") {
            // A browser never gets memory back.
            true => Allowance { most, ..Allowance::MODEST },
            false => Allowance { usual: allowed / 2, most, sequences: usize::MAX },
        }
    }

    pub(super) fn with_states(&self, allowance: Allowance) -> Limits {
        match self.graphs.limits {
            limits if limits.states.needs_snapshots() => limits,
            limits => self.options.with_states(limits, self.graphs.model, self.page_bytes, allowance),
        }
    }

    /// The sizes that the options and the host's memory allow, if the host has this of each page and so many weights.
    pub(super) fn fit(&self, wished: Limits, on_host: PageBytes, host_weight_bytes: u64) -> Result<Limits> {
        if wished.cache_len > 0 {
            return Ok(wished);
        }
        let memory = self.options.cache_memory;
        let page_bytes = if matches!(memory, CacheMemory::Within(_)) { on_host } else { self.page_bytes };
        let per_token = page_bytes.per_token(&wished) + self.draft_token_bytes();
        let cost = Cost { per_token, total: &|limits| self.cache_bytes(page_bytes, limits) };
        memory.fit(wished, self.graphs.is_context_chosen, cost, host_weight_bytes + self.draft_weight_bytes())
    }

    /// With the draft model's.
    fn cache_bytes(&self, page_bytes: PageBytes, limits: Limits) -> u64 {
        page_bytes.total(limits.pages()).saturating_add(self.draft_cache_bytes(limits))
    }
}

/// What a GPU allocates beside the token pages.
pub(super) fn pools(limits: Limits) -> Pools {
    let [_, window_pages, state_pages] = limits.pages();
    Pools { window_pages: Some(window_pages), state_pages }
}

/// The same before the cache has its size. Windows that would take a whole context anyway grow with the tokens.
pub(super) fn most_pools(limits: Limits) -> Pools {
    let pools = pools(Limits { cache_len: limits.context_len, ..limits });
    Pools { window_pages: pools.window_pages.filter(|&pages| pages < limits.context_len.div_ceil(PAGE_LEN)), ..pools }
}
