//! Qwen 2 and 3, which have Llama's shape.

use chaski_graph::{Builder, Pairing, Value};

use crate::Result;
use crate::llama::{self, Variant};
use crate::transformer::Transformer;

/// Qwen 2 and 2.5 add biases to Q, K and V, which any projection takes if the file has them.
pub fn qwen2(g: &Builder, model: &Transformer) -> Result<Value> {
    llama::build_variant(g, model, Variant { pairing: Pairing::Halves, head_norms: false })
}

/// Qwen 3 normalises each query and key head instead.
pub fn qwen3(g: &Builder, model: &Transformer) -> Result<Value> {
    llama::build_variant(g, model, Variant { pairing: Pairing::Halves, head_norms: true })
}
