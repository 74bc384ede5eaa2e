//! BERT: an encoder with learned positions, and a norm after each residual.

use chaski_graph::{Builder, Lookup, Unary, Value};

use crate::Result;
use crate::projection::Project;
use crate::transformer::Transformer;

pub fn build(g: &Builder, model: &Transformer) -> Result<Value> {
    let mut x = model.embed(g)?;
    if model.weights.has("token_types.weight") {
        x = g.add(x, model.look_up(g, Lookup::TokenType, "token_types.weight")?);
    }
    x = g.add(x, model.look_up(g, Lookup::Position, "position_embd.weight")?);
    x = g.layer_norm(x, model.norm("token_embd_norm")?);

    for w in model.layers() {
        let [q, k, v] = w.qkv()?.map(|weights| g.project(x, weights));
        let [residual, a] = w.keep_needed_rows(g, [x, g.attention(q, k, v, w.attention)]);
        x = g.layer_norm(g.add(residual, g.project(a, w.output()?)), w.norm("attn_output_norm")?);

        let h = g.unary(g.project(x, w.up()?), Unary::ExactGelu);
        x = g.layer_norm(g.add(x, g.project(h, w.down()?)), w.norm("layer_output_norm")?);
    }
    Ok(x)
}
