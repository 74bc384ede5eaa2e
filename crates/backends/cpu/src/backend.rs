//! Runs a plan's steps in order.

use std::mem::take;
use std::ops::Range;

use chaski_graph::plan::{MAX_RESULTS, Plan, Step, Work};
use chaski_graph::{Backend, Batch, CacheTypes, Graph, Outputs, PageId, Part, Result, Rows, Value};

use crate::cache::{Cache, TransientSpace};
use crate::kernels::attention::{self, Source};
use crate::kernels::linear::{self, Finish, Target};
use crate::kernels::math;
use crate::kernels::rounded::Rounded;
use crate::kernels::rowwise::{self, for_rows};
use crate::matrix::Packer;
use crate::memory::{Arena, Buffer, grown};
use crate::placement::Placement;
use crate::pool::{Disjoint, Pool, Threads};
use crate::simd::Simd;

/// How a graph is loaded.
#[derive(Clone)]
pub struct Options {
    /// What computes.
    pub threads: Threads,
    /// How keys and values are stored.
    pub cache_types: CacheTypes,
    /// Whether to keep the weights from being swapped out. If the system refuses, that is a warning.
    pub lock_weights: bool,
}

impl Options {
    /// Threads of its own, an F16 cache, and no locking.
    pub fn with_threads(count: usize) -> Result<Self> {
        Ok(Self { threads: Threads::start(count)?, cache_types: CacheTypes::default(), lock_weights: false })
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

/// Everything that a step uses besides its inputs and results.
struct Machine<S> {
    simd: S,
    weights: Arena,
    cache: Cache,
    /// For each of the plan's RoPEs, the angles of each row.
    angles: Vec<Vec<f32>>,
    rounded: Rounded,
    transient: TransientSpace,
    attention: attention::Workspace,
}

impl<S: Simd> Cpu<S> {
    pub fn new(simd: S, graph: &Graph, options: Options) -> Result<Self> {
        let mut placement = Placement { packer: Packer::default(), cache: Cache::new(options.cache_types) };
        let plan = Plan::new(graph, &mut placement);
        let (threads, Placement { packer, cache }) = (options.threads, placement);
        let weights = packer.pack(simd, &mut threads.pool())?;
        if options.lock_weights
            && let Err(error) = weights.lock()
        {
            let kib = weights.bytes().div_ceil(1024);
            tracing::warn!("the weights could not be locked in memory: {error}; raise `ulimit -l` above {kib} (KiB)");
        }
        let angles = vec![Vec::new(); plan.ropes.len()];
        let (rounded, transient, attention) = Default::default();
        let machine = Machine { simd, weights, cache, angles, rounded, transient, attention };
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

    fn copy_page(&mut self, from: PageId, to: PageId) -> Result<()> {
        self.machine.cache.copy_page(from, to)
    }
}

/// [`for_rows`], with the kernel inlined as vectorising needs.
macro_rules! each_row {
    ($simd:expr, $pool:ident, $out:expr, $width:expr, |$row:ident, $values:ident| $kernel:expr) => {
        for_rows(
            $simd,
            $pool,
            $out,
            $width,
            #[inline(always)]
            |$row, $values| $kernel,
        )
    };
}

impl<S: Simd> Machine<S> {
    fn compute_angles(&mut self, pool: &mut Pool, plan: &Plan<Placement>, batch: &Batch) -> Result<()> {
        for (rope, angles) in plan.ropes.iter().zip(&mut self.angles) {
            let width = 2 * rope.rotations.len();
            let angles = grown(angles, batch.count(Rows::All) * width)?;
            each_row!(self.simd, pool, angles, width, |row, out| rope.angles(&batch.positions()[row], out));
        }
        Ok(())
    }

    fn run(
        &mut self,
        pool: &mut Pool,
        plan: &Plan<Placement>,
        step: &Step<Placement>,
        (batch, attending): (&Batch, &Range<usize>),
        [x, y, z]: [&[f32]; 3],
        mut results: [&mut [f32]; MAX_RESULTS],
    ) -> Result<()> {
        let (simd, weights) = (self.simd, &self.weights);
        let width = step.results.first().map_or(0, |&result| plan.slot(result).width);
        let mut project = |targets: [Option<Target>; MAX_RESULTS]| {
            linear::project(simd, pool, weights, &mut self.rounded, x, &targets)
        };
        let target = |projection, finish, out| Some(Target { projection, finish, out: Disjoint::new(out) });
        let is_for_outputs = step.is_for_outputs;
        let inputs =
            |attention, source| attention::Inputs { attention, source, batch, attending, is_for_outputs, queries: x };
        let out = take(&mut results[0]);
        match &step.work {
            Work::Linear(projections) => {
                results[0] = out;
                let mut projections = projections.iter();
                project(results.map(|out| target(projections.next()?, Finish::Nothing, out)))?;
            }
            Work::ResidualLinear(projection) => project([target(projection, Finish::Residual(y), out), None, None])?,
            Work::UnaryLinear(projection, function) => {
                project([target(projection, Finish::Unary(*function), out), None, None])?;
            }
            Work::GatedLinear { gate, up, activation } => {
                project([target(up, Finish::Gate(gate, *activation), out), None, None])?;
            }
            Work::CachedAttention(layer) => {
                self.cache.append(pool, layer, batch, [y, z])?;
                let inputs = inputs(&layer.attention, Source::Cache(&self.cache, layer));
                attention::attend(simd, pool, &mut self.attention, &inputs, out)?;
            }
            Work::TwoWayAttention(attention) => {
                let pages = self.transient.fill(pool, *attention, (batch, attending), [y, z])?;
                let inputs = inputs(attention, Source::Transient(&pages));
                attention::attend(simd, pool, &mut self.attention, &inputs, out)?;
            }
            Work::Embed(table, by) => {
                let index = |row| batch.look_up(*by, row, table.rows);
                (0..batch.count(Rows::All)).try_for_each(|row| index(row).map(drop))?;
                each_row!(simd, pool, out, width, |row, out| table.read_row(
                    weights,
                    index(row).expect("checked"),
                    out
                ));
            }
            Work::Input(first) => {
                each_row!(simd, pool, out, width, |row, out| out.copy_from_slice(&batch.given(row)[*first..][..width]));
            }
            Work::ScatterRows => each_row!(simd, pool, out, width, |row, out| match batch.given_row(row) {
                Some(given) => out.copy_from_slice(&x[given * width..][..width]),
                None if y.is_empty() => out.fill(0.0),
                None => out.copy_from_slice(&y[row * width..][..width]),
            }),
            Work::Regroup(_) => out.copy_from_slice(&x[..out.len()]),
            Work::Pool(count) => {
                each_row!(simd, pool, out, width, |row, out| rowwise::mean(
                    &x[row * count * width..][..count * width],
                    out
                ));
            }
            Work::Concat => {
                let left = plan.slot(step.inputs[0]).width;
                each_row!(simd, pool, out, width, |row, out| {
                    out[..left].copy_from_slice(&x[row * left..][..left]);
                    out[left..].copy_from_slice(&y[row * (width - left)..][..width - left]);
                });
            }
            Work::GatherRows(rows) => {
                let picks = batch.picks(*rows);
                each_row!(simd, pool, out, width, |row, out| out.copy_from_slice(&x[picks[row] * width..][..width]));
            }
            Work::Norm(kind, norm) => {
                let len = norm.weight.len();
                each_row!(simd, pool, out, len, |group, out| rowwise::norm(simd, *kind, norm, &x[group * len..], out));
            }
            Work::Unary(function) => {
                each_row!(simd, pool, out, width, |row, out| rowwise::unary::<S>(*function, &x[row * width..], out));
            }
            Work::Add => {
                each_row!(simd, pool, out, width, |row, out| rowwise::sum(&x[row * width..], &y[row * width..], out))
            }
            Work::Glu(activation) => {
                each_row!(simd, pool, out, width, |row, out| math::glu::<S>(
                    *activation,
                    &x[row * width..],
                    &y[row * width..],
                    out
                ));
            }
            Work::Send(mailbox) => grown(&mut mailbox.open(), x.len())?.copy_from_slice(x),
            Work::Receive(mailbox) => out.copy_from_slice(&mailbox.open()[..out.len()]),
            Work::Rope(index) => {
                let (rope, angles) = (&plan.ropes[*index], &self.angles[*index]);
                let len = 2 * rope.rotations.len();
                each_row!(simd, pool, out, width, |row, out| rowwise::rope(
                    rope,
                    &angles[row * len..],
                    &x[row * width..],
                    out
                ));
            }
        }
        Ok(())
    }
}
