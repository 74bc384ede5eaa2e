//! Turns a graph into an OpenVINO model, node by node.

mod attention;
mod caching;
mod experts;
mod feed;
mod maths;
mod matrices;
mod rows;

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Deref;

use chaski_graph::{CacheTypes, Error, Graph, Node, OpKind, Output, PageKind, Result, Value};
pub use feed::{Feed, Plane, Sizes};

use crate::Plugin;
use crate::ir::{Net, Port};
use crate::weights::{Policy, Weights};

/// `None` if it cannot translate the node.
type Translator = fn(&Context) -> Option<Port>;

const TRANSLATORS: [(OpKind, Translator); 19] = [
    (OpKind::Embed, matrices::embed),
    (OpKind::Linear, matrices::linear),
    (OpKind::HeadLinear, matrices::head_linear),
    (OpKind::Input, rows::input),
    (OpKind::ScatterRows, rows::scatter),
    (OpKind::GatherRows, rows::gather),
    (OpKind::Regroup, rows::regroup),
    (OpKind::Pool, rows::pool),
    (OpKind::Slice, rows::slice),
    (OpKind::Concat, rows::concat),
    (OpKind::Norm, maths::norm),
    (OpKind::Unary, maths::unary),
    (OpKind::Add, maths::add),
    (OpKind::Mul, maths::mul),
    (OpKind::Glu, maths::glu),
    (OpKind::Rope, maths::rope),
    (OpKind::Attention, attention::attention),
    (OpKind::Route, experts::route),
    (OpKind::Experts, experts::experts),
];

/// How a graph is to be translated.
#[derive(Clone, Copy)]
pub struct Recipe {
    pub policy: Policy,
    pub cache_types: CacheTypes,
    /// Whether the cache is in OpenVINO's variables, and not in planes.
    pub is_stateful: bool,
}

/// A model. Its results are the new rows of each plane, and then the [`Output`]s that the graph has.
pub struct Translation {
    pub xml: String,
    pub weights: Weights,
    /// Its inputs.
    pub feeds: Vec<Feed>,
}

/// What the translators of one graph share.
struct Session<'a> {
    net: Net,
    graph: &'a Graph,
    recipe: Recipe,
    sizes: Sizes,
    /// By the index of the graph's value. Each is f32 of the shape `[rows, width]`.
    ports: Vec<Port>,
    feeds: RefCell<Vec<(Feed, Port)>>,
    /// All keys and values of each attention that has a cache of its own.
    caches: RefCell<HashMap<Value, [Port; 2]>>,
}

/// What a translator gets: its node, the node's inputs, and the net to add layers to.
struct Context<'a> {
    session: &'a Session<'a>,
    value: Value,
    node: &'a Node,
}

pub fn translate(graph: &Graph, recipe: Recipe, sizes: Sizes) -> Result<Translation> {
    // The NPU's compiler has no kernel for `GroupedMatMul`, and would fail only at its end, without a cause.
    let mut kinds = graph.nodes().map(|(_, node)| node.op.kind());
    if recipe.policy.plugin == Plugin::Npu
        && let Some(kind) = kinds.find(|kind| matches!(kind, OpKind::Experts | OpKind::HeadLinear))
    {
        return Err(Error::Unsupported(format!("an NPU cannot run a model with the op {kind}; use another --device")));
    }
    let (net, ports, feeds, caches) = Default::default();
    let mut session = Session { net, graph, recipe, sizes, ports, feeds, caches };
    for (value, node) in graph.nodes() {
        let (kind, context) = (node.op.kind(), Context { session: &session, value, node });
        let port =
            TRANSLATORS.iter().find(|(known, _)| *known == kind).and_then(|(_, translator)| translator(&context));
        session.ports.push(port.ok_or_else(|| refusal(node))?);
    }
    for value in [Output::Logits, Output::Embeddings].into_iter().filter_map(|output| graph.output(output)) {
        session.net.result(session.ports[value.index()]);
    }
    let (xml, weights) = session.net.finish();
    Ok(Translation { xml, weights, feeds: session.feeds.into_inner().into_iter().map(|(feed, _)| feed).collect() })
}

fn refusal(node: &Node) -> Error {
    let what = if node.op.page_kind() == Some(PageKind::State) { "a recurrent model" } else { "a model" };
    let kind = node.op.kind();
    Error::Unsupported(format!("OpenVINO cannot run {what} with the op {kind}; use --device cpu, opencl or webgpu"))
}

impl Context<'_> {
    /// In the order of [`Op::inputs`](chaski_graph::Op::inputs).
    fn input(&self, index: usize) -> Port {
        self.session.ports[self.node.op.inputs()[index].index()]
    }

    /// The same, in the shape `[rows, heads, len]`.
    fn input_heads(&self, index: usize, heads: usize) -> Port {
        self.reshape(self.input(index), &[0, heads, self.session.graph[self.node.op.inputs()[index]].width / heads])
    }

    /// An input of the model. Nodes that ask for the same one share it.
    fn feed(&self, feed: Feed) -> Port {
        let mut feeds = self.session.feeds.borrow_mut();
        if let Some((_, port)) = feeds.iter().find(|(known, _)| *known == feed) {
            return *port;
        }
        let port = self.parameter(feed.element(), &feed.shape(&self.session.sizes));
        feeds.push((feed, port));
        port
    }

    /// `x` in the shape of the node's result.
    fn as_rows(&self, x: Port) -> Port {
        self.reshape(x, &[0, self.node.width])
    }
}

impl Deref for Context<'_> {
    type Target = Net;

    fn deref(&self) -> &Net {
        &self.session.net
    }
}

#[cfg(test)]
mod tests {
    use chaski_gguf::BlockType;
    use chaski_graph::cases::Random;
    use chaski_graph::{Activation, Builder, Experts, Routing, Stack};

    use super::*;
    use crate::Settings;
    use crate::weights::Element;

    #[test]
    fn only_an_npu_refuses_experts() {
        let (g, random) = (Builder::default(), &mut Random::new(1));
        let mut matrix = |rows, width| random.matrix(BlockType::F32, rows, width);
        let [gate, up, down] = [(); 3].map(|()| Stack::new(matrix(4 * 32, 32), 4));
        let experts = Experts { gate, up, down, activation: Activation::Silu, limit: None, gate_scales: None };
        let route = g.route(g.embed(matrix(1, 4)), Routing::softmax(4, 2));
        let result = g.experts(g.embed(matrix(1, 32)), route, experts);
        let graph = g.finish([result]);
        let refusal = |plugin| {
            let policy = Policy { plugin, settings: Settings::default(), float: Element::F16 };
            let recipe = Recipe { policy, cache_types: CacheTypes::default(), is_stateful: false };
            translate(&graph, recipe, Sizes::default()).err().map(|error| error.to_string())
        };
        assert_eq!(refusal(Plugin::Gpu), None);
        assert!(refusal(Plugin::Npu).unwrap().contains("an NPU cannot run a model with the op experts"));
    }
}
