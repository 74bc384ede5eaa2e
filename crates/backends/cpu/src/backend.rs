//! Runs a plan's steps in order.

use std::mem::take;

use chaski_graph::{Backend, Batch, Graph, PageId, Result, Rows, Value};

use crate::cache::Cache;
use crate::kernels::attention::{self, Span};
use crate::kernels::linear::{self, Finish, MAX_RESULTS, RoundedInputs, Target};
use crate::kernels::math;
use crate::kernels::rowwise::{self, for_rows};
use crate::matrix::Packer;
use crate::memory::{Arena, grown};
use crate::plan::{Plan, Step, Work};
use crate::pool::{Disjoint, Pool};
use crate::simd::Simd;

pub struct Cpu<S> {
    plan: Plan,
    buffers: Vec<Vec<f32>>,
    output_len: usize,
    machine: Machine<S>,
}

/// Everything that a step uses besides its inputs and results.
struct Machine<S> {
    simd: S,
    pool: Pool,
    weights: Arena,
    cache: Cache,
    /// For each of the plan's RoPEs, the angles of each row.
    angles: Vec<Vec<f32>>,
    rounded: RoundedInputs,
    spans: Vec<Span>,
}

impl<S: Simd> Cpu<S> {
    pub fn new(simd: S, graph: &Graph, threads: usize) -> Result<Self> {
        let (mut pool, mut packer, mut cache) = (Pool::new(threads)?, Packer::default(), Cache::default());
        let plan = Plan::new(graph, &mut packer, &mut cache);
        let weights = packer.pack(simd, &mut pool)?;
        let angles = vec![Vec::new(); plan.ropes.len()];
        let machine = Machine { simd, pool, weights, cache, angles, rounded: RoundedInputs::default(), spans: vec![] };
        Ok(Self { buffers: vec![Vec::new(); plan.buffer_count], plan, output_len: 0, machine })
    }
}

impl<S: Simd> Backend for Cpu<S> {
    fn submit(&mut self, batch: &Batch) -> Result<()> {
        let Self { plan, buffers, machine, .. } = self;
        let len = |value: Value| batch.count(plan.slot(value).rows) * plan.slot(value).width;
        machine.compute_angles(plan, batch)?;
        for step in &plan.steps {
            // The results' buffers are taken out for the step, so that the inputs' can be borrowed beside them.
            let mut taken: [Vec<f32>; MAX_RESULTS] = Default::default();
            let mut results: [&mut [f32]; MAX_RESULTS] = Default::default();
            for ((&value, taken), result) in step.results.iter().zip(&mut taken).zip(&mut results) {
                *taken = take(&mut buffers[plan.slot(value).buffer]);
                *result = grown(taken, len(value))?;
            }
            let input =
                |index: usize| step.inputs.get(index).map_or(&[][..], |&x| &buffers[plan.slot(x).buffer][..len(x)]);
            machine.run(plan, step, batch, [input(0), input(1), input(2)], results)?;
            step.results.iter().zip(taken).for_each(|(&value, taken)| buffers[plan.slot(value).buffer] = taken);
        }
        self.output_len = len(plan.output);
        Ok(())
    }

    fn outputs(&mut self) -> &mut [f32] {
        self.buffers[self.plan.slot(self.plan.output).buffer].get_mut(..self.output_len).unwrap_or_default()
    }

    fn copy_page(&mut self, from: PageId, to: PageId) -> Result<()> {
        self.machine.cache.copy_page(from, to)
    }
}

/// [`for_rows`], with the kernel inlined as vectorising needs.
macro_rules! each_row {
    ($machine:ident, $out:expr, $width:expr, |$row:ident, $values:ident| $kernel:expr) => {
        for_rows(
            $machine.simd,
            &mut $machine.pool,
            $out,
            $width,
            #[inline(always)]
            |$row, $values| $kernel,
        )
    };
}

impl<S: Simd> Machine<S> {
    fn compute_angles(&mut self, plan: &Plan, batch: &Batch) -> Result<()> {
        for (rope, angles) in plan.ropes.iter().zip(&mut self.angles) {
            let width = 2 * rope.rotations.len();
            let angles = grown(angles, batch.count(Rows::All) * width)?;
            each_row!(self, angles, width, |row, out| rowwise::rope_angles(rope, &batch.positions()[row], out));
        }
        Ok(())
    }

    fn run(
        &mut self,
        plan: &Plan,
        step: &Step,
        batch: &Batch,
        [x, y, z]: [&[f32]; 3],
        mut results: [&mut [f32]; MAX_RESULTS],
    ) -> Result<()> {
        let (simd, weights, width) = (self.simd, self.weights.lines(), plan.slot(step.results[0]).width);
        let mut project = |targets: [Option<Target>; MAX_RESULTS]| {
            linear::project(simd, &mut self.pool, weights, &mut self.rounded, x, &targets)
        };
        let target = |projection, finish, out| Some(Target { projection, finish, out: Disjoint::new(out) });
        let out = take(&mut results[0]);
        match &step.work {
            Work::Linear(projections) => {
                results[0] = out;
                let mut projections = projections.iter();
                project(results.map(|out| target(projections.next()?, Finish::Nothing, out)))?;
            }
            Work::ResidualLinear(projection) => project([target(projection, Finish::Residual(y), out), None, None])?,
            Work::GatedLinear { gate, up, activation } => {
                project([target(up, Finish::Gate(gate, *activation), out), None, None])?;
            }
            Work::Attention(layer) => {
                self.cache.append(layer, batch, y, z)?;
                let inputs = attention::Inputs { cache: &self.cache, layer, batch, queries: x };
                attention::attend(simd, &mut self.pool, &mut self.spans, &inputs, out);
            }
            Work::Embed(table) => {
                each_row!(self, out, width, |row, out| table.read_row(weights, batch.tokens()[row] as usize, out));
            }
            Work::GatherRows => {
                each_row!(self, out, width, |row, out| out
                    .copy_from_slice(&x[batch.outputs()[row] * width..][..width]));
            }
            Work::Norm(norm) => {
                let len = norm.weight.len();
                each_row!(self, out, len, |group, out| rowwise::rms_norm(simd, norm, &x[group * len..], out));
            }
            Work::Unary(function) => {
                each_row!(self, out, width, |row, out| rowwise::unary::<S>(*function, &x[row * width..], out));
            }
            Work::Add => {
                each_row!(self, out, width, |row, out| rowwise::sum(&x[row * width..], &y[row * width..], out))
            }
            Work::Glu(activation) => {
                each_row!(self, out, width, |row, out| math::glu::<S>(
                    *activation,
                    &x[row * width..],
                    &y[row * width..],
                    out
                ));
            }
            Work::Rope(index) => {
                let (rope, angles) = (&plan.ropes[*index], &self.angles[*index]);
                let len = 2 * rope.rotations.len();
                each_row!(self, out, width, |row, out| rowwise::rope(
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
