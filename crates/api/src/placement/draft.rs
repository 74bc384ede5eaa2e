//! Places a draft model beside the main one, which leaves room for it.

use chaski_cpu::Threads;
use chaski_devices::{DeviceChoice, Layers, Offload};
use chaski_engine::{DraftModel, Limits};
use chaski_graph::{Graph, PAGE_LEN};

use super::{Graphs, Placed, Placer};
use crate::{LoadOptions, PageBytes, Result};

/// A draft model that is to be loaded.
pub struct Draft {
    pub model: Graph,
    pub weight_bytes: u64,
    pub page_bytes: PageBytes,
    /// With the longest context that it can take, and its states.
    pub limits: Limits,
}

impl Draft {
    /// With a cache for as many tokens as the `main` model's.
    fn limits_beside(&self, main: Limits) -> Limits {
        let context_len = self.limits.context_len.min(main.context_len);
        Limits { context_len, cache_len: main.cache_len.max(context_len), spare_len: main.spare_len, ..self.limits }
    }
}

impl Placer<'_> {
    pub(super) fn draft_weight_bytes(&self) -> u64 {
        self.graphs.draft.map_or(0, |draft| draft.weight_bytes)
    }

    /// What the draft model takes for each further token in the main model's cache.
    pub(super) fn draft_token_bytes(&self) -> usize {
        self.graphs.draft.map_or(0, |draft| draft.page_bytes.per_token(&draft.limits))
    }

    /// What its whole cache takes beside the `main` model's.
    pub(super) fn draft_cache_bytes(&self, main: Limits) -> u64 {
        self.graphs.draft.map_or(0, |draft| draft.page_bytes.total(draft.limits_beside(main).pages()))
    }

    /// How many tokens both caches can have on a GPU that has `room` for so many of the main model's alone.
    pub(super) fn room_beside_draft(&self, main: &Limits, room: usize) -> usize {
        let Offload { device, layers, keeps_cache, .. } = self.draft_offload();
        if self.graphs.draft.is_none()
            || keeps_cache
            || device == Some(DeviceChoice::Cpu)
            || layers == Some(Layers::Count(0))
        {
            return room;
        }
        let (own, token_bytes) = (self.page_bytes.per_token(main) as u64, self.draft_token_bytes() as u64);
        let pool_bytes = self
            .draft_cache_bytes(*main)
            .saturating_sub(token_bytes * main.context_len.next_multiple_of(PAGE_LEN) as u64);
        let left = (room as u64).saturating_mul(own).saturating_sub(self.draft_weight_bytes() + pool_bytes);
        if own == 0 { room } else { (left / (own + token_bytes)) as usize / PAGE_LEN * PAGE_LEN }
    }

    /// Loads it beside the `main` model.
    pub(super) async fn draft(&self, draft: &Draft, main: Limits) -> Result<DraftModel> {
        let (drafts, &Draft { ref model, weight_bytes, page_bytes, .. }) = (&self.options.drafts, draft);
        let options = LoadOptions {
            batch_size: self.options.batch_size,
            threads: if drafts.threads > 0 { drafts.threads } else { self.options.threads },
            offload: self.draft_offload(),
            cache_types: drafts.cache_types,
            ..LoadOptions::default()
        };
        let mut cpu = chaski_cpu::Options { cache_types: drafts.cache_types, ..self.cpu.clone() };
        // A browser's threads have all gone to the first pool.
        if cfg!(not(target_family = "wasm")) && options.thread_count()? != self.options.thread_count()? {
            cpu.threads = Threads::start(options.thread_count()?)?;
        }
        let limits = draft.limits_beside(main);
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
            Placer { graphs, options: &options, page_bytes, isa: self.isa, cpu }.on_device().await?;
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
