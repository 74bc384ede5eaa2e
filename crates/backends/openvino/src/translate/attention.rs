//! Attention, over the run's own rows, over planes, or over variables.

use chaski_graph::{Attention, CacheType, Node, Op, Reach};
use half::f16;

use super::{Context, Feed, caching};
use crate::ir::{Kind, Port};
use crate::weights::Element;

/// Between `[1, rows, heads, len]` and `[1, heads, rows, len]`.
const SWAP: [i32; 4] = [0, 2, 1, 3];

pub fn attention(c: &Context) -> Option<Port> {
    let Op::Attention { attention, .. } = &c.node.op else { return None };
    let Attention { heads, kv_heads, key_len, value_len, reach, .. } = *attention;
    let by_head = |input, heads, len| c.transpose(c.reshape(c.input(input), &[1, 0, heads, len]), &SWAP);
    let [q, k, v] = [by_head(0, heads, key_len), by_head(1, kv_heads, key_len), by_head(2, kv_heads, value_len)];
    let [k, v] = [k, v].map(|rows| without_overflows(c, rows));
    let types = c.session.recipe.cache_types;
    let result = if !reach.is_cached() {
        spelled_out(c, attention, [q, k, v])
    } else if c.session.recipe.is_stateful {
        let [k, v] = [(k, key_len, types.keys), (v, value_len, types.values)]
            .map(|(rows, len, cache_type)| in_variable(c, attention, rows, len, cache_type));
        // The fused kernels need a new key for each query.
        if reach == Reach::Past { fused(c, attention, [q, k, v]) } else { spelled_out(c, attention, [q, k, v]) }
    } else {
        let [k, v] = [(k, key_len, types.keys), (v, value_len, types.values)]
            .map(|(rows, len, cache_type)| caching::in_planes(c, attention, rows, len, cache_type));
        let result = spelled_out(c, attention, [caching::rotate(c, q, heads, key_len, types.keys), k, v]);
        caching::rotate(c, result, heads, value_len, types.values)
    };
    Some(c.as_rows(c.transpose(result, &SWAP)))
}

/// A request's scales for adapters can make its keys and values anything, and a mask does not hide an infinity or a NaN
/// from other sequences. So in a graph with adapters, those become zeros. Variables hold only one sequence.
fn without_overflows(c: &Context, rows: Port) -> Port {
    let is_adapted = |node: &Node| matches!(&node.op, Op::Linear { updates, .. } if !updates.is_empty());
    if c.session.recipe.is_stateful || !c.session.graph.nodes().any(|(_, node)| is_adapted(node)) {
        return rows;
    }
    let limit = if c.session.recipe.policy.float == Element::F16 { f16::MAX.into() } else { f32::MAX.sqrt() };
    // The CPU plugin's `Greater` holds for a NaN.
    c.op("Select", &[c.op("Less", &[c.op("Abs", &[rows]), c.scalar(limit)]), rows, c.scalar(0.0)])
}

/// The queries that share a key head count as its rows, so that keys are read once. Given `ScaledDotProductAttention`,
/// the CPU plugin would scale and transpose all keys first.
fn spelled_out(c: &Context, attention: &Attention, [q, k, v]: [Port; 3]) -> Port {
    let Attention { heads, kv_heads, key_len, value_len, scale, .. } = *attention;
    let scores = c.matmul(c.reshape(c.scale(q, scale), &[1, kv_heads, 0, key_len]), k, true);
    let masked = c.add(scores, mask(c, attention, heads / kv_heads));
    let weights = c.layer(Kind("SoftMax", 1), r#"axis="3""#, &[masked]);
    c.reshape(c.matmul(weights, v, false), &[1, heads, 0, value_len])
}

/// Kernels for f16 are used to a finite one.
fn mask(c: &Context, attention: &Attention, repeats: usize) -> Port {
    let mask = c.feed(Feed::Mask { reach: attention.reach, window: attention.window, repeats });
    if c.session.recipe.policy.float == Element::F16 { c.clamp(mask, f16::MIN.into(), 0.0) } else { mask }
}

/// All rows so far.
fn in_variable(c: &Context, attention: &Attention, rows: Port, len: usize, cache_type: CacheType) -> Port {
    let rows = caching::as_floats(c, rows, cache_type);
    c.variable(&[1, attention.kv_heads, 0, len], |past| c.concat(&[c.gather(past, c.feed(Feed::Beam), 0), rows], 2))
}

/// The plugins fuse this pattern with the variables that it reads, and then copy nothing.
fn fused(c: &Context, attention: &Attention, [q, k, v]: [Port; 3]) -> Port {
    let Attention { heads, kv_heads, key_len, value_len, scale, .. } = *attention;
    let for_each_query = |rows, len| {
        let (spaced, repeats) = (c.op("Unsqueeze", &[rows, c.integers(&[2])]), [1, 1, (heads / kv_heads) as i32, 1, 1]);
        let repeated = c.layer(Kind("Broadcast", 3), r#"mode="bidirectional""#, &[spaced, c.integers(&repeats)]);
        c.reshape(repeated, &[1, heads, 0, len])
    };
    let [k, v] = if heads == kv_heads { [k, v] } else { [for_each_query(k, key_len), for_each_query(v, value_len)] };
    let inputs = [q, k, v, mask(c, attention, 1), c.scalar(scale)];
    c.layer(Kind("ScaledDotProductAttention", 13), r#"causal="false""#, &inputs)
}
