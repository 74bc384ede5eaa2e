//! Qwen 3.5, dense or with experts: three gated delta nets to each layer of gated attention.
//!
//! GGUF stores the norms' `1 + w`, the decay's `-exp(A)`, and the value heads in turns over the key heads.

use std::sync::Arc;

use chaski_graph::{Activation, Attention, Builder, Delta, Rope, Unary, Value};

use crate::feed_forward::Scores;
use crate::layer::Layer;
use crate::projection::{Project, Projection};
use crate::transformer::Transformer;
use crate::{Error, Result, qwen};

const ATTENTION_PERIOD: usize = 4;
/// A state is as large as a key times all values, which no tensor vouches for. The published models have 128.
const MAX_KEY_LEN: usize = 1024;

pub fn build(g: &Builder, model: &Transformer) -> Result<Value> {
    let rope = Arc::new(qwen::interleaved_rope(model)?);
    let mut x = model.media(g, 0, Some(model.embed(g)?));
    for w in model.layers() {
        let h = g.rms_norm(x, w.norm("attn_norm")?);
        let recurs =
            w.follows_pattern("attention.recurrent_layers", "full_attention_interval", Some(ATTENTION_PERIOD))?;
        let (mixed, output) = if recurs { delta_net(g, &w, h)? } else { gated_attention(g, &w, h, &rope)? };
        let [residual, mixed] = w.keep_needed_rows(g, [x, mixed]);
        x = g.add(residual, g.project(mixed, output));

        let h = g.rms_norm(x, w.norm("post_attention_norm")?);
        x = g.add(x, w.feed_forward(g, h, Scores::Normalized)?);
    }
    Ok(g.rms_norm(x, model.norm("output_norm")?))
}

fn delta_net(g: &Builder, w: &Layer, h: Value) -> Result<(Value, Projection)> {
    let delta = delta(w)?;
    let Delta { key_heads, value_heads, key_len, value_len, .. } = delta;
    let values = value_heads * value_len;
    let columns = key_heads.saturating_mul(2 * key_len).saturating_add(values);
    let [qkv, gate] = w.joined_or_apart("attn_qkv_gate", ["attn_qkv", "attn_gate"], [columns, values])?;
    let [rate, decay] = w.joined_or_apart("ssm_beta_alpha", ["ssm_beta", "ssm_alpha"], [value_heads; 2])?;

    let [qkv, decay, rate] = [qkv, decay, rate].map(|weights| g.project(h, weights));
    let qkv = g.causal_conv(qkv, w.conv("ssm_conv1d", "ssm.conv_kernel", columns, Some(Activation::Silu))?);
    let y = g.rms_norm(g.gated_delta(qkv, decay, rate, delta), w.norm_of_len("ssm_norm", value_len)?);
    Ok((g.glu(g.project(h, gate), y, Activation::Silu), w.projection("ssm_out", values, w.model.width)?))
}

/// Each query head comes with a gate for its result.
fn gated_attention(g: &Builder, w: &Layer, h: Value, rope: &Arc<Rope>) -> Result<(Value, Projection)> {
    let (Attention { heads, key_len, value_len, .. }, [queries, keys, values]) = (w.attention, w.qkv_widths()?);
    let widths = [queries.saturating_add(heads.saturating_mul(value_len)), keys, values];
    let [both, k, v] = w.qkv_of_widths("attn", widths)?.map(|weights| g.project(h, weights));
    let q = g.rope(g.rms_norm(g.slice(both, heads, 0..key_len), w.head_norm("attn_q_norm")?), rope);
    let k = g.rope(g.rms_norm(k, w.head_norm("attn_k_norm")?), rope);
    let a = g.attention(q, k, v, w.attention);
    let gate = g.unary(g.slice(both, heads, key_len..key_len + value_len), Unary::Sigmoid);
    Ok((g.mul(a, gate), w.output()?))
}

/// The file describes the net with Mamba's keys.
fn delta(w: &Layer) -> Result<Delta> {
    const KEYS: [&str; 4] = ["ssm.group_count", "ssm.time_step_rank", "ssm.state_size", "ssm.inner_size"];
    let settings = &w.model.settings;
    let [key_heads, value_heads, key_len, values] = KEYS.map(|key| settings.size(key, None));
    let [key_heads, value_heads, key_len, values] = [key_heads?, value_heads?, key_len?, values?];
    settings.require(KEYS[1], value_heads.is_multiple_of(key_heads), "a multiple of the group count")?;
    settings.require(KEYS[2], key_len <= MAX_KEY_LEN, &format!("at most {MAX_KEY_LEN}"))?;
    settings.require(KEYS[3], values.is_multiple_of(value_heads), "a multiple of the time step rank")?;
    let (decay_factors, decay_biases) = (w.vector("ssm_a", value_heads)?, w.vector("ssm_dt.bias", value_heads)?);
    if !decay_factors.iter().all(|&factor| factor <= 0.0) {
        return Err(Error::Values { name: w.full("ssm_a"), rule: "numbers that are not above zero" });
    }
    let (value_len, epsilon) = (values / value_heads, w.model.epsilon);
    Ok(Delta { key_heads, value_heads, key_len, value_len, decay_factors, decay_biases, epsilon })
}
