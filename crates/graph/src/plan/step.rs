//! The steps of a plan, and what a back end makes of the weights in them.

use chaski_gguf::Tensor;

use crate::{
    Activation, Attention, Conv, Delta, Experts, Linear, Lookup, Mailbox, Norm, NormKind, Offsets, Routing, Rows,
    Stack, Unary, Update, Value,
};

/// Gives what a graph holds a place in a back end's memory.
#[allow(missing_docs, reason = "each method makes the type of its name")]
pub trait Placer {
    type Table;
    type Projection;
    type Norm;
    /// An attention layer's share of the cache.
    type Layer: Clone;
    type Offsets;
    type Heads;
    type Routing;
    type Experts;
    /// With its share of a state, as is the next.
    type Conv;
    type Delta;

    fn table(&mut self, table: &Tensor) -> Self::Table;
    fn projection(&mut self, linear: &Linear, updates: &[Update]) -> Self::Projection;
    fn norm(&mut self, norm: &Norm) -> Self::Norm;
    fn layer(&mut self, attention: Attention) -> Self::Layer;
    fn offsets(&mut self, offsets: &Offsets) -> Self::Offsets;
    fn heads(&mut self, stack: &Stack) -> Self::Heads;
    fn routing(&mut self, routing: &Routing) -> Self::Routing;
    fn experts(&mut self, experts: &Experts) -> Self::Experts;
    fn conv(&mut self, conv: &Conv) -> Self::Conv;
    fn delta(&mut self, delta: &Delta) -> Self::Delta;
}

/// A node, or several fused ones.
pub struct Step<P: Placer> {
    /// It runs in the [`Part`](crate::Part) that has this node.
    pub node: usize,
    /// What it does.
    pub work: Work<P>,
    /// What it reads, in the order of the graph's op unless the work says otherwise.
    pub inputs: Vec<Value>,
    /// What it writes. None shares a buffer with an input.
    pub results: Vec<Value>,
    /// Whether nothing but the output rows of its results is read, so that the others need not be computed.
    pub is_for_outputs: bool,
}

impl<P: Placer> Step<P> {
    pub(super) fn new(node: Value, work: Work<P>, inputs: Vec<Value>, results: Vec<Value>) -> Self {
        Self { node: node.index(), work, inputs, results, is_for_outputs: false }
    }
}

/// What a step does.
#[allow(missing_docs, reason = "the rest are the ops of their names")]
pub enum Work<P: Placer> {
    Embed(P::Table, Lookup),
    /// The first column.
    Input(usize),
    ScatterRows,
    /// The number of rows that make one.
    Regroup(usize),
    /// The number of rows that make one.
    Pool(usize),
    Slice {
        heads: usize,
        first: usize,
    },
    /// The number of heads.
    Concat(usize),
    GatherRows(Rows),
    /// One result for each projection of the same input.
    Linear(Vec<P::Projection>),
    /// A projection of the first input, plus the second.
    ResidualLinear(P::Projection),
    UnaryLinear(P::Projection, Unary),
    GatedLinear {
        gate: P::Projection,
        up: P::Projection,
        activation: Activation,
    },
    HeadLinear(P::Heads),
    Norm(NormKind, P::Norm),
    Unary(Unary),
    Add,
    Mul,
    Glu(Activation),
    /// The index in [`Plan::ropes`](super::Plan::ropes).
    Rope(usize),
    CachedAttention(P::Layer, P::Offsets),
    /// Attention to what an earlier step has cached. The queries are the only input.
    SharedAttention(P::Layer, P::Offsets),
    TwoWayAttention(Attention, P::Offsets),
    Route(P::Routing),
    Experts(P::Experts),
    CausalConv(P::Conv),
    GatedDelta(P::Delta),
    /// Leaves the input for another back end. There is no result.
    Send(Mailbox),
    /// Takes the result from another back end.
    Receive(Mailbox),
}
