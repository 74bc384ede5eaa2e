//! The scales of LoRA adapters.

use super::{Body, Result, Service};

impl Service {
    /// The scale of each adapter in a request.
    pub(super) fn adapter_scales(&self, _body: &Body) -> Result<Vec<f32>> {
        Ok(self.about.adapters.iter().map(|adapter| adapter.scale).collect())
    }
}
