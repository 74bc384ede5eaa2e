//! Sizes the cache's pools for the memory that they are in.

use chaski_devices::Pools;
use chaski_engine::Limits;
use chaski_graph::{Graph, PAGE_LEN};

use super::Placer;
use crate::memory::Cost;
use crate::states::Allowance;
use crate::{CacheMemory, PageBytes, Result};

impl Placer<'_> {
    /// What the CPU keeps in memory of a graph's weights, which have so many bytes in their file. The rest runs from the
    /// file, which a browser cannot do.
    #[cfg_attr(target_family = "wasm", allow(unused_variables, reason = "nothing is reserved there"))]
    pub(super) fn in_memory(&self, graph: &Graph, file_bytes: u64, reserved_bytes: u64) -> u64 {
        let grows = self.cpu.repacks || cfg!(target_family = "wasm");
        let bytes = file_bytes + if grows { chaski_cpu::repacking_growth(graph) } else { 0 };
        cfg_select! {
            target_family = "wasm" => bytes,
            _ => chaski_cpu::repacked_bytes(bytes, reserved_bytes),
        }
    }

    /// What the weights give way to on the CPU: a draft model, and a cache that the user has asked for.
    pub(super) fn reserved_bytes(&self) -> u64 {
        let cache_bytes = match self.options.cache_memory {
            CacheMemory::Bytes(bytes) => bytes as u64,
            CacheMemory::Within(_) if self.graphs.is_context_chosen => CacheMemory::free_for(self.least_cache_bytes()),
            _ => 0,
        };
        cache_bytes.saturating_add(self.draft_weight_bytes())
    }

    /// For one sequence that fills the context.
    fn least_cache_bytes(&self) -> u64 {
        self.cache_bytes(self.page_bytes, self.with_states(Allowance { most: 0, ..Allowance::MODEST }))
    }

    /// What windows and states may take beside so many weights on the host: half of the cache's memory, or all that a
    /// chosen context leaves.
    pub(super) fn allowance(&self, host_weight_bytes: u64) -> Allowance {
        let Some(allowed) = self.options.cache_memory.allowed(host_weight_bytes + self.draft_weight_bytes()) else {
            return Allowance::MODEST;
        };
        let most = match self.graphs.is_context_chosen {
            true => allowed.saturating_sub(self.least_cache_bytes()),
            false => allowed / 2,
        };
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
