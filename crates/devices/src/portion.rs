//! Decides how much of a model a GPU takes, and loads it so.

use chaski_gpu::{Footprint, Kind, Options, Pools};
use chaski_graph::{Backend, CacheTypes, Division, Graph, Node, Op, PAGE_LEN, Relay, Result, Side};

use crate::Gpu;

/// What is left to the driver, the screen and the logits: a tenth of the memory, and at least this.
const RESERVE_BYTES: u64 = 256 << 20;
/// The most that a cache takes unasked, where the memory is shared or unknown.
const MODEST_CACHE_BYTES: u64 = 1 << 30;
/// The rows that an encoder is taken to need room for.
const ENCODER_ROWS: u64 = 4096;
/// Drivers reset a GPU whose submission takes some seconds. A weak integrated one does this many multiplications in time.
const SAFE_STEP_WORK: u64 = 500_000_000_000;
/// Fewer rows would wait for the memory, and be no quicker.
const LEAST_SAFE_ROWS: u64 = 16;

/// What a model needs.
#[derive(Clone, Copy)]
pub struct Demand<'a> {
    /// The model.
    pub graph: &'a Graph,
    /// The encoders that go on the GPU with it.
    pub encoders: &'a [Graph],
    /// How keys and values are stored.
    pub cache_types: CacheTypes,
    /// Whether the cache, with any recurrent state, stays on the CPU.
    pub keeps_cache: bool,
    /// In so many of the first layers, the experts stay on the CPU.
    pub cpu_expert_layers: usize,
    /// The tokens that the cache must at least have room for.
    pub cache_len: usize,
    /// The pages of windows and of states that go with that.
    pub pools: Pools,
    /// The rows of a step.
    pub batch_len: usize,
}

/// A GPU's share of a model: its last layers with the head, and with all layers the embeddings too.
pub struct Portion<'a> {
    /// How many layers.
    pub layers: usize,
    /// How many of those leave their experts on the CPU.
    pub layers_without_experts: usize,
    /// Its place among the portions that [`fitting`](Self::fitting) tries, from one for the smallest.
    pub size: usize,
    /// The weights that it holds, encoders' included.
    pub weight_bytes: u64,
    /// The most tokens that its cache may have.
    pub cache_room: usize,
    /// The most rows that a step should have unasked.
    pub safe_batch_len: usize,
    fits: bool,
    division: Division,
    gpu: &'a Gpu,
    demand: Demand<'a>,
}

impl<'a> Portion<'a> {
    /// So many layers, above zero, whether or not they fit.
    pub fn of(gpu: &'a Gpu, demand: Demand<'a>, layers: usize) -> Self {
        let starts = demand.graph.layer_starts();
        let first = starts.len().checked_sub(layers).filter(|&kept| kept > 0).map_or(0, |kept| starts[kept]);
        let first_experts = starts.get(demand.cpu_expert_layers).copied().unwrap_or(usize::MAX);
        let leaves_experts =
            |index, node: &Node| demand.cpu_expert_layers > 0 && index < first_experts && is_experts(node);
        let division = demand.graph.divide(|value, node| {
            let is_kept = demand.keeps_cache && node.op.page_kind().is_some();
            if value.index() < first || is_kept || leaves_experts(value.index(), node) {
                Side::Host
            } else {
                Side::Device
            }
        });
        let nodes = demand.graph.nodes().skip(first);
        let layers_without_experts = nodes.filter(|(value, node)| leaves_experts(value.index(), node)).count();

        let (info, footprint) =
            (gpu.info(), |graph| Footprint::of(graph, gpu.info(), demand.cache_types, demand.pools));
        let (own, encoders) =
            (footprint(&division.graphs[Side::Device as usize]), demand.encoders.iter().map(footprint));
        let weight_bytes = own.weight_bytes + encoders.clone().map(|encoder| encoder.weight_bytes).sum::<u64>();
        let activations = own.row_bytes * demand.batch_len as u64
            + encoders.map(|encoder| encoder.row_bytes * ENCODER_ROWS).sum::<u64>();
        let usable = info.memory.map_or(u64::MAX, |memory| memory.saturating_sub(RESERVE_BYTES.max(memory / 10)));
        let least = demand.cache_len.next_multiple_of(PAGE_LEN);
        let left = usable.checked_sub(weight_bytes + activations + own.pool_bytes);

        let is_own_memory = info.kind == Kind::Discrete && info.memory.is_some();
        let spare = left.unwrap_or(0).min(if is_own_memory { u64::MAX } else { MODEST_CACHE_BYTES });
        let tokens = spare.checked_div(own.token_bytes).and_then(|tokens| tokens.try_into().ok()).unwrap_or(usize::MAX);
        let safe_rows = (SAFE_STEP_WORK / own.weight_count.max(1)).max(LEAST_SAFE_ROWS).next_power_of_two();
        Self {
            safe_batch_len: safe_rows.try_into().ok().filter(|_| info.kind == Kind::Integrated).unwrap_or(usize::MAX),
            layers: layers.min(starts.len()),
            layers_without_experts,
            size: layers,
            weight_bytes,
            cache_room: (tokens.min(own.max_cache_len) / PAGE_LEN * PAGE_LEN).max(least),
            fits: left.is_some_and(|left| left >= least as u64 * own.token_bytes),
            division,
            gpu,
            demand,
        }
    }

    /// The largest portion that fits, up to a [`size`](Self::size) of `most`, if any does.
    ///
    /// A row reads few of the experts, so they gain least from the room that they take. They go to the GPU only once all
    /// layers have, and from the last layer on.
    pub fn fitting(gpu: &'a Gpu, demand: Demand<'a>, most: usize) -> Option<Self> {
        let all = demand.graph.layer_starts().len().max(1);
        let has_experts = demand.graph.nodes().any(|(_, node)| is_experts(node));
        let with_experts = if has_experts { all.saturating_sub(demand.cpu_expert_layers) } else { 0 };
        let of_size = |size: usize| {
            let demand = Demand { cpu_expert_layers: all - size.saturating_sub(all), ..demand };
            Self { size, ..Self::of(gpu, demand, size.min(all)) }
        };
        let size = Vec::from_iter(1..=most.min(all + with_experts)).partition_point(|&size| of_size(size).fits);
        (size > 0).then(|| of_size(size))
    }

    /// The model as the CPU is to load it.
    pub fn host_graph(&self) -> &Graph {
        &self.division.graphs[Side::Host as usize]
    }

    /// The model's back end, with a cache of `cache_len` tokens and with these `pools`, and those of the encoders.
    pub async fn load(
        &self,
        cache_len: usize,
        pools: Pools,
        load_host: impl FnOnce(&Graph) -> Result<Box<dyn Backend>>,
    ) -> Result<(Box<dyn Backend>, Vec<Box<dyn Backend>>)> {
        let Demand { cache_types, batch_len, .. } = self.demand;
        let Division { graphs: [host, device], turns } = &self.division;
        let mut backend = self.gpu.load(device, Options { cache_types, cache_len, pools, batch_len }).await?;
        let mut encoders = Vec::new();
        for graph in self.demand.encoders {
            encoders.push(self.gpu.load(graph, Options { cache_types, ..Options::default() }).await?);
        }
        if turns.iter().any(|(side, _)| *side == Side::Host) {
            backend = Box::new(Relay::new([load_host(host)?, backend], turns.clone()));
        }
        Ok((backend, encoders))
    }
}

fn is_experts(node: &Node) -> bool {
    matches!(node.op, Op::Experts { .. })
}
