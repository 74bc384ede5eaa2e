//! llama-server's `/slots`, by which its clients tell how busy it is. There are no slots here, so each stands for one of
//! the replies that can be generated at once, and the busy ones come first.

use schemars::JsonSchema;
use serde::Serialize;

use super::{FaultKind, Result, Service, to_json};

/// Room for one reply.
#[derive(Serialize, JsonSchema)]
pub struct SlotState {
    id: usize,
    /// The most tokens in a prompt and its reply.
    n_ctx: usize,
    is_processing: bool,
}

impl Service {
    /// The list of [`SlotState`]s while so many replies are `running`. The URL's `query` may ask for a fault if all are.
    pub fn slots(&self, running: usize, query: &str) -> Result<String> {
        let (count, n_ctx) = (self.limits.parallel, self.limits.context_len);
        let mut values = query.split('&').filter_map(|pair| pair.strip_prefix("fail_on_no_slot="));
        if running >= count && values.any(|value| !value.is_empty()) {
            return Err(FaultKind::Unavailable.because("no slot available"));
        }
        Ok(to_json(&Vec::from_iter((0..count).map(|id| SlotState { id, n_ctx, is_processing: id < running }))))
    }
}
