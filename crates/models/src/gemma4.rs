//! Gemma 4: Gemma 3's layers, with wider heads in the global ones, and with normalised values.
//!
//! The small models give each layer an input of its own, and their last layers attend to the keys and values of earlier
//! ones. The large ones use one projection for a global layer's keys and values, and may have experts beside the MLP.

use std::sync::Arc;

use chaski_gguf::Tensor;
use chaski_graph::{Activation, Attention, Builder, Linear, Norm, Pairing, Rope, Unary, Value};

use crate::feed_forward::{EXPERT_COUNT, ROUTER, Scores};
use crate::layer::Layer;
use crate::projection::Project;
use crate::transformer::Transformer;
use crate::{Result, rope};

const GLOBAL_PERIOD: usize = 6;
const SHARING_LAYERS: &str = "attention.shared_kv_layers";

/// The global layers, or the local ones.
struct Kind {
    rope: Arc<Rope>,
    value_len: usize,
    /// The keys, values and shape of the last of them that made its own.
    cache: Option<(Value, Value, Attention)>,
}

pub fn build(g: &Builder, model: &Transformer) -> Result<Value> {
    let (settings, Attention { key_len, value_len, .. }) = (&model.settings, model.attention);
    let kind = |rope, value_len| Kind { rope: Arc::new(rope), value_len, cache: None };
    let mut global = kind(rope::scaled(model, Pairing::Halves)?, value_len);
    let local_rope = rope::local(model, settings.size("attention.key_length_swa", Some(key_len))?)?;
    let mut local = kind(local_rope, settings.size("attention.value_length_swa", Some(value_len))?);
    let scale = settings.enabled("attention.scale")?.unwrap_or(1.0);
    let first_sharing = model.layer_count.saturating_sub(settings.optional_size(SHARING_LAYERS)?.unwrap_or(0));

    let mut x = model.media(g, 0, Some(g.unary(model.embed(g)?, Unary::Scale((model.width as f32).sqrt()))));
    let own_len = settings.optional_size("embedding_length_per_layer_input")?;
    let own_inputs = own_len.map(|len| inputs_of_layers(g, model, x, len)).transpose()?;
    for mut w in model.layers() {
        let window = w.window(Some(GLOBAL_PERIOD))?;
        let kind = if window.is_some() { &mut local } else { &mut global };
        w.attention =
            Attention { key_len: kind.rope.head_len, value_len: kind.value_len, window, scale, ..w.attention };

        let h = g.rms_norm(x, w.norm("attn_norm")?);
        let q = if w.index < first_sharing { fill_cache(g, &w, h, kind)? } else { only_queries(g, &w, h)? };
        let cache = kind.cache.filter(|(.., attention)| *attention == w.attention);
        let (k, v, _) =
            cache.ok_or_else(|| settings.fault(SHARING_LAYERS, "such that each has a like layer before it"))?;
        let a = g.attention(g.rope(g.rms_norm(q, w.head_norm("attn_q_norm")?), &kind.rope), k, v, w.attention);
        let [residual, a] = w.keep_needed_rows(g, [x, a]);
        x = g.add(residual, g.rms_norm(g.project(a, w.output()?), w.norm("post_attention_norm")?));

        let mut h = w.dense(g, g.rms_norm(x, w.norm("ffn_norm")?), Activation::Gelu)?;
        if w.has(ROUTER) {
            h = g.add(g.rms_norm(h, w.norm("post_ffw_norm_1")?), experts(g, &w, x)?);
        }
        x = g.add(x, g.rms_norm(h, w.norm("post_ffw_norm")?));

        if let Some((all, len)) = own_inputs.zip(own_len) {
            let [own] = w.keep_needed_rows(g, [g.slice(all, 1, w.index * len..(w.index + 1) * len)]);
            let h = g.glu(g.project(x, w.projection("inp_gate", model.width, len)?), own, Activation::Gelu);
            x = g.add(x, g.rms_norm(g.project(h, w.projection("proj", len, model.width)?), w.norm("post_norm")?));
        }
        if w.has("layer_output_scale") {
            x = g.unary(x, Unary::Scale(w.vector("layer_output_scale.weight", 1)?[0]));
        }
    }
    Ok(g.rms_norm(x, model.norm("output_norm")?))
}

/// Makes the layer's keys and values, and returns its queries.
fn fill_cache(g: &Builder, w: &Layer, h: Value, kind: &mut Kind) -> Result<Value> {
    let [queries, keys, values] = w.qkv_widths()?;
    let [q, k, v] = if w.has("attn_v") || w.has("attn_qkv") || keys != values {
        w.qkv()?.map(|weights| g.project(h, weights))
    } else {
        let [q, k] = [w.projection("attn_q", w.model.width, queries)?, w.projection("attn_k", w.model.width, keys)?]
            .map(|weights| g.project(h, weights));
        [q, k, k]
    };
    let k = g.rope(g.rms_norm(k, w.head_norm("attn_k_norm")?), &kind.rope);
    let v = g.rms_norm(v, Norm { weight: vec![1.0; kind.value_len], bias: None, epsilon: w.model.epsilon });
    kind.cache = Some((k, v, w.attention));
    Ok(q)
}

/// Some files keep the weights for keys and values that such a layer was trained without.
fn only_queries(g: &Builder, w: &Layer, h: Value) -> Result<Value> {
    ["attn_k", "attn_v", "attn_k_norm"].into_iter().for_each(|name| w.ignore(name));
    if w.has("attn_qkv") {
        let [q, ..] = w.qkv()?;
        return Ok(g.project(h, q));
    }
    Ok(g.project(h, w.projection("attn_q", w.model.width, w.qkv_widths()?[0])?))
}

/// The router has a norm of its own, whose weights are called its scale.
fn experts(g: &Builder, w: &Layer, x: Value) -> Result<Value> {
    let Transformer { weights, width, epsilon, .. } = w.model;
    let weight = w.vector("ffn_gate_inp.scale", *width)?.iter().map(|x| x / (*width as f32).sqrt()).collect();
    let h = g.rms_norm(x, Norm { weight, bias: None, epsilon: *epsilon });
    let logits = g.linear(h, weights.linear(&w.full(ROUTER), *width, w.size(EXPERT_COUNT)?)?);
    let h = g.rms_norm(x, w.norm("pre_ffw_norm_2")?);
    let y = w.mixture(Activation::Gelu, Scores::Normalized)?.apply(g, h, logits);
    Ok(g.rms_norm(y, w.norm("post_ffw_norm_2")?))
}

/// `len` values for each layer, side by side: a second embedding of the token, plus a projection of the first.
fn inputs_of_layers(g: &Builder, model: &Transformer, x: Value, len: usize) -> Result<Value> {
    let all = len.saturating_mul(model.layer_count);
    let table = model.weights.matrix("per_layer_token_embd.weight", model.vocab_size, all)?;
    let projection = model.weights.projection("per_layer_model_proj", model.width, all)?;
    // Rows of media count as the padding, which is token zero. A projection by zeros gives each of them its bias.
    let (columns, bias) = (model.width.min(32), Some(table.dequantize_rows(0..1)?));
    let weight = Tensor::of_values("per_layer_padding", &[columns, all], &vec![0.0; columns * all]);
    let embedded = g.scatter(g.linear(g.input(0..columns), Linear { weight, bias }), Some(g.embed(table)));
    let embedded = g.unary(embedded, Unary::Scale((len as f32).sqrt()));

    let projected = g.unary(g.project(x, projection), Unary::Scale((model.width as f32).sqrt().recip()));
    let projected = g.rms_norm(projected, model.norm_of_len("per_layer_proj_norm", len)?);
    Ok(g.unary(g.add(embedded, projected), Unary::Scale(std::f32::consts::FRAC_1_SQRT_2)))
}
