//! Builds a [`Graph`]. Shapes that do not fit are a bug in the caller, which has checked the file, and so they panic.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use chaski_gguf::Tensor;

use crate::{
    Activation, Attention, Conv, Delta, Experts, Graph, Groups, Lookup, Node, NormKind, Offsets, Op, Output, Reach,
    Role, Rope, Routing, Rows, Stack, Unary, Update, Value,
};

/// The weights of a projection.
#[derive(Clone, Debug)]
pub struct Linear {
    /// One row for each output.
    pub weight: Tensor,
    /// One value for each output.
    pub bias: Option<Vec<f32>>,
}

/// The weights of a norm.
#[derive(Clone, Debug)]
pub struct Norm {
    /// A factor for each value of a group.
    pub weight: Vec<f32>,
    /// Added to each value of a group, last.
    pub bias: Option<Vec<f32>>,
    /// Added to the mean square.
    pub epsilon: f32,
}

/// Adds one node for each call; see [`Op`]. It works through `&self`, so that calls can nest.
#[derive(Default)]
pub struct Builder {
    nodes: RefCell<Vec<Node>>,
}

#[allow(missing_docs, reason = "each method is documented by the op that it adds")]
impl Builder {
    pub fn embed(&self, table: Tensor) -> Value {
        self.embed_by(Lookup::Token, table)
    }

    pub fn embed_by(&self, by: Lookup, table: Tensor) -> Value {
        assert!(table.rows() > 0);
        self.push((Rows::All, table.width()), Op::Embed { table, by })
    }

    pub fn input(&self, columns: Range<usize>) -> Value {
        self.push((Rows::Given, columns.len()), Op::Input { first: columns.start })
    }

    pub fn scatter(&self, x: Value, rest: Option<Value>) -> Value {
        let (rows, width) = self.shape(x);
        assert!(rows == Rows::Given && rest.is_none_or(|rest| self.width_of_all_rows(rest) == width));
        self.push((Rows::All, width), Op::ScatterRows { x, rest })
    }

    pub fn regroup(&self, x: Value, count: usize) -> Value {
        assert!(count > 0);
        self.push((Rows::Merged(count), count * self.width_of_all_rows(x)), Op::Regroup { x })
    }

    pub fn pool(&self, x: Value, count: usize) -> Value {
        assert!(count > 0);
        self.push((Rows::Merged(count), self.width_of_all_rows(x)), Op::Pool { x })
    }

    /// The same `columns` of each head.
    pub fn slice(&self, x: Value, heads: usize, columns: Range<usize>) -> Value {
        let (rows, width) = self.shape(x);
        assert!(width.is_multiple_of(heads) && !columns.is_empty() && columns.end <= width / heads);
        self.push((rows, heads * columns.len()), Op::Slice { x, heads, first: columns.start })
    }

    pub fn concat(&self, a: Value, b: Value) -> Value {
        self.concat_heads(a, b, 1)
    }

    pub fn concat_heads(&self, a: Value, b: Value, heads: usize) -> Value {
        let [(rows, first), (other_rows, second)] = [a, b].map(|value| self.shape(value));
        assert!(rows == other_rows && first.is_multiple_of(heads) && second.is_multiple_of(heads));
        self.push((rows, first + second), Op::Concat { a, b, heads })
    }

    pub fn gather_outputs(&self, x: Value) -> Value {
        self.gather(x, Rows::Outputs)
    }

    pub fn gather_wanting(&self, x: Value, output: Output) -> Value {
        self.gather(x, Rows::Wanting(output))
    }

    pub fn linear(&self, x: Value, linear: Linear) -> Value {
        let (rows, width) = self.shape(x);
        assert_eq!(width, linear.weight.width());
        assert!(linear.bias.as_ref().is_none_or(|bias| bias.len() == linear.weight.rows()));
        self.push((rows, linear.weight.rows()), Op::Linear { x, linear, updates: Vec::new() })
    }

    pub fn head_linear(&self, x: Value, stack: Stack) -> Value {
        let ((rows, width), [heads, inputs, outputs]) = (self.shape(x), stack.shape());
        assert!(width == heads * inputs && stack.bias.is_none());
        self.push((rows, heads * outputs), Op::HeadLinear { x, stack })
    }

    /// Every projection so far, with its weight.
    pub fn projections(&self) -> Vec<(Value, Tensor)> {
        let projection = |(index, node): (usize, &Node)| match &node.op {
            Op::Linear { linear, .. } => Some((Value(index), linear.weight.clone())),
            _ => None,
        };
        self.nodes.borrow().iter().enumerate().filter_map(projection).collect()
    }

    /// Gives a projection one more update.
    pub fn adapt(&self, projection: Value, update: Update) {
        let mut nodes = self.nodes.borrow_mut();
        let Op::Linear { linear, updates, .. } = &mut nodes[projection.0].op else { panic!("it is no projection") };
        let Update { down, up, .. } = &update;
        assert_eq!((down.width(), up.width(), up.rows()), (linear.weight.width(), down.rows(), linear.weight.rows()));
        assert!(down.rows() > 0 && up.block_type().coding().is_none());
        updates.push(update);
    }

    pub fn rms_norm(&self, x: Value, norm: Norm) -> Value {
        self.norm(x, NormKind::Rms, norm)
    }

    pub fn layer_norm(&self, x: Value, norm: Norm) -> Value {
        self.norm(x, NormKind::Layer, norm)
    }

    pub fn norm(&self, x: Value, kind: NormKind, norm: Norm) -> Value {
        assert!(self.shape(x).1.is_multiple_of(norm.weight.len()));
        assert!(norm.bias.as_ref().is_none_or(|bias| bias.len() == norm.weight.len()));
        self.push(self.shape(x), Op::Norm { x, kind, norm })
    }

    pub fn unary(&self, x: Value, function: Unary) -> Value {
        self.push(self.shape(x), Op::Unary { x, function })
    }

    pub fn add(&self, a: Value, b: Value) -> Value {
        assert_eq!(self.shape(a), self.shape(b));
        self.push(self.shape(a), Op::Add { a, b })
    }

    pub fn mul(&self, a: Value, b: Value) -> Value {
        assert!([self.shape(a), (self.shape(a).0, 1)].contains(&self.shape(b)));
        self.push(self.shape(a), Op::Mul { a, b })
    }

    pub fn glu(&self, gate: Value, up: Value, activation: Activation) -> Value {
        assert_eq!(self.shape(gate), self.shape(up));
        self.push(self.shape(gate), Op::Glu { gate, up, activation })
    }

    pub fn rope(&self, x: Value, rope: &Arc<Rope>) -> Value {
        assert!(self.width_of_all_rows(x).is_multiple_of(rope.head_len));
        assert!((1..=rope.head_len / 2).contains(&rope.rotations.len()));
        assert!(rope.growth.is_none_or(|growth| growth.period > 0));
        self.push(self.shape(x), Op::Rope { x, rope: rope.clone() })
    }

    /// A layer that is given the `k` and `v` of an earlier one of its shape reads that one's cache.
    pub fn attention(&self, q: Value, k: Value, v: Value, attention: Attention) -> Value {
        self.attention_with([q, k, v], attention, Offsets::default())
    }

    pub fn attention_with(&self, [q, k, v]: [Value; 3], attention: Attention, offsets: Offsets) -> Value {
        let Attention { heads, kv_heads, key_len, value_len, window, reach, is_latent, .. } = attention;
        assert!(heads.is_multiple_of(kv_heads) && window.is_none_or(|window| window > 0 && reach == Reach::Past));
        assert!(!is_latent || v == k && kv_heads == 1 && value_len <= key_len && reach == Reach::Past);
        assert!(offsets.sinks.as_ref().is_none_or(|sinks| sinks.len() == heads));
        assert!(
            offsets
                .by_distance
                .iter()
                .all(|bias| reach != Reach::Memory && bias.terms.len() == heads * (2 * bias.farthest + 1))
        );
        let seen = if reach == Reach::Memory { Rows::Given } else { Rows::All };
        let values = if is_latent { key_len } else { kv_heads * value_len };
        let shapes = [(Rows::All, heads * key_len), (seen, kv_heads * key_len), (seen, values)];
        assert_eq!([q, k, v].map(|value| self.shape(value)), shapes);
        self.push((Rows::All, heads * value_len), Op::Attention { q, k, v, attention, offsets })
    }

    pub fn route(&self, logits: Value, routing: Routing) -> Value {
        let (rows, experts) = self.shape(logits);
        let Groups { count, chosen, judged_by } =
            routing.groups.unwrap_or(Groups { count: 1, chosen: 1, judged_by: 1 });
        assert!(experts.is_multiple_of(count) && chosen <= count && (1..=2.min(experts / count)).contains(&judged_by));
        assert!((1..=experts / count * chosen).contains(&routing.chosen));
        assert!(routing.bias.iter().chain([&routing.factors]).all(|values| values.len() == experts));
        self.push((rows, 2 * routing.chosen), Op::Route { logits, routing })
    }

    pub fn experts(&self, x: Value, route: Value, experts: Experts) -> Value {
        let Op::Route { logits, .. } = self.nodes.borrow()[route.0].op else { panic!("it is no route") };
        let ((rows, count), hidden) = (self.shape(logits), experts.up.rows.len());
        let width = self.shape(x).1;
        let shapes = [[count, width, hidden], [count, width, hidden], [count, hidden, width]];
        assert!(self.shape(x).0 == rows && [&experts.gate, &experts.up, &experts.down].map(Stack::shape) == shapes);
        assert!(experts.gate_scales.iter().all(|scales| scales.len() == count && experts.gate.bias.is_none()));
        self.push((rows, width), Op::Experts { x, route, experts: Box::new(experts) })
    }

    pub fn causal_conv(&self, x: Value, conv: Conv) -> Value {
        assert!(conv.taps > 1 && conv.weights.len() == conv.taps * self.width_of_all_rows(x));
        self.push(self.shape(x), Op::CausalConv { x, conv })
    }

    pub fn gated_delta(&self, qkv: Value, decay: Value, rate: Value, delta: Delta) -> Value {
        let heads = delta.value_heads;
        assert!(
            heads.is_multiple_of(delta.key_heads)
                && [delta.decay_factors.len(), delta.decay_biases.len()] == [heads; 2]
        );
        assert_eq!([qkv, decay, rate].map(|value| self.width_of_all_rows(value)), [delta.qkv_len(), heads, heads]);
        self.push((Rows::All, heads * delta.value_len), Op::GatedDelta { qkv, decay, rate, delta })
    }

    /// The graph that hands back `outputs`. Each is the [`Output`] that its rows want, or else the embeddings.
    pub fn finish(self, outputs: impl IntoIterator<Item = Value>) -> Graph {
        let mut graph = Graph { nodes: self.nodes.into_inner(), outputs: [None; 2] };
        for value in outputs {
            let output = if let Rows::Wanting(output) = graph[value].rows { output } else { Output::Embeddings };
            assert!(graph.outputs[output as usize].replace(value).is_none());
        }
        graph
    }

    fn gather(&self, x: Value, rows: Rows) -> Value {
        let (parent, width) = self.shape(x);
        assert_eq!(Some(parent), rows.parent());
        self.push((rows, width), Op::GatherRows { x })
    }

    fn shape(&self, value: Value) -> (Rows, usize) {
        let node = &self.nodes.borrow()[value.0];
        (node.rows, node.width)
    }

    fn width_of_all_rows(&self, value: Value) -> usize {
        let (rows, width) = self.shape(value);
        assert_eq!(rows, Rows::All);
        width
    }

    fn push(&self, (rows, width): (Rows, usize), op: Op) -> Value {
        let mut nodes = self.nodes.borrow_mut();
        nodes.push(Node { op, width, rows, role: Role::Own });
        Value(nodes.len() - 1)
    }
}
