//! Phi 3, 3.5 and 4: Llama's shape with joined projections. Some rotate only part of a head, and some have LongRoPE.

use chaski_graph::{Builder, Pairing, Value};

use crate::llama::{self, Variant};
use crate::transformer::Transformer;
use crate::{Result, rope};

pub fn build(g: &Builder, model: &Transformer) -> Result<Value> {
    // As in transformers, all layers slide.
    let window = model.settings.optional_size("attention.sliding_window")?;
    llama::build_variant(g, model, Variant { window, ..Variant::new(rope::scaled(model, Pairing::Halves)?) })
}
