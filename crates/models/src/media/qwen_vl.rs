//! The encoders of Qwen2-VL, Qwen2.5-VL and Qwen3-VL, which see an image whole at any size, through RoPE on y and x.

use std::sync::Arc;

use chaski_graph::{Activation, Builder, Graph, NormKind, Pairing, Reach, Rope, Rotation, Unary, Value};

use super::qwen_grid::{Grid, PositionTable};
use super::tower::{IMAGE_POSITIONS, Mlp, Style, Tower};
use super::{Eye, ImageTokens, Placeholder};
use crate::Result;

pub const PLACEHOLDER: Placeholder =
    Placeholder { token: "<|image_pad|>", frame: ["<|vision_start|>", "<|vision_end|>"], inner: &[] };

const ROPE_BASE: f32 = 10_000.0;
const WINDOW_PIXELS: usize = 112;

pub fn qwen2(tower: &Tower, tokens: ImageTokens) -> Result<(Graph, Box<dyn Eye>)> {
    let (g, grid) = (Builder::default(), Grid::new(tower, tokens)?);
    let style = Style { rope: Some(rope(tower)?), ..Style::plain(Unary::Activation(Activation::QuickGelu)) };
    let x = tower.layers(&g, embed_without_positions(&g, tower, &grid)?, &style)?;
    let x = merge(&g, tower, &grid, g.layer_norm(x, tower.final_norm()?))?;
    Ok((g.finish([x]), Box::new(Arc::new(grid))))
}

/// Its layers are a language model's, and most attend only within windows.
pub fn qwen2_5(tower: &Tower, tokens: ImageTokens) -> Result<(Graph, Box<dyn Eye>)> {
    const WINDOW: &str = "window_size";
    let (g, mut grid, settings) = (Builder::default(), Grid::new(tower, tokens)?, &tower.settings);
    grid.window = settings.size(WINDOW, Some(WINDOW_PIXELS))? / grid.block_side();
    settings.require(WINDOW, grid.window > 0, "at least the side of a token")?;
    let listed: Option<Vec<bool>> = settings.optional("full_attention_layers")?;

    let style = Style { norm: NormKind::Rms, mlp: Mlp::Gated(Activation::Silu), rope: Some(rope(tower)?) };
    let mut x = embed_without_positions(&g, tower, &grid)?;
    for index in 0..tower.layer_count {
        let sees_all = match &listed {
            Some(layers) => layers.get(index) == Some(&true),
            None => (index + 1).is_multiple_of(settings.size("n_wa_pattern", None)?),
        };
        x = tower.layer(&g, x, &style, index, if sees_all { Reach::Sequence } else { Reach::Span })?;
    }
    let x = merge(&g, tower, &grid, g.rms_norm(x, tower.final_norm()?))?;
    Ok((g.finish([x]), Box::new(Arc::new(grid))))
}

/// It has learned positions too. Some of its layers each hand a further embedding to one of the decoder's first
/// (deepstack), and those follow the main one in a row.
pub fn qwen3(tower: &Tower, tokens: ImageTokens) -> Result<(Graph, Box<dyn Eye>)> {
    let (g, mut grid) = (Builder::default(), Grid::new(tower, tokens)?);
    grid.positions = Some(PositionTable::new(tower)?);
    let (patch_len, block_len) = (grid.patches.len(), grid.patches.merge.pow(2));

    let style = Style { rope: Some(rope(tower)?), ..Style::plain(Unary::Activation(Activation::Gelu)) };
    let mut x = g.add(g.scatter(g.input(patch_len..patch_len + tower.width), None), grid.patches.embed(&g, tower)?);
    let mut deepstack = Vec::new();
    for index in 0..tower.layer_count {
        x = tower.layer(&g, x, &style, index, Reach::Sequence)?;
        let name = |part| format!("v.deepstack.{index}.{part}");
        if tower.weights.has(&name("norm.weight")) {
            let blocks = g.layer_norm(g.regroup(x, block_len), tower.norm(&name("norm"), block_len * tower.width)?);
            deepstack.push(project(&g, tower, &grid, blocks, [&name("fc1"), &name("fc2")])?);
        }
    }
    let x = merge(&g, tower, &grid, g.layer_norm(x, tower.final_norm()?))?;
    let x = deepstack.into_iter().fold(x, |x, further| g.concat(x, further));
    Ok((g.finish([x]), Box::new(Arc::new(grid))))
}

fn embed_without_positions(g: &Builder, tower: &Tower, grid: &Grid) -> Result<Value> {
    // llama.cpp's first converter for these models wrote a few zeros, because its loader wanted a table.
    tower.weights.ignore(IMAGE_POSITIONS);
    grid.patches.embed(g, tower)
}

/// Half of the pairs turn with y, and the others with x.
fn rope(tower: &Tower) -> Result<Arc<Rope>> {
    let head_len = tower.attention.key_len;
    tower.settings.require(
        "attention.head_count",
        head_len.is_multiple_of(4),
        "a divisor of a quarter of the width",
    )?;
    let frequencies = (0..head_len / 4).map(|pair| ROPE_BASE.powf(-4.0 * pair as f32 / head_len as f32));
    let rotations =
        [1, 2].into_iter().flat_map(|axis| frequencies.clone().map(move |frequency| Rotation { frequency, axis }));
    Ok(Arc::new(Rope {
        head_len,
        pairing: Pairing::Halves,
        rotations: rotations.collect(),
        magnitude: 1.0,
        growth: None,
    }))
}

/// Makes a token of each block of patches.
fn merge(g: &Builder, tower: &Tower, grid: &Grid, patches: Value) -> Result<Value> {
    project(g, tower, grid, g.regroup(patches, grid.patches.merge.pow(2)), ["mm.0", "mm.2"])
}

fn project(g: &Builder, tower: &Tower, grid: &Grid, blocks: Value, [first, second]: [&str; 2]) -> Result<Value> {
    let width = grid.patches.merge.pow(2) * tower.width;
    let h = g.unary(g.linear(blocks, tower.weights.linear(first, width, width)?), Unary::ExactGelu);
    Ok(g.linear(h, tower.projection(second, width)?))
}
