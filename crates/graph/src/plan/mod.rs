//! Turns a graph into a back end's steps: fuses neighbouring nodes, and lets values whose lives do not overlap share a
//! buffer.

mod step;

use std::sync::Arc;

pub use step::{Placer, Step, Work};

use crate::{Graph, Linear, Node, Op, Output, Role, Rope, Rows, Update, Value};

/// The most projections that are fused into one step.
pub const MAX_RESULTS: usize = 3;

/// Where a value lives. All values in one buffer have the same shape.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    /// Counted from zero.
    pub buffer: usize,
    /// Which rows it has.
    pub rows: Rows,
    /// The number of values in a row.
    pub width: usize,
}

/// The work of a graph's own nodes.
pub struct Plan<P: Placer> {
    /// In order.
    pub steps: Vec<Step<P>>,
    /// The distinct RoPEs, whose angles are computed once for a batch.
    pub ropes: Vec<Arc<Rope>>,
    /// The shape of each buffer.
    pub buffers: Vec<Slot>,
    /// The logits and the embeddings.
    pub outputs: [Option<Value>; 2],
    /// By value. Those that fusion removed have none.
    slots: Vec<Option<Slot>>,
}

impl<P: Placer> Plan<P> {
    /// Calls `placer` in the order of the nodes.
    pub fn new(graph: &Graph, placer: &mut P) -> Self {
        let nodes = Vec::from_iter(graph.nodes());
        let outputs = [Output::Logits, Output::Embeddings].map(|output| graph.output(output));
        let mut uses = vec![0; nodes.len()];
        let inputs = nodes.iter().flat_map(|(_, node)| node.op.inputs());
        inputs.chain(outputs.into_iter().flatten()).for_each(|used| uses[used.index()] += 1);

        let outputs = outputs.map(|output| output.filter(|&value| graph[value].role.is_own()));
        let mut plan = Self { steps: vec![], ropes: vec![], buffers: vec![], outputs, slots: vec![] };
        let mut rest = &nodes[..];
        while let Some(&(value, node)) = rest.first() {
            let alone = |work, inputs| Step::new(value, work, inputs, vec![value]);
            let (step, covered) = match (&node.role, &node.op) {
                (Role::Absent, _) => (None, 1),
                (Role::Received(mailbox), _) => (Some(alone(Work::Receive(mailbox.clone()), vec![])), 1),
                (_, Op::Linear { x, .. }) => {
                    let (step, covered) = fuse_linears(*x, rest, &uses, placer);
                    (Some(step), covered)
                }
                (_, Op::Attention { q, offsets, .. }) if let Some(lender) = graph.cache_lender(value) => {
                    let work = Work::SharedAttention(plan.layer_of(lender), placer.offsets(offsets));
                    (Some(alone(work, vec![*q])), 1)
                }
                _ => (Some(alone(plan.work(node, placer), node.op.inputs())), 1),
            };
            plan.steps.extend(step);
            for &(value, node) in &rest[..covered] {
                if let Role::Sent(mailbox) = &node.role {
                    let work = Work::Send(mailbox.clone());
                    plan.steps.push(Step::new(value, work, vec![value], vec![]));
                }
            }
            rest = &rest[covered..];
        }
        plan.find_steps_for_outputs(graph);
        plan.assign_buffers(graph);
        plan
    }

    /// Where an input or a result of a step lives.
    pub fn slot(&self, value: Value) -> Slot {
        self.slots[value.index()].expect("steps name only values that are stored")
    }

    fn work(&mut self, node: &Node, placer: &mut P) -> Work<P> {
        let merged = if let Rows::Merged(count) = node.rows { count } else { 1 };
        match &node.op {
            Op::Linear { .. } => unreachable!("projections are fused"),
            Op::Embed { table, by } => Work::Embed(placer.table(table), *by),
            Op::Input { first } => Work::Input(*first),
            Op::ScatterRows { .. } => Work::ScatterRows,
            Op::Regroup { .. } => Work::Regroup(merged),
            Op::Pool { .. } => Work::Pool(merged),
            &Op::Slice { heads, first, .. } => Work::Slice { heads, first },
            Op::Concat { heads, .. } => Work::Concat(*heads),
            Op::HeadLinear { stack, .. } => Work::HeadLinear(placer.heads(stack)),
            Op::GatherRows { .. } => Work::GatherRows(node.rows),
            Op::Norm { kind, norm, .. } => Work::Norm(*kind, placer.norm(norm)),
            Op::Unary { function, .. } => Work::Unary(*function),
            Op::Add { .. } => Work::Add,
            Op::Mul { .. } => Work::Mul,
            Op::Glu { activation, .. } => Work::Glu(*activation),
            Op::Rope { rope, .. } => Work::Rope(self.rope_index(rope)),
            Op::Attention { attention, offsets, .. } if attention.reach.is_cached() => {
                Work::CachedAttention(placer.layer(*attention), placer.offsets(offsets))
            }
            Op::Attention { attention, offsets, .. } => Work::TwoWayAttention(*attention, placer.offsets(offsets)),
            Op::Route { routing, .. } => Work::Route(placer.routing(routing)),
            Op::Experts { experts, .. } => Work::Experts(placer.experts(experts)),
            Op::CausalConv { conv, .. } => Work::CausalConv(placer.conv(conv)),
            Op::GatedDelta { delta, .. } => Work::GatedDelta(placer.delta(delta)),
        }
    }

    fn layer_of(&self, attention: Value) -> P::Layer {
        match self.steps.iter().find(|step| step.node == attention.index()).map(|step| &step.work) {
            Some(Work::CachedAttention(layer, _)) => layer.clone(),
            _ => unreachable!("a lender is planned before its borrowers"),
        }
    }

    fn rope_index(&mut self, rope: &Arc<Rope>) -> usize {
        self.ropes.iter().position(|known| known == rope).unwrap_or_else(|| {
            self.ropes.push(rope.clone());
            self.ropes.len() - 1
        })
    }

    fn find_steps_for_outputs(&mut self, graph: &Graph) {
        let mut is_read_whole = vec![false; graph.nodes().len()];
        let readers = self.steps.iter().filter(|step| !matches!(step.work, Work::GatherRows(Rows::Outputs)));
        for value in readers.flat_map(|step| &step.inputs).chain(self.outputs.iter().flatten()) {
            is_read_whole[value.index()] = true;
        }
        for step in &mut self.steps {
            step.is_for_outputs = !step.results.iter().any(|result| is_read_whole[result.index()]);
        }
    }

    fn assign_buffers(&mut self, graph: &Graph) {
        let mut last_use = vec![None; graph.nodes().len()];
        for (index, step) in self.steps.iter().enumerate() {
            step.inputs.iter().chain(&step.results).for_each(|value| last_use[value.index()] = Some(index));
        }
        // The caller reads the outputs after the last step.
        self.outputs.iter().flatten().for_each(|output| last_use[output.index()] = None);
        self.slots = vec![None; last_use.len()];
        let mut free: Vec<Slot> = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            for &result in &step.results {
                let Node { rows, width, .. } = graph[result];
                // The one freed last is the likeliest to be in the cache.
                let reusable = free.iter().rposition(|slot| (slot.rows, slot.width) == (rows, width));
                self.slots[result.index()] = Some(reusable.map(|found| free.remove(found)).unwrap_or_else(|| {
                    let slot = Slot { buffer: self.buffers.len(), rows, width };
                    self.buffers.push(slot);
                    slot
                }));
            }
            for value in step.inputs.iter().chain(&step.results) {
                if last_use[value.index()].take_if(|last| *last == index).is_some() {
                    free.extend(self.slots[value.index()]);
                }
            }
        }
    }
}

/// The step for the projections of `x` at the start of `nodes`, and how many nodes it covers.
fn fuse_linears<P: Placer>(x: Value, nodes: &[(Value, &Node)], uses: &[usize], placer: &mut P) -> (Step<P>, usize) {
    let linears = nodes.iter().map_while(|&(value, node)| match &node.op {
        Op::Linear { x: input, linear, updates } if *input == x && node.role.is_own() => {
            Some((value, (linear, updates)))
        }
        _ => None,
    });
    let linears = Vec::from_iter(linears.take(MAX_RESULTS));
    let mut place = |(linear, updates): (&Linear, &Vec<Update>)| placer.projection(linear, updates);

    let used_once = linears.iter().all(|(value, _)| uses[value.index()] == 1);
    if let Some(&(result, next)) = nodes.get(linears.len()).filter(|(_, next)| used_once && next.role.is_own()) {
        let fused = |work, inputs| (Step::new(result, work, inputs, vec![result]), linears.len() + 1);
        match (&linears[..], &next.op) {
            (&[(value, linear)], &Op::Add { a, b }) if value == a || value == b => {
                return fused(Work::ResidualLinear(place(linear)), vec![x, if value == a { b } else { a }]);
            }
            (&[(value, linear)], &Op::Unary { x: input, function }) if value == input => {
                return fused(Work::UnaryLinear(place(linear), function), vec![x]);
            }
            (&[first, second], &Op::Glu { gate, up, activation }) if [first.0, second.0] == [gate, up] => {
                let (gate, up) = (place(first.1), place(second.1));
                return fused(Work::GatedLinear { gate, up, activation }, vec![x]);
            }
            _ => {}
        }
    }
    let (results, projections) = linears.iter().map(|&(value, linear)| (value, place(linear))).unzip();
    (Step::new(nodes[0].0, Work::Linear(projections), vec![x], results), linears.len())
}
