//! What a graph asks of the passes that it is run in.

use std::collections::BTreeSet;

use chaski_graph::{Graph, Op, Rows};

pub struct Shape {
    pub has_cache: bool,
    /// Whether rows meet only through the cache, so that they can come in separate passes.
    pub is_divisible: bool,
    /// What the rows of a run are a multiple of, for the ops that merge them.
    pub multiple: usize,
}

impl Shape {
    pub fn of(graph: &Graph) -> Self {
        let (mut has_cache, mut is_divisible, mut merges) = (false, true, BTreeSet::new());
        for (_, node) in graph.nodes() {
            match (&node.op, node.rows) {
                (Op::Attention { attention, .. }, _) if attention.reach.is_cached() => has_cache = true,
                (Op::Attention { .. }, _) => is_divisible = false,
                (_, Rows::Merged(count)) => _ = merges.insert(count),
                _ => {}
            }
        }
        Self { has_cache, is_divisible: is_divisible && merges.is_empty(), multiple: merges.iter().product() }
    }
}
