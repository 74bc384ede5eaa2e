//! What a node can compute.

mod attention;
mod experts;
mod kind;
mod recurrent;
mod rope;

use std::sync::Arc;

pub use attention::{Attention, DistanceBias, Offsets, Reach};
use chaski_gguf::Tensor;
pub use experts::{Experts, Groups, Routing, Scoring, Stack};
pub use kind::OpKind;
pub use recurrent::{Conv, Delta};
pub use rope::{Growth, Pairing, Rope, Rotation};

use crate::{Linear, Norm, PageKind, Update, Value};

/// What a node computes. The [`Interpreter`](crate::Interpreter) has the exact definitions.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each variant's line describes its fields")]
pub enum Op {
    /// The row of `table` for each row of the batch.
    Embed { table: Tensor, by: Lookup },
    /// As many columns of the given rows as the node is wide, from `first` on.
    Input { first: usize },
    /// For each row of the batch, its given row of `x` if it has one, and otherwise its row of `rest`, or zeros.
    ScatterRows { x: Value, rest: Option<Value> },
    /// Each run of rows of `x` that the node's [`Rows`](crate::Rows) merge, side by side.
    Regroup { x: Value },
    /// The mean of each such run.
    Pool { x: Value },
    /// For each of `heads` equal stretches of `x`, its columns from `first` on, as many as fill the node.
    Slice { x: Value, heads: usize, first: usize },
    /// For each of `heads` equal stretches, the columns of `a` and then those of `b`.
    Concat { a: Value, b: Value, heads: usize },
    /// The node's [`Rows`](crate::Rows), picked from those of `x`.
    GatherRows { x: Value },
    /// `x` times the transposed weight, plus the bias, plus each update in turn.
    Linear { x: Value, linear: Linear, updates: Vec<Update> },
    /// Each of as many equal stretches of `x` as the stack has matrices, projected by its own.
    HeadLinear { x: Value, stack: Stack },
    /// Normalisation of each stretch of `x` that is as long as the weight.
    Norm { x: Value, kind: NormKind, norm: Norm },
    /// A function of each value of `x`.
    Unary { x: Value, function: Unary },
    /// `a + b`.
    Add { a: Value, b: Value },
    /// `a × b`, where `b` is as wide or has one column.
    Mul { a: Value, b: Value },
    /// `activation(gate) × up`.
    Glu { gate: Value, up: Value, activation: Activation },
    /// Rotates pairs in each head of `x` by the row's position.
    Rope { x: Value, rope: Arc<Rope> },
    /// Lets each row of `q` attend to the rows of `k` and `v` that it sees in its sequence.
    Attention { q: Value, k: Value, v: Value, attention: Attention, offsets: Offsets },
    /// For each row, the indices of the experts that its `logits` choose, the best first, and then their weights.
    Route { logits: Value, routing: Routing },
    /// The weighted sum, in the order of the `route`, of what a row's experts make of `x`.
    Experts { x: Value, route: Value, experts: Box<Experts> },
    /// Convolves each column of `x` along its sequence, with the rows before the batch in the sequence's state.
    CausalConv { x: Value, conv: Conv },
    /// The gated delta rule, with a matrix for each value head in the sequence's state.
    GatedDelta { qkv: Value, decay: Value, rate: Value, delta: Delta },
}

impl Op {
    /// The values that the op reads.
    pub fn inputs(&self) -> Vec<Value> {
        match *self {
            Self::Embed { .. } | Self::Input { .. } => vec![],
            Self::ScatterRows { x, rest } => std::iter::once(x).chain(rest).collect(),
            Self::GatherRows { x }
            | Self::Regroup { x }
            | Self::Pool { x }
            | Self::Linear { x, .. }
            | Self::Slice { x, .. }
            | Self::HeadLinear { x, .. }
            | Self::Route { logits: x, .. }
            | Self::CausalConv { x, .. }
            | Self::Norm { x, .. }
            | Self::Unary { x, .. }
            | Self::Rope { x, .. } => vec![x],
            Self::Add { a, b }
            | Self::Mul { a, b }
            | Self::Concat { a, b, .. }
            | Self::Glu { gate: a, up: b, .. }
            | Self::Experts { x: a, route: b, .. } => vec![a, b],
            Self::GatedDelta { qkv, decay, rate, .. } => vec![qkv, decay, rate],
            Self::Attention { q, k, v, .. } => vec![q, k, v],
        }
    }

    /// The pages in which it keeps something from step to step.
    pub fn page_kind(&self) -> Option<PageKind> {
        match self {
            Self::Attention { attention, .. } if attention.reach.is_cached() => Some(attention.page_kind()),
            Self::CausalConv { .. } | Self::GatedDelta { .. } => Some(PageKind::State),
            _ => None,
        }
    }
}

/// What chooses the row of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    /// The token.
    Token,
    /// The first axis of the position.
    Position,
    /// The token type. A table of one row serves both types.
    TokenType,
}

/// How a group is normalised before its weights apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NormKind {
    /// It is divided by the root of its mean square.
    Rms,
    /// The same, once its mean has been taken out.
    Layer,
}

/// A function of one value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    /// `x × factor`.
    Scale(f32),
    /// `cap × tanh(x / cap)`.
    SoftCap(f32),
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
    /// GELU as it is defined, by the error function.
    ExactGelu,
    /// `max(x, 0)`.
    Relu,
    /// A gate's function, without the gate.
    Activation(Activation),
}

impl Unary {
    /// `tanh(x)`.
    pub const TANH: Self = Self::SoftCap(1.0);
}

/// The function that a gate goes through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// `x × sigmoid(x)`.
    Silu,
    /// GELU in its `tanh` approximation.
    Gelu,
    /// `x × sigmoid(1.702 x)`.
    QuickGelu,
}
