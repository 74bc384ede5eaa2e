//! Attention, over the run's own rows, over planes, or over variables.

use chaski_graph::{Attention, CacheType, DistanceBias, Node, Offsets, Op, Reach};
use half::f16;

use super::{Context, Feed, caching};
use crate::ir::{Kind, Port};
use crate::weights::Element;

/// Between `[1, rows, heads, len]` and `[1, heads, rows, len]`.
const SWAP: [i32; 4] = [0, 2, 1, 3];

pub fn attention(c: &Context) -> Option<Port> {
    let Op::Attention { attention, offsets, .. } = &c.node.op else { return None };
    let Attention { heads, key_len, value_len, reach, .. } = *attention;
    let (q, [k, v]) = (by_head(c, 0, heads), keys_and_values(c, attention));
    let result = if c.session.recipe.is_stateful && can_fuse(c, attention) {
        fused(c, attention, offsets, [q, k, v])
    } else if reach.is_cached() {
        let types = c.session.recipe.cache_types.of(attention);
        let result = spelled_out(c, attention, offsets, [caching::rotate(c, q, heads, key_len, types.keys), k, v]);
        caching::rotate(c, result, heads, value_len, types.values)
    } else {
        spelled_out(c, attention, offsets, [q, k, v])
    };
    Some(c.as_rows(c.transpose(result, &SWAP)))
}

fn by_head(c: &Context, input: usize, heads: usize) -> Port {
    let len = c.session.graph[c.node.op.inputs()[input]].width / heads;
    c.transpose(c.reshape(c.input(input), &[1, 0, heads, len]), &SWAP)
}

/// All that the run's rows may see. Latent values are the whole keys, since cutting those would copy the cache.
fn keys_and_values(c: &Context, attention: &Attention) -> [Port; 2] {
    if let Some(lender) = c.session.graph.cache_lender(c.value) {
        return c.session.caches.borrow()[&lender];
    }
    let all = |input, len, cache_type| {
        let rows = without_overflows(c, by_head(c, input, attention.kv_heads));
        match (attention.reach.is_cached(), c.session.recipe.is_stateful) {
            (false, _) => rows,
            (true, true) => in_variable(c, attention, rows, len, cache_type),
            (true, false) => caching::in_planes(c, attention, rows, len, cache_type),
        }
    };
    let types = c.session.recipe.cache_types.of(attention);
    let keys = all(1, attention.key_len, types.keys);
    let both = [keys, if attention.is_latent { keys } else { all(2, attention.value_len, types.values) }];
    c.session.caches.borrow_mut().insert(c.value, both);
    both
}

/// A request's scales for adapters can make its keys and values anything, and a mask does not hide an infinity or a NaN
/// from other sequences. So in a graph with adapters, those become zeros. Variables hold only one sequence.
fn without_overflows(c: &Context, rows: Port) -> Port {
    let is_adapted = |node: &Node| matches!(&node.op, Op::Linear { updates, .. } if !updates.is_empty());
    if c.session.recipe.is_stateful || !c.session.graph.nodes().any(|(_, node)| is_adapted(node)) {
        return rows;
    }
    let limit = if c.session.recipe.policy.float == Element::F16 { f16::MAX.into() } else { f32::MAX.sqrt() };
    c.finite_or(rows, limit, 0.0)
}

/// The queries that share a key head count as its rows, so that keys are read once. Given `ScaledDotProductAttention`,
/// the CPU plugin would scale and transpose all keys first.
fn spelled_out(c: &Context, attention: &Attention, offsets: &Offsets, [q, k, v]: [Port; 3]) -> Port {
    let Attention { heads, kv_heads, key_len, value_len, scale, is_latent, .. } = *attention;
    let scores = c.matmul(c.reshape(c.scale(q, scale), &[1, kv_heads, 0, key_len]), k, true);
    let scores =
        bias(c, attention, offsets).map_or(scores, |bias| c.add(scores, c.reshape_to(bias, c.shape_of(scores))));
    let masked = c.add(scores, mask(c, attention, heads / kv_heads));
    let weights = c.layer(Kind("SoftMax", 1), r#"axis="3""#, &[masked]);
    let sums = c.matmul(weights, v, false);
    let result = c.reshape(if is_latent { c.slice(sums, 3, 0..value_len) } else { sums }, &[1, heads, 0, value_len]);
    let Some(sinks) = sinks(c, offsets) else { return result };

    // The highest score and its weight give the logarithm of the softmax's sum, and that the share which a sink leaves.
    let [score, weight] = [masked, weights].map(|x| c.reshape(c.reduce("ReduceMax", x, 3), &[1, heads, 0, 1]));
    c.multiply(result, c.op("Sigmoid", &[c.subtract(c.subtract(score, sinks), c.op("Log", &[weight]))]))
}

/// Of the shape `[1, heads, 1, 1]`.
fn sinks(c: &Context, offsets: &Offsets) -> Option<Port> {
    offsets.sinks.as_ref().map(|sinks| c.floats(sinks, &[1, sinks.len(), 1, 1]))
}

/// Of the shape `[1, heads, rows, keys]`.
fn bias(c: &Context, &Attention { heads, reach, .. }: &Attention, offsets: &Offsets) -> Option<Port> {
    let &DistanceBias { farthest, ref terms } = offsets.by_distance.as_deref()?;
    Some(c.gather(c.floats(terms, &[1, heads, 2 * farthest + 1]), c.feed(Feed::Distances { reach, farthest }), 2))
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

/// The fused kernels need a new key for each query, and two variables that nothing else reads.
fn can_fuse(c: &Context, attention: &Attention) -> bool {
    let graph = c.session.graph;
    let shares = |(value, _)| graph.cache_lender(value).is_some_and(|lender| [value, lender].contains(&c.value));
    attention.reach == Reach::Past && !attention.is_latent && !graph.nodes().any(shares)
}

/// The plugins fuse this pattern with the variables that it reads, and then copy nothing.
fn fused(c: &Context, attention: &Attention, offsets: &Offsets, [q, k, v]: [Port; 3]) -> Port {
    let Attention { heads, kv_heads, key_len, value_len, scale, .. } = *attention;
    let for_each_query = |rows, len| {
        let (spaced, repeats) = (c.op("Unsqueeze", &[rows, c.integers(&[2])]), [1, 1, (heads / kv_heads) as i32, 1, 1]);
        let repeated = c.layer(Kind("Broadcast", 3), r#"mode="bidirectional""#, &[spaced, c.integers(&repeats)]);
        c.reshape(repeated, &[1, heads, 0, len])
    };
    let [k, v] = if heads == kv_heads { [k, v] } else { [for_each_query(k, key_len), for_each_query(v, value_len)] };
    let mask = bias(c, attention, offsets).into_iter().fold(mask(c, attention, 1), |mask, bias| c.add(mask, bias));
    let inputs = Vec::from_iter([q, k, v, mask, c.scalar(scale)].into_iter().chain(sinks(c, offsets)));
    c.layer(Kind("ScaledDotProductAttention", 13), r#"causal="false""#, &inputs)
}
