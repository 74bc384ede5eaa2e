//! Loads a model's graphs on the CPU, on a GPU, on both or in OpenVINO, and sizes the cache for where it then is.

mod draft;
#[cfg(test)]
mod expert_tests;
#[cfg(test)]
mod mock;
#[cfg(not(target_family = "wasm"))]
mod openvino;
mod sizing;
#[cfg(test)]
mod tests;

use chaski_cpu::{Isa, Threads};
use chaski_devices::{Demand, DeviceChoice, Gpu, HAS_GPUS, Layers, Offload, Portion};
use chaski_engine::{DraftModel, Limits};
use chaski_graph::{Backend, Graph, PAGE_LEN};

pub use self::draft::Draft;
use crate::{CacheMemory, Error, LoadOptions, PageBytes, Result};

/// A context that was not chosen is shortened to this before any layer is left on the CPU.
const LEAST_GPU_CONTEXT: usize = 4096;

/// What is to be loaded.
#[derive(Clone, Copy)]
pub struct Graphs<'a> {
    pub model: &'a Graph,
    pub encoders: &'a [Graph],
    /// Whether the encoders are a projector's, and not the model's own.
    pub has_projector: bool,
    /// Of the model with its adapters, and of the encoders.
    pub weight_bytes: u64,
    /// With the context that is wished for, and no cache yet. A draft model has all its sizes already.
    pub limits: Limits,
    /// Whether that context may not be shortened.
    pub is_context_chosen: bool,
    pub draft: Option<&'a Draft>,
}

pub struct Placed {
    pub backend: Box<dyn Backend>,
    pub encoders: Vec<Box<dyn Backend>>,
    pub limits: Limits,
    pub page_bytes: PageBytes,
    /// What computes.
    pub device: String,
    /// All about that which can change a result's bits.
    #[cfg_attr(target_family = "wasm", allow(dead_code, reason = "it is for the files of the prompt cache"))]
    pub arithmetic: String,
}

struct Placer<'a> {
    graphs: Graphs<'a>,
    options: &'a LoadOptions,
    /// Of the whole model.
    page_bytes: PageBytes,
    isa: Isa,
    cpu: chaski_cpu::Options,
}

/// The model, and its draft model if it has one.
pub async fn place(graphs: Graphs<'_>, options: &LoadOptions) -> Result<(Placed, Option<DraftModel>)> {
    let placer = Placer::new(graphs, options)?;
    let placed = placer.on_device().await?;
    let Some((draft, file)) = placer.graphs.draft.zip(options.drafts.model.as_ref()) else { return Ok((placed, None)) };
    let draft = placer.draft(draft, placed.limits).await.map_err(|cause| file.blame(cause))?;
    Ok((placed, Some(draft)))
}

impl<'a> Placer<'a> {
    fn new(graphs: Graphs<'a>, options: &'a LoadOptions) -> Result<Self> {
        let (&LoadOptions { cache_types, no_repack, lock_weights, .. }, isa) = (options, Isa::from_env()?);
        let threads = Threads::start(options.thread_count()?)?;
        let cpu = chaski_cpu::Options { threads, cache_types, repacks: !no_repack, reserved_bytes: 0, lock_weights };
        Ok(Self { page_bytes: PageBytes::of(graphs.model, cache_types), graphs, options, isa, cpu })
    }

    async fn on_device(&self) -> Result<Placed> {
        let offload = self.options.offload.with_defaults()?;
        #[cfg(not(target_family = "wasm"))]
        if let Some(target) = offload.openvino_target() {
            return self.on_openvino(target, offload);
        }
        let gpu = if HAS_GPUS { offload.gpu()? } else { None };
        self.place(gpu.map(|gpu| (gpu, offload))).await
    }

    async fn place(&self, gpu: Option<(&Gpu, Offload)>) -> Result<Placed> {
        if HAS_GPUS && let Some((gpu, offload)) = gpu {
            let is_unasked = (offload.device, offload.layers) == (Some(DeviceChoice::Auto), Some(Layers::Fitting));
            match self.on_gpu(gpu, offload).await {
                Ok(placed) => return Ok(placed),
                Err(Error::Backend(cause)) if is_unasked && !matches!(cause, chaski_graph::Error::Weights(_)) => {
                    tracing::warn!("all layers run on the CPU, since {gpu} cannot take them: {cause}");
                }
                Err(error) => return Err(error),
            }
        }
        let Graphs { model, encoders, weight_bytes, .. } = self.graphs;
        let cpu = chaski_cpu::Options { reserved_bytes: self.reserved_bytes(), ..self.cpu.clone() };
        let weight_bytes = self.in_memory(model, weight_bytes, cpu.reserved_bytes);
        let wished = self.with_states(self.allowance(weight_bytes));
        let limits = self.fit(wished, self.page_bytes, weight_bytes)?;
        let (encoders, backend) = (self.on_cpu(encoders)?, self.isa.load(model, cpu)?);
        Ok(Placed {
            backend,
            encoders,
            limits,
            page_bytes: self.page_bytes,
            device: format!("CPU ({})", self.isa),
            arithmetic: self.isa.to_string(),
        })
    }

    fn on_cpu(&self, graphs: &[Graph]) -> Result<Vec<Box<dyn Backend>>> {
        graphs.iter().map(|graph| Ok(self.isa.load(graph, self.cpu.clone())?)).collect()
    }

    async fn on_gpu(&self, gpu: &Gpu, offload: Offload) -> Result<Placed> {
        let Graphs { model, encoders, has_projector, is_context_chosen, .. } = self.graphs;
        let limits = self.with_states(self.allowance(0).on_gpu(gpu.info().memory));
        let (on_cpu, on_gpu) =
            encoders.split_at(if has_projector && offload.keeps_projector { encoders.len() } else { 0 });
        let cache_len = match self.options.cache_memory {
            _ if limits.cache_len > 0 => limits.cache_len,
            CacheMemory::Bytes(_) => self.fit(limits, self.page_bytes, 0)?.cache_len,
            _ if is_context_chosen => limits.context_len,
            _ => limits.context_len.min(LEAST_GPU_CONTEXT),
        };
        let (cache_types, batch_len) = (self.options.cache_types, limits.batch_len.min(limits.context_len));
        let (Offload { keeps_cache, cpu_expert_layers, .. }, pools) = (offload, sizing::most_pools(limits));
        let demand = Demand {
            graph: model,
            encoders: on_gpu,
            cache_types,
            keeps_cache,
            cpu_expert_layers,
            cache_len,
            pools,
            batch_len,
        };
        let portion = |most| match offload.layers {
            Some(Layers::Count(layers)) => Some(Portion::of(gpu, demand, layers)),
            _ => Portion::fitting(gpu, demand, most),
        };

        // A driver may not tell its memory, and does not tell what other programs hold of it.
        let (mut most, mut room) = (usize::MAX, usize::MAX);
        while let Some(portion) = portion(most) {
            room =
                room.min(self.room_beside_draft(&limits, portion.cache_room).max(cache_len.next_multiple_of(PAGE_LEN)));
            let outcome = self.load(gpu, &portion, limits, room, on_cpu).await;
            match matches!(outcome, Err(Error::Backend(chaski_graph::Error::DeviceFull(_)))) {
                true if room > cache_len => room = cache_len,
                true if offload.layers == Some(Layers::Fitting) => most = portion.size * 3 / 4,
                _ => return outcome,
            }
        }
        Err(chaski_graph::Error::DeviceFull(gpu.info().name.clone()).into())
    }

    async fn load(
        &self,
        gpu: &Gpu,
        portion: &Portion<'_>,
        wished: Limits,
        cache_room: usize,
        on_cpu: &[Graph],
    ) -> Result<Placed> {
        let on_host = PageBytes::of(portion.host_graph(), self.options.cache_types);
        let host_weight_bytes = self.graphs.weight_bytes.saturating_sub(portion.weight_bytes);
        let wished = self.fit(wished, on_host, self.in_memory(portion.host_graph(), host_weight_bytes, 0))?;
        let (context_len, cache_len) = (wished.context_len, wished.cache_len.max(wished.context_len));
        let batch_len = if self.options.batch_size == 0 { portion.safe_batch_len } else { usize::MAX };
        let limits = Limits {
            context_len: context_len.min(cache_room),
            cache_len: cache_len.min(cache_room),
            batch_len: wished.batch_len.min(batch_len),
            ..wished
        };
        let (backend, mut encoders) = portion
            .load(limits.cache_len, sizing::pools(limits), |graph| self.isa.load(graph, self.cpu.clone()))
            .await?;
        encoders.extend(self.on_cpu(on_cpu)?);
        if cache_room < context_len {
            tracing::warn!("the context is {cache_room} tokens on {gpu}, not {context_len}; -c chooses another");
        }
        let share = match self.graphs.model.layer_starts().len() {
            all if portion.layers < all => format!("{gpu} for {} of {all} layers", portion.layers),
            _ => gpu.to_string(),
        };
        let experts = format!("the experts of {} of its layers", portion.layers_without_experts);
        let kept = [
            self.options.offload.keeps_cache.then_some("the cache"),
            (!on_cpu.is_empty()).then_some("the projector"),
            (portion.layers_without_experts > 0).then_some(&experts),
        ];
        let kept = Vec::from_iter(kept.into_iter().flatten()).join(" and ");
        let (device, info) = (if kept.is_empty() { share } else { format!("{share}, without {kept}") }, gpu.info());
        let arithmetic = format!("{device} {} {} {} {}", info.driver, info.has_subgroups, info.max_binding, self.isa);
        Ok(Placed { backend, encoders, limits, page_bytes: self.page_bytes, device, arithmetic })
    }
}
