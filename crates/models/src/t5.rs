//! T5: an encoder that reads the prompt, and a decoder that attends to the reply so far and then to the encoder's output.
//! Neither has positions. A learned bias for each distance between two tokens is added to their score instead.

use std::sync::Arc;

use chaski_graph::{Activation, Attention, Builder, DistanceBias, Graph, Offsets, Reach, Token, Unary, Value};

use crate::Result;
use crate::layer::Layer;
use crate::projection::Project;
use crate::transformer::Transformer;

/// Four times what the largest model needs.
const MAX_BIAS_TERMS: usize = 1 << 17;

/// An encoder that is a model by itself.
pub fn encoder(g: &Builder, model: &Transformer) -> Result<Value> {
    Ok(g.gather_outputs(encode(g, model)?))
}

/// The encoder that goes with [`decoder`], and the token that the decoder starts from.
pub fn prompt_encoder(model: &Transformer) -> Result<(Graph, Token)> {
    const START: &str = "decoder_start_token_id";
    let start: Token = model.settings.optional(START)?.unwrap_or(0);
    model.settings.require(START, (start as usize) < model.vocab_size, "a token of the vocabulary")?;
    let g = Builder::default();
    let memory = encode(&g, model)?;
    Ok((g.finish([memory]), start))
}

pub fn decoder(g: &Builder, model: &Transformer) -> Result<Value> {
    let (memory, mut x, mut bias) = (g.input(0..model.width), model.embed(g)?, None);
    for w in layers(model, "dec.", model.settings.size("decoder_block_count", Some(model.layer_count))?) {
        x = g.add(x, self_attention(g, &w, x, Reach::Past, &mut bias)?);

        let [q, k, v] = w.named_qkv("cross_attn")?;
        let q = g.project(g.rms_norm(x, w.norm("cross_attn_norm")?), q);
        let [k, v] = [k, v].map(|weights| g.project(memory, weights));
        let a = g.attention(q, k, v, Attention { reach: Reach::Memory, ..w.attention });
        x = g.add(x, project_heads(g, &w, a, "cross_attn_o")?);
        // Early checkpoints have one, and have never used it.
        w.ignore("cross_attn_rel_b");

        x = g.add(x, feed_forward(g, &w, x)?);
    }
    // Logits that come from the embedding are scaled down.
    let usual_scale = if model.weights.has("output.weight") { 1.0 } else { (model.width as f32).sqrt().recip() };
    let scale = model.settings.positive("logit_scale", Some(usual_scale))?;
    Ok(g.unary(g.rms_norm(g.gather_outputs(x), model.norm("dec.output_norm")?), Unary::Scale(scale)))
}

fn encode(g: &Builder, model: &Transformer) -> Result<Value> {
    let (mut x, mut bias) = (model.embed(g)?, None);
    for w in layers(model, "enc.", model.layer_count) {
        x = g.add(x, self_attention(g, &w, x, Reach::Sequence, &mut bias)?);
        x = g.add(x, feed_forward(g, &w, x)?);
    }
    Ok(g.rms_norm(x, model.norm("enc.output_norm")?))
}

/// Their scores are not scaled.
fn layers<'d, 'a>(
    model: &'d Transformer<'a>,
    prefix: &'static str,
    count: usize,
) -> impl Iterator<Item = Layer<'d, 'a>> {
    (0..count).map(move |index| Layer { model, prefix, index, attention: Attention { scale: 1.0, ..model.attention } })
}

/// A layer without biases of its own uses the `latest`.
fn self_attention(
    g: &Builder,
    w: &Layer,
    x: Value,
    reach: Reach,
    latest: &mut Option<Arc<DistanceBias>>,
) -> Result<Value> {
    let h = g.rms_norm(x, w.norm("attn_norm")?);
    let qkv = w.qkv()?.map(|weights| g.project(h, weights));
    if latest.is_none() || w.has("attn_rel_b") {
        *latest = Some(Arc::new(distance_bias(w, reach)?));
    }
    let offsets = Offsets { by_distance: latest.clone(), ..Offsets::default() };
    project_heads(g, w, g.attention_with(qkv, Attention { reach, ..w.attention }, offsets), "attn_o")
}

fn project_heads(g: &Builder, w: &Layer, heads: Value, name: &str) -> Result<Value> {
    Ok(g.project(heads, w.projection(name, w.attention.heads.saturating_mul(w.attention.value_len), w.model.width)?))
}

/// Gated since version 1.1.
fn feed_forward(g: &Builder, w: &Layer, x: Value) -> Result<Value> {
    let h = g.rms_norm(x, w.norm("ffn_norm")?);
    if w.has("ffn_gate") {
        return w.dense(g, h, Activation::Gelu);
    }
    Ok(g.project(g.unary(g.project(h, w.up()?), Unary::Relu), w.down()?))
}

/// The file has a bias for each head and each bucket of distances. An encoder gives half of its buckets to later keys.
fn distance_bias(w: &Layer, reach: Reach) -> Result<DistanceBias> {
    const BUCKETS: &str = "attention.relative_buckets_count";
    const FARTHEST: &str = "attention.relative_max_distance";
    let (settings, heads) = (&w.model.settings, w.attention.heads);
    let (buckets, farthest) = (settings.size(BUCKETS, None)?, settings.size(FARTHEST, Some(128))?);
    settings.require(
        BUCKETS,
        (4..2 * farthest).contains(&buckets),
        "at least 4, and below twice the longest distance",
    )?;
    let is_small = heads.saturating_mul(2 * farthest + 1) <= MAX_BIAS_TERMS;
    settings.require(FARTHEST, is_small, "smaller, for so many heads")?;
    let table = w.model.weights.values(&w.full("attn_rel_b.weight"), &[heads, buckets])?;

    let bucket_at = |place: usize| match (reach, place.abs_diff(farthest)) {
        (Reach::Past, distance) => bucket(distance, buckets, farthest),
        (_, distance) => bucket(distance, buckets / 2, farthest) + if place > farthest { buckets / 2 } else { 0 },
    };
    let mut terms = Vec::new();
    for head in 0..heads {
        terms.extend((0..=2 * farthest).map(|place| table[bucket_at(place) * heads + head]));
    }
    Ok(DistanceBias { farthest, terms })
}

/// Half of the buckets are for one distance each. The others widen in proportion, up to `farthest`.
fn bucket(distance: usize, buckets: usize, farthest: usize) -> usize {
    let exact = buckets / 2;
    if distance < exact {
        return distance;
    }
    let log_ratio = |distance: usize| (distance as f64 / exact as f64).ln();
    // A distance on the edge of a bucket, such as 64, must not be rounded out of it.
    let steps = log_ratio(distance) / log_ratio(farthest) * (buckets - exact) as f64 + 1e-9;
    (exact + steps as usize).min(buckets - 1)
}
