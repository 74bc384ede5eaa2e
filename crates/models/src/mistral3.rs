//! Ministral 3 and Devstral 2: Llama's shape, with queries that grow with their position.

use chaski_graph::{Builder, Pairing, Rope, Value};

use crate::Result;
use crate::llama::{self, Variant};
use crate::rope::{self, Yarn};
use crate::transformer::Transformer;

pub fn build(g: &Builder, model: &Transformer) -> Result<Value> {
    // At the published weight of one, this cancels YaRN's magnitude.
    let all_dims = model.settings.enabled(rope::LOG_MULTIPLIER)?.unwrap_or(0.0);
    let magnitude = rope::magnitude(model, 1.0)? / rope::magnitude(model, all_dims)?;
    let rope = rope::scaled_with(model, Pairing::Adjacent, Yarn { magnitude: Some(magnitude), ..Yarn::USUAL })?;
    let (growth, is_whole) = (rope::growth(model)?, 2 * rope.rotations.len() == rope.head_len);
    model.settings.require(rope::ROTATED, growth.is_none() || is_whole, "the head length")?;
    llama::build_variant(g, model, Variant::new(Rope { growth, ..rope }))
}
