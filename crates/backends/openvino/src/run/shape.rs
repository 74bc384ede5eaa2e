//! What a graph asks of the passes that it is run in.

use std::collections::BTreeSet;

use chaski_graph::{Attention, CacheTypes, Graph, Op, Rows};

pub struct Shape {
    pub has_cache: bool,
    /// Whether rows meet only through the cache, so that they can come in separate passes.
    pub is_divisible: bool,
    /// What the rows of a run are a multiple of, for the ops that merge them.
    pub multiple: usize,
    /// An attention with a cache, if all such are latent.
    latent: Option<Attention>,
}

impl Shape {
    pub fn of(graph: &Graph) -> Self {
        let (mut cached, mut is_divisible, mut merges) = (Vec::new(), true, BTreeSet::new());
        for (_, node) in graph.nodes() {
            match (&node.op, node.rows) {
                (Op::Attention { attention, .. }, _) if attention.reach.is_cached() => cached.push(*attention),
                (Op::Attention { .. }, _) => is_divisible = false,
                (_, Rows::Merged(count)) => _ = merges.insert(count),
                _ => {}
            }
        }
        Self {
            has_cache: !cached.is_empty(),
            is_divisible: is_divisible && merges.is_empty(),
            multiple: merges.iter().product(),
            latent: cached.first().copied().filter(|_| cached.iter().all(|attention| attention.is_latent)),
        }
    }

    /// The types that its cache has, if these are wished for.
    pub fn cache_types(&self, wished: CacheTypes) -> CacheTypes {
        self.latent.map_or(wished, |attention| wished.of(&attention))
    }
}
