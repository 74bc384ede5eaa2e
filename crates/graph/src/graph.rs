//! A model as a list of coarse ops. Every value is `[rows, width]`, and only the number of rows varies.

use std::ops::{Index, Range};
use std::sync::Arc;

use chaski_gguf::Tensor;

use crate::{Linear, Norm, Output};

/// The result of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub(crate) usize);

impl Value {
    /// The node's place in its graph.
    pub fn index(self) -> usize {
        self.0
    }
}

/// Which rows a value has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rows {
    /// Every row of the batch.
    All,
    /// The rows that ask for any output.
    Outputs,
    /// The rows that ask for this output.
    Wanting(Output),
}

impl Rows {
    /// The rows that these are gathered from.
    pub fn parent(self) -> Option<Self> {
        match self {
            Self::All => None,
            Self::Outputs => Some(Self::All),
            Self::Wanting(_) => Some(Self::Outputs),
        }
    }
}

/// An op and the shape of its result.
#[derive(Clone, Debug)]
pub struct Node {
    /// What is computed.
    pub op: Op,
    /// The number of values in a row.
    pub width: usize,
    /// Which rows there are.
    pub rows: Rows,
}

/// What a node computes. The [`Interpreter`](crate::Interpreter) has the exact definitions.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each variant's line describes its fields")]
pub enum Op {
    /// The row of `table` for each row of the batch.
    Embed { table: Tensor, by: Lookup },
    /// The node's [`Rows`], picked from those of `x`.
    GatherRows { x: Value },
    /// `x` times the transposed weight, plus the bias.
    Linear { x: Value, linear: Linear },
    /// Normalisation of each stretch of `x` that is as long as the weight.
    Norm { x: Value, kind: NormKind, norm: Norm },
    /// A function of each value of `x`.
    Unary { x: Value, function: Unary },
    /// `a + b`.
    Add { a: Value, b: Value },
    /// `activation(gate) × up`.
    Glu { gate: Value, up: Value, activation: Activation },
    /// Rotates pairs in each head of `x` by the row's position.
    Rope { x: Value, rope: Arc<Rope> },
    /// Lets each row of `q` attend to the rows of `k` and `v` that it sees in its sequence.
    Attention { q: Value, k: Value, v: Value, attention: Attention },
}

impl Op {
    /// The values that the op reads.
    pub fn inputs(&self) -> Vec<Value> {
        match *self {
            Self::Embed { .. } => vec![],
            Self::GatherRows { x }
            | Self::Linear { x, .. }
            | Self::Norm { x, .. }
            | Self::Unary { x, .. }
            | Self::Rope { x, .. } => vec![x],
            Self::Add { a, b } | Self::Glu { gate: a, up: b, .. } => vec![a, b],
            Self::Attention { q, k, v, .. } => vec![q, k, v],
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
    /// GELU as it is defined, by the error function.
    ExactGelu,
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
}

/// Rotary position embedding. Every kind of scaling comes down to these numbers.
#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    /// The width of a head. Values past the last pair are left as they are.
    pub head_len: usize,
    /// Which two values make a pair.
    pub pairing: Pairing,
    /// One entry for each pair.
    pub rotations: Vec<Rotation>,
    /// A factor on the rotated values.
    pub magnitude: f32,
}

/// Which two values of a head are rotated together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// `2i` and `2i + 1`.
    Adjacent,
    /// `i` and `i + pairs`, as in GPT-NeoX.
    Halves,
}

/// How one pair turns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rotation {
    /// Radians for each step of the position.
    pub frequency: f32,
    /// The axis of the [`Position`](crate::Position) that it follows.
    pub axis: usize,
}

/// The shape and settings of attention.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    /// The number of query heads, a multiple of `kv_heads`.
    pub heads: usize,
    /// The number of key and value heads.
    pub kv_heads: usize,
    /// The width of a query or key head.
    pub key_len: usize,
    /// The width of a value head.
    pub value_len: usize,
    /// The factor on each score.
    pub scale: f32,
    /// Causal attention appends to the node's own cache, and a row sees none after it. Otherwise nothing is cached,
    /// and a row sees all of its sequence's rows in the batch.
    pub causal: bool,
    /// How many tokens a causal row sees, its own included. `None` is all before it.
    pub window: Option<usize>,
}

impl Attention {
    /// Plain attention, scaled by the root of the key length.
    pub fn causal(heads: usize, kv_heads: usize, key_len: usize, value_len: usize) -> Self {
        let scale = (key_len as f32).sqrt().recip();
        Self { heads, kv_heads, key_len, value_len, scale, causal: true, window: None }
    }

    /// The indices that the token at `index` attends to, in a sequence that has `len` tokens so far.
    pub fn visible(&self, index: usize, len: usize) -> Range<usize> {
        let end = if self.causal { index + 1 } else { len };
        self.window.map_or(0, |window| end.saturating_sub(window))..end
    }
}

/// Nodes in the order in which they run.
#[derive(Clone, Debug)]
pub struct Graph {
    pub(crate) nodes: Vec<Node>,
    pub(crate) outputs: [Option<Value>; 2],
}

impl Graph {
    /// Every node, with the value that it makes.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = (Value, &Node)> {
        self.nodes.iter().enumerate().map(|(index, node)| (Value(index), node))
    }

    /// The value that a back end hands back as `output`, if the graph makes it.
    pub fn output(&self, output: Output) -> Option<Value> {
        self.outputs[output as usize]
    }

    /// How many positions there are, if they are looked up in a table.
    pub fn position_limit(&self) -> Option<usize> {
        let limit = |node: &Node| match &node.op {
            Op::Embed { table, by: Lookup::Position } => Some(table.rows()),
            _ => None,
        };
        self.nodes.iter().filter_map(limit).min()
    }
}

impl Index<Value> for Graph {
    type Output = Node;

    fn index(&self, value: Value) -> &Node {
        &self.nodes[value.0]
    }
}
