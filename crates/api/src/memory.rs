//! Sizes the cache, and with it the context.

use chaski_engine::Limits;
use chaski_graph::PAGE_LEN;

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

impl CacheMemory {
    /// Fills in the cache's sizes. A context that does not fit is shortened, unless the user chose it.
    pub(crate) fn fit(self, limits: Limits, is_chosen: bool, token_bytes: usize, weight_bytes: u64) -> Result<Limits> {
        let allowed = match self {
            Self::Within(free) if weight_bytes > free as u64 => return Err(Error::WeightMemory { weight_bytes, free }),
            _ if token_bytes == 0 => return Ok(limits),
            Self::OneContext => {
                return Ok(Limits { cache_len: limits.context_len, spare_len: SPARE_BYTES / token_bytes, ..limits });
            }
            Self::Bytes(bytes) => bytes,
            // The rest is for activations, requests and other programs.
            Self::Within(free) => (free - weight_bytes as usize) / 4 * 3,
        };
        let room = allowed / token_bytes / PAGE_LEN * PAGE_LEN;
        let context_len = if is_chosen { limits.context_len } else { limits.context_len.min(room.max(PAGE_LEN)) };
        let whole_pages = context_len.next_multiple_of(PAGE_LEN);
        if whole_pages > room {
            let needed = (whole_pages as u64).saturating_mul(token_bytes as u64);
            return Err(Error::CacheMemory { context_len, needed, allowed: allowed as u64 });
        }
        let cache_len = match self {
            Self::Within(_) => room.min(whole_pages.saturating_mul(limits.parallel)),
            _ => room,
        };
        Ok(Limits { context_len, cache_len, spare_len: cache_len, ..limits })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(memory: CacheMemory, is_chosen: bool) -> Result<(usize, usize)> {
        let limits = memory.fit(Limits { context_len: 1000, parallel: 4, ..Limits::default() }, is_chosen, 10, 5000)?;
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
