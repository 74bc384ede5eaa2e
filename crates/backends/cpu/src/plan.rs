//! Turns a graph into steps: fuses neighbouring nodes, and lets values whose lives do not overlap share a buffer.

use std::sync::Arc;

use chaski_graph::{
    Activation, Attention, Graph, Linear, Lookup, Node, Norm, NormKind, Op, Output, Rope, Rows, Unary, Value,
};

use crate::cache::{Cache, CachedLayer};
use crate::kernels::linear::{MAX_RESULTS, Projection};
use crate::matrix::{Matrix, Packer};

/// A node, or several fused ones.
pub struct Step {
    pub work: Work,
    pub inputs: Vec<Value>,
    pub results: Vec<Value>,
}

/// What a step does with its inputs, which are in the order of the graph's op unless stated.
pub enum Work {
    Embed(Matrix, Lookup),
    /// The first column.
    Input(usize),
    ScatterRows,
    Regroup,
    /// The number of rows that make one.
    Pool(usize),
    Concat,
    GatherRows(Rows),
    /// One result for each projection of the same input.
    Linear(Vec<Projection>),
    /// A projection of the first input, plus the second.
    ResidualLinear(Projection),
    UnaryLinear(Projection, Unary),
    GatedLinear {
        gate: Projection,
        up: Projection,
        activation: Activation,
    },
    Norm(NormKind, Norm),
    Unary(Unary),
    Add,
    Glu(Activation),
    /// The index in [`Plan::ropes`].
    Rope(usize),
    CachedAttention(CachedLayer),
    TwoWayAttention(Attention),
}

/// Where a value lives.
#[derive(Clone, Copy, PartialEq)]
pub struct Slot {
    pub buffer: usize,
    pub rows: Rows,
    pub width: usize,
}

pub struct Plan {
    pub steps: Vec<Step>,
    /// The distinct RoPEs, whose angles are computed once for a batch.
    pub ropes: Vec<Arc<Rope>>,
    pub buffer_count: usize,
    /// The logits and the embeddings.
    pub outputs: [Option<Value>; 2],
    /// By value. Those that fusion removed have none.
    slots: Vec<Option<Slot>>,
}

impl Plan {
    /// Also places the weights with `packer`, and the attention layers in `cache`.
    pub fn new<'a>(graph: &'a Graph, packer: &mut Packer<'a>, cache: &mut Cache) -> Self {
        let nodes = Vec::from_iter(graph.nodes());
        let mut uses = vec![0; nodes.len()];
        let outputs = [Output::Logits, Output::Embeddings].map(|output| graph.output(output));
        let inputs = nodes.iter().flat_map(|(_, node)| node.op.inputs());
        inputs.chain(outputs.into_iter().flatten()).for_each(|used| uses[used.index()] += 1);

        let mut plan = Self { steps: vec![], ropes: vec![], buffer_count: 0, outputs, slots: vec![] };
        let mut rest = &nodes[..];
        while let Some(&(value, node)) = rest.first() {
            let work = match &node.op {
                Op::Linear { x, .. } => {
                    let (step, fused) = fuse_linears(*x, rest, &uses, packer);
                    plan.steps.push(step);
                    rest = &rest[fused..];
                    continue;
                }
                Op::Embed { table, by } => Work::Embed(packer.place(table), *by),
                Op::Input { first } => Work::Input(*first),
                Op::ScatterRows { .. } => Work::ScatterRows,
                Op::Regroup { .. } => Work::Regroup,
                Op::Pool { .. } => {
                    let Rows::Merged(count) = node.rows else { unreachable!("the op merges rows") };
                    Work::Pool(count)
                }
                Op::Concat { .. } => Work::Concat,
                Op::GatherRows { .. } => Work::GatherRows(node.rows),
                Op::Norm { kind, norm, .. } => Work::Norm(*kind, norm.clone()),
                Op::Unary { function, .. } => Work::Unary(*function),
                Op::Add { .. } => Work::Add,
                Op::Glu { activation, .. } => Work::Glu(*activation),
                Op::Rope { rope, .. } => Work::Rope(plan.rope_index(rope)),
                Op::Attention { attention, .. } if attention.reach.is_cached() => {
                    Work::CachedAttention(cache.add_layer(*attention))
                }
                Op::Attention { attention, .. } => Work::TwoWayAttention(*attention),
            };
            plan.steps.push(Step { work, inputs: node.op.inputs(), results: vec![value] });
            rest = &rest[1..];
        }
        plan.assign_buffers(graph);
        plan
    }

    pub fn slot(&self, value: Value) -> Slot {
        self.slots[value.index()].expect("steps name only values that are stored")
    }

    fn rope_index(&mut self, rope: &Arc<Rope>) -> usize {
        self.ropes.iter().position(|known| known == rope).unwrap_or_else(|| {
            self.ropes.push(rope.clone());
            self.ropes.len() - 1
        })
    }

    fn assign_buffers(&mut self, graph: &Graph) {
        let mut last_reader = vec![None; graph.nodes().len()];
        for (index, step) in self.steps.iter().enumerate() {
            step.inputs.iter().for_each(|input| last_reader[input.index()] = Some(index));
        }
        // The caller reads the outputs after the last step.
        self.outputs.iter().flatten().for_each(|output| last_reader[output.index()] = None);
        self.slots = vec![None; last_reader.len()];
        let mut free: Vec<Slot> = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            for &result in &step.results {
                let Node { rows, width, .. } = graph[result];
                // The one freed last is the likeliest to be in the cache.
                let reusable = free.iter().rposition(|slot| (slot.rows, slot.width) == (rows, width));
                self.slots[result.index()] = Some(reusable.map(|found| free.remove(found)).unwrap_or_else(|| {
                    self.buffer_count += 1;
                    Slot { buffer: self.buffer_count - 1, rows, width }
                }));
            }
            for input in &step.inputs {
                if last_reader[input.index()].take_if(|reader| *reader == index).is_some() {
                    free.extend(self.slots[input.index()]);
                }
            }
        }
    }
}

/// The step for the projections of `x` at the start of `nodes`, and how many nodes it covers.
fn fuse_linears<'a>(x: Value, nodes: &[(Value, &'a Node)], uses: &[usize], packer: &mut Packer<'a>) -> (Step, usize) {
    let of_x = |&(value, node): &(Value, &'a Node)| match &node.op {
        Op::Linear { x: input, linear } if *input == x => Some((value, linear)),
        _ => None,
    };
    let linears = Vec::from_iter(nodes.iter().map_while(of_x).take(MAX_RESULTS));
    let mut project =
        |linear: &'a Linear| Projection { matrix: packer.place(&linear.weight), bias: linear.bias.clone() };

    let used_once = linears.iter().all(|(value, _)| uses[value.index()] == 1);
    if let Some(&(result, next)) = nodes.get(linears.len()).filter(|_| used_once) {
        let fused = |work, inputs| (Step { work, inputs, results: vec![result] }, linears.len() + 1);
        match (&linears[..], &next.op) {
            (&[(value, linear)], &Op::Add { a, b }) if value == a || value == b => {
                return fused(Work::ResidualLinear(project(linear)), vec![x, if value == a { b } else { a }]);
            }
            (&[(value, linear)], &Op::Unary { x: input, function }) if value == input => {
                return fused(Work::UnaryLinear(project(linear), function), vec![x]);
            }
            (&[first, second], &Op::Glu { gate, up, activation }) if [first.0, second.0] == [gate, up] => {
                return fused(Work::GatedLinear { gate: project(first.1), up: project(second.1), activation }, vec![x]);
            }
            _ => {}
        }
    }
    let (results, projections) = linears.iter().map(|&(value, linear)| (value, project(linear))).unzip();
    (Step { work: Work::Linear(projections), inputs: vec![x], results }, linears.len())
}
