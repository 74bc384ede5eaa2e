//! Sets a device up, and gets compiled models for it: from disk, or from OpenVINO.

use std::sync::Arc;

use chaski_graph::{Graph, Op, Result};

use super::Options;
use crate::Plugin;
use crate::runtime::{Compiled, Core, Device, Request, Shelf};
use crate::translate::{Feed, Recipe, Sizes, Translation, translate};
use crate::weights::{Element, Policy};

/// Part of a compiled model's key. It goes up when the same weights are to fill the buffer in another way.
const WEIGHTS_VERSION: u32 = 1;

/// A model that is ready to run.
pub struct Program {
    pub sizes: Sizes,
    pub feeds: Vec<Feed>,
    pub request: Request,
    pub compiled: Arc<Compiled>,
}

pub struct Compiler {
    core: Core,
    device: Device,
    recipe: Recipe,
    /// What a compiled model depends on, beside its XML and its weights.
    setup: String,
    shelf: Option<Shelf>,
}

impl Compiler {
    pub fn new(device: &Device, graph: &Graph, options: Options, is_stateful: bool) -> Result<Self> {
        let (Options { settings, cache_types, threads, is_test, .. }, plugin) = (options, device.target.plugin);
        // Left to itself the CPU plugin computes in bf16 where it can, and both it and the GPU's keep the cache in 8 bits.
        let float = if plugin == Plugin::Cpu || plugin == Plugin::Gpu && is_test { Element::F32 } else { Element::F16 };
        let mut properties = vec![("PERFORMANCE_HINT", "LATENCY".to_owned())];
        if plugin != Plugin::Npu {
            properties.push(("INFERENCE_PRECISION_HINT", float.to_string()));
        }
        if plugin != Plugin::Npu && is_stateful {
            properties.push(("KV_CACHE_PRECISION", cache_types.keys.to_string()));
        }
        if plugin == Plugin::Cpu {
            // Inputs are rounded to 8 bits for quantized weights, as our own kernels do it.
            properties.push(("DYNAMIC_QUANTIZATION_GROUP_SIZE", "32".to_owned()));
            properties.push(("ENABLE_CPU_PINNING", "NO".to_owned()));
            // By default it keeps kernels for thousands of shapes, at a megabyte for each length of prompt.
            properties.push(("CPU_RUNTIME_CACHE_CAPACITY", "64".to_owned()));
        }
        // Its fuser of small ops crashes on these, at least with static shapes and one thread.
        let is_unsafe_to_fuse = |op: &Op| match op {
            Op::Linear { updates, .. } => !updates.is_empty(),
            Op::Attention { attention, .. } => attention.is_latent,
            _ => false,
        };
        if plugin == Plugin::Cpu && graph.nodes().any(|(_, node)| is_unsafe_to_fuse(&node.op)) {
            properties.push(("SNIPPETS_MODE", "DISABLE".to_owned()));
        }
        let setup = format!("{WEIGHTS_VERSION} {device:?} {properties:?}");
        properties.extend((plugin == Plugin::Cpu).then(|| ("INFERENCE_NUM_THREADS", threads.to_string())));

        let mut core = Core::new()?;
        properties.iter().try_for_each(|(key, value)| core.set_property(device.target, key, value))?;
        let recipe = Recipe { policy: Policy { plugin, settings, float }, cache_types, is_stateful };
        Ok(Self { core, device: device.clone(), recipe, setup, shelf: Shelf::of_user().filter(|_| !is_test) })
    }

    pub fn compile(&self, graph: &Graph, sizes: Sizes) -> Result<Program> {
        let (Translation { xml, weights, feeds }, target) = (translate(graph, self.recipe, sizes)?, self.device.target);
        let compile = || {
            tracing::info!("compiling a model for {}", self.device);
            self.core.compile(target, &xml, weights.len(), |buffer| weights.fill(buffer))
        };
        let compiled = match &self.shelf {
            None => compile()?,
            Some(shelf) => {
                let mut hasher = blake3::Hasher::new();
                weights.hash(hasher.update(self.setup.as_bytes()).update(xml.as_bytes()))?;
                shelf.get(hasher.finalize(), &self.core, target, compile)?
            }
        };
        Ok(Program { sizes, feeds, request: compiled.request()?, compiled })
    }
}
