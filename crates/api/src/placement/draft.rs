//! Places a draft model beside the main one, which leaves room for it.

use chaski_cpu::{Threads, cache_bytes_per_token};
use chaski_devices::{DeviceChoice, Layers, Offload};
use chaski_engine::{DraftModel, Limits};
use chaski_graph::{Graph, PAGE_LEN};

use super::{Graphs, Placed, Placer};
use crate::{CacheMemory, LoadOptions, Result};

/// A draft model that is to be loaded.
pub struct Draft {
    pub model: Graph,
    pub weight_bytes: u64,
    /// With the longest context that it can take.
    pub limits: Limits,
}

impl Placer<'_> {
    /// What the draft model takes for each token in the main model's cache, and for its weights.
    pub(super) fn draft_bytes(&self) -> (usize, u64) {
        let bytes =
            |draft: &Draft| (cache_bytes_per_token(&draft.model, self.options.drafts.cache_types), draft.weight_bytes);
        self.graphs.draft.map(bytes).unwrap_or_default()
    }

    /// How many tokens both caches can have on a GPU that has `room` for so many of the main model's alone.
    pub(super) fn room_beside_draft(&self, room: usize) -> usize {
        let Offload { device, layers, keeps_cache, .. } = self.draft_offload();
        if self.graphs.draft.is_none()
            || keeps_cache
            || device == Some(DeviceChoice::Cpu)
            || layers == Some(Layers::Count(0))
        {
            return room;
        }
        let (own, (token_bytes, weight_bytes)) =
            (cache_bytes_per_token(self.graphs.model, self.options.cache_types), self.draft_bytes());
        let left = (room as u64).saturating_mul(own as u64).saturating_sub(weight_bytes);
        (left / (own + token_bytes) as u64) as usize / PAGE_LEN * PAGE_LEN
    }

    /// Loads it with a cache for as many tokens as the `main` model's.
    pub(super) async fn draft(
        &self,
        &Draft { ref model, weight_bytes, limits }: &Draft,
        main: Limits,
    ) -> Result<DraftModel> {
        let (drafts, context_len) = (&self.options.drafts, limits.context_len.min(main.context_len));
        let cache_len = main.cache_len.max(context_len).next_multiple_of(PAGE_LEN);
        let options = LoadOptions {
            batch_size: self.options.batch_size,
            threads: if drafts.threads > 0 { drafts.threads } else { self.options.threads },
            offload: self.draft_offload(),
            cache_memory: match self.options.cache_memory {
                CacheMemory::OneContext => CacheMemory::OneContext,
                _ => CacheMemory::Bytes(cache_len.saturating_mul(self.draft_bytes().0)),
            },
            cache_types: drafts.cache_types,
            ..LoadOptions::default()
        };
        let mut cpu = chaski_cpu::Options { cache_types: drafts.cache_types, ..self.cpu.clone() };
        // A browser's threads have all gone to the first pool.
        if cfg!(not(target_family = "wasm")) && options.thread_count()? != self.options.thread_count()? {
            cpu.threads = Threads::start(options.thread_count()?)?;
        }
        let limits = Limits { context_len, ..limits };
        let graphs = Graphs {
            model,
            encoders: &[],
            has_projector: false,
            weight_bytes,
            limits,
            is_context_chosen: true,
            draft: None,
        };
        let Placed { backend, limits, device, .. } =
            Placer { graphs, options: &options, isa: self.isa, cpu }.on_device().await?;
        tracing::info!(device, "loaded the draft model");
        Ok(DraftModel { backend, limits, relative_size: weight_bytes as f32 / self.graphs.weight_bytes as f32 })
    }

    /// Unless it is told otherwise, it uses a GPU only if the main model may.
    fn draft_offload(&self) -> Offload {
        let (main, drafts) = (self.options.offload, &self.options.drafts);
        let unchosen = match main.layers {
            Some(Layers::Count(count)) if count > 0 || drafts.device.is_some() => Some(Layers::Fitting),
            layers => layers,
        };
        Offload { device: drafts.device.or(main.device), layers: drafts.layers.or(unchosen), ..main }
    }
}
