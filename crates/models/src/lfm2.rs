//! LFM2, dense or with experts: most layers mix rows by a short convolution between two gates, and the rest attend.

use std::sync::Arc;

use chaski_graph::{Attention, Builder, Pairing, Rope, Value};

use crate::feed_forward::Scores;
use crate::layer::Layer;
use crate::projection::{Project, Projection};
use crate::transformer::Transformer;
use crate::{Result, rope};

const ALL_LAYERS: usize = 0;

pub fn build(g: &Builder, model: &Transformer) -> Result<Value> {
    let rope = Arc::new(rope::scaled(model, Pairing::Halves)?);
    let mut x = model.media(g, 0, Some(model.embed(g)?));
    for w in model.layers() {
        let h = g.rms_norm(x, w.norm("attn_norm")?);
        let (mixed, output) = if w.attention.kv_heads == 0 { convolve(g, &w, h)? } else { attend(g, &w, h, &rope)? };
        let [residual, mixed] = w.keep_needed_rows(g, [x, mixed]);
        x = g.add(residual, g.project(mixed, output));

        let h = g.rms_norm(x, w.norm("ffn_norm")?);
        x = g.add(x, w.feed_forward(g, h, Scores::Normalized)?);
    }
    // The model calls its last norm `embedding_norm`, and llama.cpp's converter takes that at its word.
    let last = if model.weights.has("output_norm.weight") { "output_norm" } else { "token_embd_norm" };
    Ok(g.rms_norm(x, model.norm(last)?))
}

fn convolve(g: &Builder, w: &Layer, h: Value) -> Result<(Value, Projection)> {
    let width = w.model.width;
    let all = w.projection("shortconv.in_proj", width, 3 * width)?;
    let [before, after, x] = [0, 1, 2].map(|part| g.project(h, all.slice(part * width..(part + 1) * width)));
    let y = g.causal_conv(g.mul(before, x), w.conv("shortconv.conv", "shortconv.l_cache", width, None)?);
    Ok((g.mul(after, y), w.projection("shortconv.out_proj", width, width)?))
}

fn attend(g: &Builder, w: &Layer, h: Value, rope: &Arc<Rope>) -> Result<(Value, Projection)> {
    let [q, k, v] = w.qkv()?.map(|weights| g.project(h, weights));
    let q = g.rope(g.rms_norm(q, w.head_norm("attn_q_norm")?), rope);
    let k = g.rope(g.rms_norm(k, w.head_norm("attn_k_norm")?), rope);
    Ok((g.attention(q, k, v, Attention { window: w.window(Some(ALL_LAYERS))?, ..w.attention }), w.output()?))
}
