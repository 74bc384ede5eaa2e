//! Llama 1 to 3, and the many models of its shape: Mistral, Mixtral, SmolLM and others.

use std::sync::Arc;

use chaski_graph::{Attention, Builder, Pairing, Rope, Value};

use crate::feed_forward::{EXPERT_COUNT, ROUTER, Scores};
use crate::projection::Project;
use crate::transformer::Transformer;
use crate::{Result, rope};

/// Where a model of this shape may differ from Llama.
pub struct Variant {
    pub rope: Rope,
    /// Whether each query and key head is normalised before RoPE.
    pub head_norms: bool,
    /// After each of so many layers at the start, a further embedding is added to the rows of media.
    pub deepstack_layers: usize,
    /// The window of all layers. Without it, those that the file's pattern names have one.
    pub window: Option<usize>,
}

impl Variant {
    pub fn new(rope: Rope) -> Self {
        Self { rope, head_norms: false, deepstack_layers: 0, window: None }
    }
}

pub fn build(g: &Builder, model: &Transformer) -> Result<Value> {
    let is_dense = model.settings.optional_size(EXPERT_COUNT)?.is_none();
    model.settings.require(EXPERT_COUNT, is_dense || model.layer(0).has(ROUTER), "0 in a file without experts")?;
    // Conversion to GGUF reorders Llama's query and key rows so that the two halves of a pair are adjacent.
    build_variant(g, model, Variant::new(rope::scaled(model, Pairing::Adjacent)?))
}

pub fn build_variant(g: &Builder, model: &Transformer, variant: Variant) -> Result<Value> {
    let query_rope = Arc::new(variant.rope);
    let key_rope = Arc::new(Rope { growth: None, ..Rope::clone(&query_rope) });
    let mut x = model.media(g, 0, Some(model.embed(g)?));
    for w in model.layers() {
        let h = g.rms_norm(x, w.norm("attn_norm")?);
        let [mut q, mut k, v] = w.qkv()?.map(|weights| g.project(h, weights));
        if variant.head_norms {
            q = g.rms_norm(q, w.head_norm("attn_q_norm")?);
            k = g.rms_norm(k, w.head_norm("attn_k_norm")?);
        }
        // Phi's long models give a window wider than their context, and mean none.
        let window = variant.window.or(w.window(None)?).filter(|&window| window < model.context_len);
        let attention = Attention { window, ..w.attention };
        let a = g.attention(g.rope(q, &query_rope), g.rope(k, &key_rope), v, attention);
        let [residual, a] = w.keep_needed_rows(g, [x, a]);
        x = g.add(residual, g.project(a, w.output()?));

        let h = g.rms_norm(x, w.norm("ffn_norm")?);
        x = g.add(x, w.feed_forward(g, h, Scores::Normalized)?);
        if w.index < variant.deepstack_layers {
            let [further] = w.keep_needed_rows(g, [model.media(g, w.index + 1, None)]);
            x = g.add(x, further);
        }
    }
    Ok(g.rms_norm(x, model.norm("output_norm")?))
}
