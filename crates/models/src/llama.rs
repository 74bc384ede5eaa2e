//! Llama 1 to 3, and the many models of its shape: Mistral, SmolLM and others.

use std::sync::Arc;

use chaski_graph::{Activation, Attention, Builder, Pairing, Rope, Value};

use crate::transformer::Transformer;
use crate::{Result, rope};

/// Where a model of this shape may differ from Llama.
pub struct Variant {
    pub rope: Rope,
    /// Whether each query and key head is normalised before RoPE.
    pub head_norms: bool,
    /// After each of so many layers at the start, a further embedding is added to the rows of media.
    pub deepstack_layers: usize,
}

impl Variant {
    pub fn new(rope: Rope) -> Self {
        Self { rope, head_norms: false, deepstack_layers: 0 }
    }
}

pub fn build(g: &Builder, model: &Transformer) -> Result<Value> {
    // Conversion to GGUF reorders Llama's query and key rows so that the two halves of a pair are adjacent.
    build_variant(g, model, Variant::new(rope::scaled(model, Pairing::Adjacent)?))
}

pub fn build_variant(g: &Builder, model: &Transformer, variant: Variant) -> Result<Value> {
    let rope = Arc::new(variant.rope);
    let mut x = model.media(g, 0, Some(model.embed(g)?));
    for (index, w) in model.layers().enumerate() {
        let h = g.rms_norm(x, w.norm("attn_norm")?);
        let [mut q, mut k, v] = w.qkv()?.map(|weights| g.linear(h, weights));
        if variant.head_norms {
            q = g.rms_norm(q, w.head_norm("attn_q_norm")?);
            k = g.rms_norm(k, w.head_norm("attn_k_norm")?);
        }
        let attention = Attention { window: w.window(None)?, ..model.attention };
        let a = g.attention(g.rope(q, &rope), g.rope(k, &rope), v, attention);
        let [residual, a] = w.keep_needed_rows(g, [x, a]);
        x = g.add(residual, g.linear(a, w.output()?));

        let h = g.rms_norm(x, w.norm("ffn_norm")?);
        let h = g.glu(g.linear(h, w.gate()?), g.linear(h, w.up()?), Activation::Silu);
        x = g.add(x, g.linear(h, w.down()?));
        if index < variant.deepstack_layers {
            let [further] = w.keep_needed_rows(g, [model.media(g, index + 1, None)]);
            x = g.add(x, further);
        }
    }
    Ok(g.rms_norm(x, model.norm("output_norm")?))
}
