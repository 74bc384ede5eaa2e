//! A model as a list of coarse ops. Every value is `[rows, width]`, and only the number of rows varies.

use std::ops::Index;
use std::sync::Arc;

use chaski_gguf::Tensor;

use crate::{Batch, Linear, Norm, Output, Position, Role, Update};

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
    /// The batch's [`Given`](crate::Given) rows.
    Given,
    /// One for each so many of all rows. Any that are left over are dropped.
    Merged(usize),
}

impl Rows {
    /// The rows that these are gathered from.
    pub fn parent(self) -> Option<Self> {
        match self {
            Self::All | Self::Given | Self::Merged(_) => None,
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
    /// Whose it is, if the graph is [divided](Graph::divide).
    pub role: Role,
}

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
    /// Each run of rows of `x` that the node's [`Rows`] merge, side by side.
    Regroup { x: Value },
    /// The mean of each such run.
    Pool { x: Value },
    /// The columns of `a`, and then those of `b`.
    Concat { a: Value, b: Value },
    /// The node's [`Rows`], picked from those of `x`.
    GatherRows { x: Value },
    /// `x` times the transposed weight, plus the bias, plus each update in turn.
    Linear { x: Value, linear: Linear, updates: Vec<Update> },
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
            Self::Embed { .. } | Self::Input { .. } => vec![],
            Self::ScatterRows { x, rest } => std::iter::once(x).chain(rest).collect(),
            Self::GatherRows { x }
            | Self::Regroup { x }
            | Self::Pool { x }
            | Self::Linear { x, .. }
            | Self::Norm { x, .. }
            | Self::Unary { x, .. }
            | Self::Rope { x, .. } => vec![x],
            Self::Add { a, b } | Self::Concat { a, b } | Self::Glu { gate: a, up: b, .. } => vec![a, b],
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

impl Rope {
    /// Writes a position's cosine for each pair, and then its sines, all times the magnitude.
    pub fn angles(&self, position: &Position, out: &mut [f32]) {
        let (cosines, sines) = out.split_at_mut(self.rotations.len());
        for ((rotation, cosine), sine) in self.rotations.iter().zip(cosines).zip(sines) {
            let (sin, cos) = (position[rotation.axis] as f32 * rotation.frequency).sin_cos();
            (*cosine, *sine) = (cos * self.magnitude, sin * self.magnitude);
        }
    }

    /// For each pair, where its two values are in a head.
    pub fn pairs(&self) -> impl Iterator<Item = [usize; 2]> {
        (0..self.rotations.len()).map(|pair| match self.pairing {
            Pairing::Adjacent => [2 * pair, 2 * pair + 1],
            Pairing::Halves => [pair, pair + self.rotations.len()],
        })
    }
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
    /// The axis of the [`Position`] that it follows.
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
    /// What a row sees.
    pub reach: Reach,
    /// How far into the [`Reach::Past`] a row sees, its own token included. `None` is all the way.
    pub window: Option<usize>,
}

impl Attention {
    /// Plain attention, scaled by the root of the key length.
    pub fn causal(heads: usize, kv_heads: usize, key_len: usize, value_len: usize) -> Self {
        let scale = (key_len as f32).sqrt().recip();
        Self { heads, kv_heads, key_len, value_len, scale, reach: Reach::Past, window: None }
    }

    /// Whether its keys and values can go where those of `other` do. A place in a sequence holds memory or a token, never
    /// both, so a layer of each kind can share its space.
    pub fn can_share_cache(&self, other: &Self) -> bool {
        let shape = |attention: &Self| (attention.kv_heads, attention.key_len, attention.value_len);
        (self.reach, other.reach) == (Reach::Memory, Reach::Past) && shape(self) == shape(other)
    }
}

/// What a row attends to in its sequence. [`Batch::visible`] has the exact definitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The tokens so far, from the node's own cache. A row in a span sees up to the span's end.
    Past,
    /// An encoder's output, which is cached ahead of the tokens. Keys and values are made of the given rows.
    Memory,
    /// All rows in the batch.
    Sequence,
    /// The rows of its span.
    Span,
}

impl Reach {
    /// Whether keys and values go to the cache.
    pub fn is_cached(self) -> bool {
        matches!(self, Self::Past | Self::Memory)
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

    /// How wide the given rows must be.
    pub fn given_width(&self) -> usize {
        let end = |node: &Node| if let Op::Input { first } = node.op { first + node.width } else { 0 };
        self.nodes.iter().map(end).max().unwrap_or(0)
    }

    /// About how many multiplications each node takes for `batch`.
    pub fn work<'a>(&'a self, batch: &'a Batch) -> impl Iterator<Item = u64> + 'a {
        self.nodes.iter().map(move |node| {
            let per_value = match (&node.op, batch.sequences().first()) {
                (Op::Linear { linear, .. }, _) => linear.weight.width(),
                (Op::Attention { attention, .. }, Some(sequence)) if !sequence.rows.is_empty() => {
                    2 * batch.visible(attention, sequence, sequence.rows.start).len()
                }
                _ => 1,
            };
            batch.count(node.rows) as u64 * node.width as u64 * per_value as u64
        })
    }
}

impl Index<Value> for Graph {
    type Output = Node;

    fn index(&self, value: Value) -> &Node {
        &self.nodes[value.0]
    }
}
