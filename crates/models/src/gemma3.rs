//! Gemma 3: five local layers to each global one, and a norm on both sides of every block.
//!
//! The norms' weights are `1 + w` in the paper; GGUF stores the sum.

use std::sync::Arc;

use chaski_graph::{Activation, Attention, Builder, Pairing, Unary, Value};

use crate::projection::Project;
use crate::transformer::Transformer;
use crate::{Result, rope};

const GLOBAL_PERIOD: usize = 6;
const LAYERS_OF_27B: usize = 62;

pub fn build(g: &Builder, model: &Transformer) -> Result<Value> {
    let global_rope = Arc::new(rope::scaled(model, Pairing::Halves)?);
    let local_rope = Arc::new(rope::local(model, model.attention.key_len)?);
    let scale = query_scale(model)?;

    let mut x = model.media(g, 0, Some(g.unary(model.embed(g)?, Unary::Scale((model.width as f32).sqrt()))));
    for w in model.layers() {
        let window = w.window(Some(GLOBAL_PERIOD))?;
        let rope = if window.is_some() { &local_rope } else { &global_rope };

        let h = g.rms_norm(x, w.norm("attn_norm")?);
        let [q, k, v] = w.qkv()?.map(|weights| g.project(h, weights));
        let q = g.rope(g.rms_norm(q, w.head_norm("attn_q_norm")?), rope);
        let k = g.rope(g.rms_norm(k, w.head_norm("attn_k_norm")?), rope);
        let a = g.attention(q, k, v, Attention { window, scale, ..w.attention });
        let [residual, a] = w.keep_needed_rows(g, [x, a]);
        x = g.add(residual, g.rms_norm(g.project(a, w.output()?), w.norm("post_attention_norm")?));

        let h = w.dense(g, g.rms_norm(x, w.norm("ffn_norm")?), Activation::Gelu)?;
        x = g.add(x, g.rms_norm(h, w.norm("post_ffw_norm")?));
    }
    Ok(g.rms_norm(x, model.norm("output_norm")?))
}

/// The 27B model scales by width / heads, not by its head length, and files from llama.cpp's converter do not say so.
fn query_scale(model: &Transformer) -> Result<f32> {
    let unrecorded = model.layer_count == LAYERS_OF_27B && model.settings.enabled("attention.scale")?.is_none();
    Ok(if unrecorded { (model.attention.heads as f32 / model.width as f32).sqrt() } else { model.attention.scale })
}
