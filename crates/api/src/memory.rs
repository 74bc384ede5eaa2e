//! Sizes the cache, and with it the context.

use chaski_engine::{Limits, StateLimits};
use chaski_graph::{CacheTypes, Graph, PAGE_LEN, PageKind};

use crate::{Error, Result};

/// What [`CacheMemory::OneContext`] spends on remembering earlier prompts.
const SPARE_BYTES: usize = 32 << 20;

/// How large the cache may grow. It takes memory only as it fills.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CacheMemory {
    /// To one context, and little more than the largest request so far has needed.
    #[default]
    OneContext,
    /// To this many bytes.
    Bytes(usize),
    /// To a context for each parallel reply, within the bytes that are free before the model is loaded.
    Within(usize),
}

/// The size of a page of each [kind](PageKind).
#[derive(Clone, Copy, Debug, Default)]
pub struct PageBytes(pub [usize; 3]);

impl PageBytes {
    /// For the CPU back end.
    pub fn of(graph: &Graph, types: CacheTypes) -> Self {
        Self(chaski_cpu::page_bytes(graph, types))
    }

    /// What so many pages of each kind take.
    pub fn total(self, pages: [usize; 3]) -> u64 {
        self.0
            .into_iter()
            .zip(pages)
            .fold(0, |sum, (bytes, count)| sum.saturating_add((bytes as u64).saturating_mul(count as u64)))
    }

    /// What one sequence of `len` tokens holds, without snapshots.
    pub fn of_sequence(self, graph: &Graph, len: usize) -> u64 {
        let states = StateLimits { window: graph.window().unwrap_or(0), ..StateLimits::default() };
        let pages = len.div_ceil(PAGE_LEN);
        self.total([pages, pages.min(states.window_pages()), 1])
    }

    /// What each further token takes in a long context.
    pub(crate) fn per_token(self, limits: &Limits) -> usize {
        let window = if limits.states.window < limits.context_len { 0 } else { self.0[PageKind::Window as usize] };
        (self.0[PageKind::Tokens as usize] + window) / PAGE_LEN
    }
}

/// What a cache takes.
pub(crate) struct Cost<'a> {
    /// As in [`PageBytes::per_token`].
    pub per_token: usize,
    /// In all, within these limits.
    pub total: &'a dyn Fn(Limits) -> u64,
}

impl CacheMemory {
    /// The most that the cache may take beside these weights, if there is a bound.
    pub(crate) fn allowed(self, weight_bytes: u64) -> Option<u64> {
        match self {
            Self::OneContext => None,
            Self::Bytes(bytes) => Some(bytes as u64),
            // The rest is for activations, requests and other programs.
            Self::Within(free) => Some((free as u64).saturating_sub(weight_bytes) / 4 * 3),
        }
    }

    /// What must be free beside the weights for a cache of this size to be allowed.
    pub(crate) fn free_for(cache_bytes: u64) -> u64 {
        cache_bytes.div_ceil(3).saturating_mul(4)
    }

    /// Fills in the cache's sizes. A context that does not fit is shortened, unless the user chose it.
    pub(crate) fn fit(self, limits: Limits, is_chosen: bool, cost: Cost, weight_bytes: u64) -> Result<Limits> {
        let allowed = match (self, self.allowed(weight_bytes)) {
            (Self::Within(free), _) if weight_bytes > free as u64 => {
                return Err(Error::WeightMemory { weight_bytes, free });
            }
            _ if limits.is_encoder => return Ok(limits),
            (_, Some(allowed)) => allowed,
            (_, None) => {
                let spare_len = SPARE_BYTES.checked_div(cost.per_token).unwrap_or(limits.context_len);
                return Ok(Limits { cache_len: limits.context_len, spare_len, ..limits });
            }
        };
        let with = |cache_len: usize| Limits { context_len: limits.context_len.min(cache_len), cache_len, ..limits };
        // The most pages that fit. Windows and states make the cost no multiple of their number.
        let (mut pages, mut too_many) = (0, usize::MAX / PAGE_LEN / 2);
        while pages + 1 < too_many {
            let middle = pages.midpoint(too_many);
            *if (cost.total)(with(middle * PAGE_LEN)) <= allowed { &mut pages } else { &mut too_many } = middle;
        }
        let room = pages * PAGE_LEN;
        let context_len = if is_chosen { limits.context_len } else { limits.context_len.min(room.max(PAGE_LEN)) };
        let whole_pages = context_len.next_multiple_of(PAGE_LEN);
        if whole_pages > room {
            return Err(Error::CacheMemory { context_len, needed: (cost.total)(with(whole_pages)), allowed });
        }
        let cache_len = match self {
            Self::Bytes(_) if cost.per_token > 0 => room,
            _ => room.min(whole_pages.saturating_mul(limits.parallel)),
        };
        Ok(Limits { context_len, cache_len, spare_len: cache_len, ..limits })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(memory: CacheMemory, is_chosen: bool) -> Result<(usize, usize)> {
        let cost = Cost { per_token: 10, total: &|limits| PageBytes([10 * PAGE_LEN, 0, 0]).total(limits.pages()) };
        let limits =
            memory.fit(Limits { context_len: 1000, parallel: 4, ..Limits::default() }, is_chosen, cost, 5000)?;
        Ok((limits.context_len, limits.cache_len))
    }

    #[test]
    fn by_default_each_parallel_reply_has_a_context_within_free_memory() {
        assert_eq!(sizes(CacheMemory::Within(1 << 30), false).unwrap(), (1000, 4096));
        assert_eq!(sizes(CacheMemory::Within(45_000), false).unwrap(), (1000, 2976));
        assert_eq!(sizes(CacheMemory::Within(9_000), false).unwrap(), (288, 288));
    }

    #[test]
    fn a_chosen_context_is_never_shortened() {
        assert_eq!(sizes(CacheMemory::Bytes(5000), false).unwrap(), (480, 480));
        assert!(sizes(CacheMemory::Bytes(5000), true).unwrap_err().to_string().contains("1000 tokens"));
        assert!(sizes(CacheMemory::Within(4000), false).is_err());
    }
}
