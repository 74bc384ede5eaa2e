//! Gives each kind of step to its kernel.

use std::mem::take;
use std::ops::Range;

use chaski_graph::plan::{MAX_RESULTS, Plan, Step, Work};
use chaski_graph::{Batch, PageKind, Result, Rows};

use crate::cache::{Cache, TransientSpace};
use crate::disjoint::Disjoint;
use crate::kernels::attention::{self, Source};
use crate::kernels::linear::{self, Finish, Target};
use crate::kernels::rowwise::{self, for_rows};
use crate::kernels::{copies, delta, experts, math, route};
use crate::matrix::Weights;
use crate::memory::grown;
use crate::placement::Placement;
use crate::pool::Pool;
use crate::simd::Simd;

/// Everything that a step uses besides its inputs and results.
pub struct Machine<S> {
    simd: S,
    weights: Weights,
    pub cache: Cache,
    /// For each of the plan's RoPEs, the angles of each row.
    angles: Vec<Vec<f32>>,
    linear: linear::Workspace,
    transient: TransientSpace,
    attention: attention::Workspace,
    experts: experts::Workspace,
    gates: Vec<delta::Gates>,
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
    pub fn new(simd: S, weights: Weights, cache: Cache, ropes: usize) -> Self {
        let (linear, transient, attention, experts, gates) = Default::default();
        Self { simd, weights, cache, angles: vec![Vec::new(); ropes], linear, transient, attention, experts, gates }
    }

    pub fn compute_angles(&mut self, pool: &mut Pool, plan: &Plan<Placement>, batch: &Batch) -> Result<()> {
        for (rope, angles) in plan.ropes.iter().zip(&mut self.angles) {
            let width = 2 * rope.rotations.len();
            let angles = grown(angles, batch.count(Rows::All) * width)?;
            each_row!(self.simd, pool, angles, width, |row, out| rope.angles(&batch.positions()[row], out));
        }
        Ok(())
    }

    pub fn run(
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
        let input_width = |index: usize| plan.slot(step.inputs[index]).width;
        let mut project = |targets: [Option<Target>; MAX_RESULTS]| {
            let rows = plan.slot(step.inputs[0]).rows;
            linear::project(simd, pool, weights, &mut self.linear, (x, batch, rows), &targets)
        };
        let target = |projection, finish, out| Some(Target { projection, finish, out: Disjoint::new(out) });
        let is_for_outputs = step.is_for_outputs;
        let inputs = |attention, offsets, source| attention::Inputs {
            attention,
            offsets,
            source,
            batch,
            attending,
            is_for_outputs,
            queries: x,
        };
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
            Work::CachedAttention(layer, offsets) | Work::SharedAttention(layer, offsets) => {
                if matches!(step.work, Work::CachedAttention(..)) {
                    self.cache.append(pool, layer, batch, [y, z])?;
                }
                let inputs = inputs(&layer.attention, offsets, Source::Cache(&self.cache, layer));
                attention::attend(simd, pool, &mut self.attention, &inputs, out)?;
            }
            Work::TwoWayAttention(attention, offsets) => {
                let pages = self.transient.fill(pool, *attention, (batch, attending), [y, z])?;
                let inputs = inputs(attention, offsets, Source::Transient(&pages));
                attention::attend(simd, pool, &mut self.attention, &inputs, out)?;
            }
            Work::Embed(table, by) => {
                let index = |row| batch.look_up(*by, row, table.rows);
                (0..batch.count(Rows::All)).try_for_each(|row| index(row).map(drop))?;
                let read = |row, out: &mut [f32]| weights.read_row(table, index(row).expect("checked"), out);
                copies::for_rows(pool, out, width, &read);
            }
            Work::Input(first) => {
                copies::for_rows(pool, out, width, &|row, out| {
                    out.copy_from_slice(&batch.given(row)[*first..][..width])
                });
            }
            Work::ScatterRows => copies::for_rows(pool, out, width, &|row, out| match batch.given_row(row) {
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
            Work::Slice { heads, first } => {
                copies::slice(pool, x, [input_width(0) / heads, *first, width / heads], out)
            }
            Work::Concat(heads) => copies::concat(pool, [x, y], [0, 1].map(|index| input_width(index) / heads), out),
            Work::GatherRows(rows) => {
                let picks = batch.picks(*rows);
                copies::for_rows(pool, out, width, &|row, out| out.copy_from_slice(&x[picks[row] * width..][..width]));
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
            Work::Mul => {
                let len = input_width(1);
                each_row!(simd, pool, out, width, |row, out| rowwise::product(
                    &x[row * width..],
                    &y[row * len..][..len],
                    out
                ));
            }
            Work::HeadLinear(stack) => {
                let jobs = &mut self.experts.jobs;
                jobs.sort(x.len() / stack.first.width, stack.count, &|job| job % stack.count)?;
                jobs.project((simd, weights), pool, x, (stack, None), out)?;
            }
            Work::Route(routing) => route::route(pool, routing, x, out),
            Work::Experts(mixture) => mixture.run((simd, weights), pool, &mut self.experts, [x, y], out)?,
            Work::CausalConv(conv) => conv.run(simd, pool, (&mut self.cache[PageKind::State], batch), x, out)?,
            Work::GatedDelta(rule) => {
                rule.run(simd, pool, (&mut self.cache[PageKind::State], batch), &mut self.gates, [x, y, z], out)?;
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
