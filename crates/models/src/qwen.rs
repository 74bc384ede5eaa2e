//! Qwen 2 and 3, which have Llama's shape, and their decoders for media, whose RoPE has an axis for time, y and x.

use chaski_graph::{Builder, Pairing, Rope, Value};

use crate::llama::{self, Variant};
use crate::transformer::Transformer;
use crate::{Error, Result, rope};

/// Qwen 2 and 2.5 add biases to Q, K and V, which any projection takes if the file has them.
pub fn qwen2(g: &Builder, model: &Transformer) -> Result<Value> {
    llama::build_variant(g, model, Variant::new(rope::scaled(model, Pairing::Halves)?))
}

/// Qwen 3 normalises each query and key head instead, and may have experts.
pub fn qwen3(g: &Builder, model: &Transformer) -> Result<Value> {
    llama::build_variant(g, model, Variant { head_norms: true, ..Variant::new(rope::scaled(model, Pairing::Halves)?) })
}

/// Qwen2-VL, Qwen2.5-VL and Qwen2.5-Omni give each axis one stretch of the pairs.
pub fn qwen2_vl(g: &Builder, model: &Transformer) -> Result<Value> {
    let axis = |pair, [t, y, x]: [usize; 3]| [t, t + y, t + y + x].iter().position(|&end| pair < end).unwrap_or(0);
    llama::build_variant(g, model, Variant::new(with_axes(model, axis)?))
}

/// Qwen3-VL hands further embeddings of media to its first layers.
pub fn qwen3_vl(g: &Builder, model: &Transformer) -> Result<Value> {
    const KEY: &str = "n_deepstack_layers";
    let deepstack_layers = model.settings.optional(KEY)?.unwrap_or(0);
    model.settings.require(KEY, deepstack_layers <= model.layer_count, "at most the number of layers")?;
    llama::build_variant(
        g,
        model,
        Variant { head_norms: true, deepstack_layers, ..Variant::new(interleaved_rope(model)?) },
    )
}

/// From Qwen3-VL on, the pairs are dealt out to the axes in turn, and time gets any that are left.
pub fn interleaved_rope(model: &Transformer) -> Result<Rope> {
    with_axes(model, |pair, sections| if pair / 3 < sections[pair % 3] { pair % 3 } else { 0 })
}

/// `axis` is given a pair, and how many pairs each axis has.
fn with_axes(model: &Transformer, axis: impl Fn(usize, [usize; 3]) -> usize) -> Result<Rope> {
    const KEY: &str = "rope.dimension_sections";
    if let Some(order) = model.settings.optional::<&str>("rope.section_order")?.filter(|&order| order != "tyxz") {
        return Err(Error::Unsupported(format!("M-RoPE with its axes in the order {order:?}")));
    }
    let mut rope = rope::scaled(model, Pairing::Halves)?;
    let sections: Vec<usize> = model.settings.optional(KEY)?.unwrap_or_default();
    let fit = sections.len() >= 3 && sections.iter().all(|&pairs| pairs <= rope.rotations.len());
    model.settings.require(KEY, fit, "the numbers of pairs for time, y and x")?;
    for (pair, rotation) in rope.rotations.iter_mut().enumerate() {
        rotation.axis = axis(pair, [sections[0], sections[1], sections[2]]);
    }
    Ok(rope)
}
