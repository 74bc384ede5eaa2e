//! Runs a plan's steps in order.

use std::mem::take;

use chaski_graph::plan::{MAX_RESULTS, Plan};
use chaski_graph::{Backend, Batch, CacheTypes, Graph, Outputs, PageId, PageKind, Part, Result, Value};

use crate::machine::Machine;
use crate::memory::Buffer;
use crate::placement::Placement;
use crate::pool::Threads;
use crate::simd::Simd;

/// How a graph is loaded.
#[derive(Clone)]
pub struct Options {
    /// What computes.
    pub threads: Threads,
    /// How keys and values are stored.
    pub cache_types: CacheTypes,
    /// Whether the weights are repacked at load, as far as memory allows. The others run from their file, more slowly
    /// and with the same bits. A browser always repacks.
    pub repacks: bool,
    /// The memory that repacking leaves free for what is to come, such as the cache.
    pub reserved_bytes: u64,
    /// Whether to keep the repacked weights from being swapped out. If the system refuses, that is a warning.
    pub lock_weights: bool,
}

impl Options {
    /// Threads of its own, an F16 cache, repacking and no locking.
    pub fn with_threads(count: usize) -> Result<Self> {
        Ok(Self {
            threads: Threads::start(count)?,
            cache_types: CacheTypes::default(),
            repacks: true,
            reserved_bytes: 0,
            lock_weights: false,
        })
    }
}

pub struct Cpu<S> {
    plan: Plan<Placement>,
    buffers: Vec<Buffer>,
    /// How many values the latest step left for each of the plan's outputs.
    output_lens: [usize; 2],
    threads: Threads,
    machine: Machine<S>,
}

impl<S: Simd> Cpu<S> {
    pub fn new(simd: S, graph: &Graph, options: Options) -> Result<Self> {
        let mut placement = Placement::new(options.cache_types);
        let plan = Plan::new(graph, &mut placement);
        let (threads, Placement { packer, cache }) = (options.threads, placement);
        let weights = packer.pack(simd, &mut threads.pool(), options.repacks, options.reserved_bytes)?;
        if options.lock_weights
            && let Err(error) = weights.arena.lock()
        {
            let kib = weights.arena.bytes().div_ceil(1024);
            let advice = if cfg!(unix) { format!("; raise `ulimit -l` above {kib} (KiB)") } else { String::new() };
            tracing::warn!("the weights could not be locked in memory: {error}{advice}");
        }
        let machine = Machine::new(simd, weights, cache, plan.ropes.len());
        Ok(Self { buffers: vec![Buffer::default(); plan.buffers.len()], plan, output_lens: [0; 2], threads, machine })
    }
}

impl<S: Simd> Backend for Cpu<S> {
    fn submit_part(&mut self, batch: &Batch, Part { nodes, rows }: &Part) -> Result<()> {
        let Self { plan, buffers, machine, .. } = self;
        let pool = &mut self.threads.pool();
        let len = |value: Value| batch.count(plan.slot(value).rows) * plan.slot(value).width;
        self.output_lens = [0; 2];
        if nodes.start == 0 {
            machine.compute_angles(pool, plan, batch)?;
        }
        for step in plan.steps.iter().filter(|step| nodes.contains(&step.node)) {
            // The results' buffers are taken out for the step, so that the inputs' can be borrowed beside them.
            let mut taken: [Buffer; MAX_RESULTS] = Default::default();
            let mut results: [&mut [f32]; MAX_RESULTS] = Default::default();
            for ((&value, taken), result) in step.results.iter().zip(&mut taken).zip(&mut results) {
                *taken = take(&mut buffers[plan.slot(value).buffer]);
                *result = taken.grown(len(value))?;
            }
            let input =
                |index: usize| step.inputs.get(index).map_or(&[][..], |&x| &buffers[plan.slot(x).buffer][..len(x)]);
            let outcome = machine.run(pool, plan, step, (batch, rows), [input(0), input(1), input(2)], results);
            step.results.iter().zip(taken).for_each(|(&value, taken)| buffers[plan.slot(value).buffer] = taken);
            outcome?;
        }
        self.output_lens = plan.outputs.map(|output| output.filter(|x| x.index() < nodes.end).map_or(0, len));
        Ok(())
    }

    fn outputs(&mut self) -> Outputs<'_> {
        let mut found: [&mut [f32]; 2] = Default::default();
        let places = self.plan.outputs.map(|output| output.map(|value| self.plan.slot(value).buffer));
        for (index, buffer) in self.buffers.iter_mut().enumerate() {
            if let Some(kind) = places.iter().position(|&place| place == Some(index)) {
                found[kind] = &mut buffer[..self.output_lens[kind]];
            }
        }
        let [logits, embeddings] = found;
        Outputs { logits, embeddings }
    }

    fn copy_page(&mut self, kind: PageKind, from: PageId, to: PageId) -> Result<()> {
        self.machine.cache[kind].copy(from, to)
    }

    fn page_bytes(&self, kind: PageKind) -> Option<usize> {
        Some(self.machine.cache[kind].page_bytes())
    }

    fn export_page(&mut self, kind: PageKind, page: PageId, bytes: &mut [u8]) -> Result<()> {
        self.machine.cache[kind].bytes_of(page).map(|held| bytes.copy_from_slice(held))
    }

    fn import_page(&mut self, kind: PageKind, page: PageId, bytes: &[u8]) -> Result<()> {
        self.machine.cache[kind].bytes_of(page).map(|held| held.copy_from_slice(bytes))
    }
}
