//! Whisper's decoder, which attends to the tokens so far and then to its encoder's view of 30 seconds of sound.

use chaski_graph::{Attention, Builder, Lookup, Reach, Unary, Value};

use crate::Result;
use crate::projection::Project;
use crate::transformer::Transformer;

pub fn build(g: &Builder, model: &Transformer) -> Result<Value> {
    let sound = g.input(0..model.width);
    let mut x = g.add(model.embed(g)?, model.look_up(g, Lookup::Position, "position_embd.weight")?);
    for w in model.layers() {
        let h = g.layer_norm(x, w.norm("attn_norm")?);
        let [q, k, v] = w.qkv()?.map(|weights| g.project(h, weights));
        x = g.add(x, g.project(g.attention(q, k, v, w.attention), w.output()?));

        let [q, k, v] = w.named_qkv("cross_attn")?;
        let q = g.project(g.layer_norm(x, w.norm("cross_attn_norm")?), q);
        let [k, v] = [k, v].map(|weights| g.project(sound, weights));
        let a = g.attention(q, k, v, Attention { reach: Reach::Memory, ..w.attention });
        let [residual, a] = w.keep_needed_rows(g, [x, a]);
        x = g.add(residual, g.project(a, w.named_output("cross_attn")?));

        let h = g.unary(g.project(g.layer_norm(x, w.norm("ffn_norm")?), w.up()?), Unary::ExactGelu);
        x = g.add(x, g.project(h, w.down()?));
    }
    Ok(g.layer_norm(x, model.norm("output_norm")?))
}
