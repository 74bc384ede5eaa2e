//! gpt-oss: every other layer slides, each head has a sink, and all layers are experts with a clamped SwiGLU.

use std::sync::Arc;

use chaski_graph::{Activation, Attention, Builder, Offsets, Pairing, Value};

use crate::Result;
use crate::feed_forward::Scores;
use crate::projection::Project;
use crate::rope::{self, Yarn};
use crate::transformer::Transformer;

const GLOBAL_PERIOD: usize = 2;
const SWIGLU_LIMIT: f32 = 7.0;

pub fn build(g: &Builder, model: &Transformer) -> Result<Value> {
    let rope = Arc::new(rope::scaled_with(model, Pairing::Halves, Yarn { truncates: false, ..Yarn::USUAL })?);
    let mut x = model.media(g, 0, Some(model.embed(g)?));
    for w in model.layers() {
        let h = g.rms_norm(x, w.norm("attn_norm")?);
        let [q, k, v] = w.qkv()?.map(|weights| g.project(h, weights));
        let attention = Attention { window: w.window(Some(GLOBAL_PERIOD))?, ..w.attention };
        let offsets = Offsets { sinks: Some(w.vector("attn_sinks.weight", attention.heads)?), ..Offsets::default() };
        let a = g.attention_with([g.rope(q, &rope), g.rope(k, &rope), v], attention, offsets);
        let [residual, a] = w.keep_needed_rows(g, [x, a]);
        x = g.add(residual, g.project(a, w.output()?));

        let h = g.rms_norm(x, w.norm("post_attention_norm")?);
        let mut mixture = w.mixture(Activation::QuickGelu, Scores::Normalized)?;
        mixture.experts.limit = Some(SWIGLU_LIMIT);
        x = g.add(x, mixture.apply(g, h, g.project(h, w.router()?)));
    }
    Ok(g.rms_norm(x, model.norm("output_norm")?))
}
