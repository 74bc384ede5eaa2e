//! Gives a whole model to OpenVINO.

use chaski_devices::{Layers, Offload};
use chaski_engine::Limits;
use chaski_graph::{Error, Graph};
use chaski_openvino::{Mode, Options, Plugin, Requant, Settings, Target};

use super::{Graphs, LEAST_GPU_CONTEXT, Placed, Placer};
use crate::{PageBytes, Result};

impl Placer<'_> {
    pub(super) fn on_openvino(&self, target: Target, offload: Offload) -> Result<Placed> {
        let Graphs { model, encoders, has_projector, weight_bytes, is_context_chosen, .. } = self.graphs;
        if offload.keeps_cache
            || matches!(offload.layers, Some(Layers::Count(count)) if count < model.layer_starts().len())
        {
            let cause = "OpenVINO takes all layers and the cache; leave -ngl and --no-kv-offload out";
            return Err(Error::Unsupported(cause.to_owned()).into());
        }
        let (device, mode) = (target.device()?, offload.openvino.mode_on(target.plugin));
        // It keeps window layers with the others.
        let PageBytes([tokens, window, state]) = self.page_bytes;
        let (page_bytes, cpu) = (PageBytes([tokens + window, 0, state]), self.cpu.clone());
        let placer = Placer { page_bytes, cpu, ..*self };
        let mut limits =
            placer.fit(Limits { states: Default::default(), ..self.graphs.limits }, page_bytes, weight_bytes)?;
        if mode == Mode::Static && !is_context_chosen && !limits.is_encoder && limits.context_len > LEAST_GPU_CONTEXT {
            let wished = std::mem::replace(&mut limits.context_len, LEAST_GPU_CONTEXT);
            tracing::warn!(
                "the context of a static model is {LEAST_GPU_CONTEXT} tokens, not {wished}; -c chooses another"
            );
        }

        if target.plugin == Plugin::Npu && offload.openvino.requant.is_none() {
            tracing::warn!("an NPU gets quantized weights rounded to 4 bits; --openvino-requant chooses another type");
        }

        let (cache_types, threads) = (self.options.cache_types, self.options.thread_count()?);
        let load = |graph: &Graph, settings| {
            let options = Options { settings, cache_types, context_len: limits.context_len, threads, is_test: false };
            chaski_openvino::load(&device, graph, options)
        };
        let backend = load(model, offload.openvino)?;
        let (encoders, kept) = if has_projector && offload.keeps_projector {
            (self.on_cpu(encoders)?, ", without the projector")
        } else {
            // Encoders are small, and suffer most from rounding.
            let settings = Settings { requant: Some(Requant::None), ..offload.openvino };
            (encoders.iter().map(|graph| load(graph, settings)).collect::<Result<_, _>>()?, "")
        };
        let arithmetic = format!("{device:?} {:?} {kept} {}", offload.openvino, self.isa);
        Ok(Placed { backend, encoders, limits, page_bytes, device: format!("{device}, {mode}{kept}"), arithmetic })
    }
}
