//! A model as a list of coarse ops. Every value is `[rows, width]`, and only the number of rows varies.

use std::ops::Index;

use crate::{Batch, Lookup, Op, Output, Role};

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

    /// The widest window of any attention.
    pub fn window(&self) -> Option<usize> {
        let window = |node: &Node| if let Op::Attention { attention, .. } = node.op { attention.window } else { None };
        self.nodes.iter().filter_map(window).max()
    }

    /// The earlier attention that has cached the same keys and values in the same back end, so that `value` need not.
    pub fn cache_lender(&self, value: Value) -> Option<Value> {
        let entries = |node: &Node| match node.op {
            Op::Attention { k, v, attention, .. } if attention.reach.is_cached() && node.role.is_own() => {
                Some((k, v, attention))
            }
            _ => None,
        };
        let own = entries(&self[value])?;
        self.nodes[..value.0].iter().position(|node| entries(node) == Some(own)).map(Value)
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
                (Op::HeadLinear { stack, .. }, _) => stack.tensor.width(),
                (Op::Experts { route, experts, .. }, _) => 3 * experts.up.rows.len() * self[*route].width / 2,
                (Op::GatedDelta { delta, .. }, _) => 3 * delta.key_len,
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
