//! DeepSeek V2 and V3, and the models of their shape: multi-head latent attention, and experts beside a shared one.
//!
//! The cache holds one latent and one rotated key for each token. The matrices that would make each head's key and value
//! of the latent are applied to the head's query and to its result instead.

use std::sync::Arc;

use chaski_graph::{Attention, Builder, Pairing, Rope, Rotation, Stack, Value};

use crate::Result;
use crate::feed_forward::Scores;
use crate::layer::Layer;
use crate::projection::Project;
use crate::rope::{self, Yarn};
use crate::stack::{part_of, transposed};
use crate::transformer::Transformer;

pub fn build(g: &Builder, model: &Transformer) -> Result<Value> {
    let settings = &model.settings;
    // With this weight, YaRN's magnitude goes on whole scores instead of the rotated values. The file has a tenth of it.
    let all_dims = settings.enabled(rope::LOG_MULTIPLIER)?.map(|tenth| 10.0 * tenth);
    let rope = rope::scaled_with(model, Pairing::Adjacent, Yarn { magnitude: all_dims.map(|_| 1.0), ..Yarn::USUAL })?;
    let (rotated, growth) = (2 * rope.rotations.len(), rope::growth(model)?);
    let rope = Arc::new(Rope { head_len: rotated, ..rope });

    // A query has a plain part, and then a rotated one.
    let query_len = settings.size("attention.key_length_mla", Some(model.attention.key_len))?;
    settings.require(rope::ROTATED, rotated < query_len, "less than the head length")?;
    let (latent, plain) = (settings.size("attention.kv_lora_rank", None)?, query_len - rotated);
    let value = settings.size("attention.value_length_mla", Some(model.attention.value_len))?;
    settings.require("attention.kv_lora_rank", growth.is_none() || latent.is_multiple_of(2), "even")?;
    let scale = rope::magnitude(model, all_dims.unwrap_or(0.0))?.powi(2) / (query_len as f32).sqrt();

    let mut x = model.media(g, 0, Some(model.embed(g)?));
    for w in model.layers() {
        let heads = w.attention.heads;
        let [to_latent, to_values] = head_matrices(&w, latent, plain, value)?;
        let h = g.rms_norm(x, w.norm("attn_norm")?);
        let [q, kv] = queries_and_latent(g, &w, h, heads.saturating_mul(query_len), latent + rotated)?;

        let absorbed = g.head_linear(g.slice(q, heads, 0..plain), to_latent);
        let mut q = g.concat_heads(absorbed, g.rope(g.slice(q, heads, plain..query_len), &rope), heads);
        if growth.is_some() {
            // A RoPE that does not turn brings the growth to all of a head.
            let rotations = vec![Rotation { frequency: 0.0, axis: 0 }; (latent + rotated) / 2];
            q = g.rope(q, &Arc::new(Rope { head_len: latent + rotated, rotations, magnitude: 1.0, growth, ..*rope }));
        }
        let normed = g.rms_norm(g.slice(kv, 1, 0..latent), w.norm_of_len("attn_kv_a_norm", latent)?);
        let k = g.concat(normed, g.rope(g.slice(kv, 1, latent..latent + rotated), &rope));
        let attention = Attention { scale, is_latent: true, ..Attention::causal(heads, 1, latent + rotated, latent) };
        let [residual, a] = w.keep_needed_rows(g, [x, g.attention(q, k, k, attention)]);
        let output = w.projection("attn_output", heads * value, model.width)?;
        x = g.add(residual, g.project(g.head_linear(a, to_values), output));

        let h = g.rms_norm(x, w.norm("ffn_norm")?);
        x = g.add(x, w.feed_forward(g, h, Scores::Raw)?);
    }
    Ok(g.rms_norm(x, model.norm("output_norm")?))
}

/// But for the lite models, the queries go through a low rank too.
fn queries_and_latent(g: &Builder, w: &Layer, h: Value, queries: usize, key_len: usize) -> Result<[Value; 2]> {
    let inward = |name, outputs| w.projection(name, w.model.width, outputs).map(|weights| g.project(h, weights));
    if w.has("attn_q") {
        return Ok([inward("attn_q", queries)?, inward("attn_kv_a_mqa", key_len)?]);
    }
    let rank = w.size("attention.q_lora_rank")?;
    let [q, kv] = [inward("attn_q_a", rank)?, inward("attn_kv_a_mqa", key_len)?];
    let q = g.rms_norm(q, w.norm_of_len("attn_q_a_norm", rank)?);
    Ok([g.project(q, w.projection("attn_q_b", rank, queries)?), kv])
}

/// For each head, from its query's plain part to the latent, and from the latent to its value.
fn head_matrices(w: &Layer, latent: usize, plain: usize, value: usize) -> Result<[Stack; 2]> {
    let heads = w.attention.heads;
    let stack = |name: &str, inputs, outputs| {
        let tensor = w.model.weights.matrices(&w.full(&format!("{name}.weight")), heads, outputs, inputs);
        tensor.map(|tensor| Stack::new(tensor, heads))
    };
    if w.has("attn_k_b") {
        w.model.weights.waive(&w.full("attn_kv_b.weight"));
        return Ok([stack("attn_k_b", plain, latent)?, stack("attn_v_b", latent, value)?]);
    }
    // Older files have only the matrix that makes each head's key and value.
    let both = stack("attn_kv_b", latent, plain + value)?;
    Ok([transposed(&part_of(&both, 0..plain), w.full("attn_k_b.weight"))?, part_of(&both, plain..plain + value)])
}
