//! How Qwen's encoders take an image: near its own size, as a grid of tokens that are each a block of patches.

use std::sync::Arc;

use chaski_graph::{Batch, Layout, Media, Pass};
use chaski_media::{Filter, Image, Modality};

use super::patches::{Cell, Patches, cells};
use super::tower::{IMAGE_POSITIONS, Tower};
use super::{Eye, ImageTokens, MAX_IMAGE_TOKENS, Piece, digest};
use crate::Result;

/// For a file that does not record its bounds: transformers' least pixels, and llama.cpp's most tokens.
const MIN_PIXELS: usize = 56 * 56;
const MAX_TOKENS: usize = 4096;
/// Bounds the side of a block, which sizes values before any tensor has vouched for it.
const MAX_MERGE: usize = 16;

pub struct Grid {
    pub patches: Patches,
    /// The side of a window, in blocks.
    pub window: usize,
    pub positions: Option<PositionTable>,
    min_pixels: usize,
    max_pixels: usize,
    /// Rounding can take a thin image past `max_pixels`, but not past this.
    max_tokens: usize,
}

impl Grid {
    /// With one window for all, and no learned positions.
    pub fn new(tower: &Tower, tokens: ImageTokens) -> Result<Self> {
        const MERGE: &str = "spatial_merge_size";
        let settings = &tower.settings;
        let patches = Patches::new(tower, settings.size(MERGE, Some(2))?, Filter::Bicubic)?;
        settings.require(MERGE, patches.merge <= MAX_MERGE, &format!("at most {MAX_MERGE}"))?;
        let token_pixels = (patches.side * patches.merge).saturating_pow(2);
        let pixels = |tokens: usize| tokens.saturating_mul(token_pixels);
        let bound = |chosen: Option<usize>, key, usual| {
            chosen.map_or_else(|| settings.size(key, Some(usual)), |tokens| Ok(pixels(tokens)))
        };
        let min_pixels = bound(tokens.min, "image_min_pixels", MIN_PIXELS)?;
        let max_pixels = bound(tokens.max, "image_max_pixels", pixels(MAX_TOKENS))?;
        // Where they conflict, the least size yields only to a most that the user chose.
        let max_pixels = if tokens.max.is_some() { max_pixels } else { max_pixels.max(min_pixels) };
        let max_pixels = max_pixels.min(pixels(MAX_IMAGE_TOKENS));
        Ok(Self {
            patches,
            window: MAX_IMAGE_TOKENS,
            positions: None,
            min_pixels: min_pixels.min(max_pixels),
            max_pixels,
            max_tokens: tokens.max.unwrap_or(MAX_TOKENS.max(max_pixels / token_pixels)),
        })
    }

    /// In pixels.
    pub fn block_side(&self) -> usize {
        self.patches.side * self.patches.merge
    }

    /// The blocks across and down, with transformers' floating-point steps.
    fn blocks(&self, image: &Image) -> Cell {
        let (size, side) = ([image.width, image.height].map(|len| len as f64), self.block_side() as f64);
        let (area, nearest) = (size[0] * size[1], size.map(|len| (len / side).round_ties_even()));
        let blocks = match nearest[0] * nearest[1] * side * side {
            pixels if pixels > self.max_pixels as f64 => {
                size.map(|len| (len / (area / self.max_pixels as f64).sqrt() / side).floor())
            }
            pixels if pixels < self.min_pixels as f64 => {
                size.map(|len| (len * (self.min_pixels as f64 / area).sqrt() / side).ceil())
            }
            _ => nearest,
        };
        let [across, down] = blocks.map(|count| (count as usize).max(1));
        let shorter = across.min(down).min(self.max_tokens.isqrt());
        let longer = across.max(down).min(self.max_tokens / shorter);
        if across >= down { [longer, shorter] } else { [shorter, longer] }
    }

    /// The rows go window by window, so that each window is a span.
    fn pass(&self, image: &Image, blocks @ [across, down]: Cell) -> Pass {
        let (mut values, mut positions, mut spans) = (Vec::new(), Vec::new(), Vec::new());
        let mut order = vec![0; across * down];
        for window in cells(blocks.map(|count| count.div_ceil(self.window))) {
            let ([left, top], start) = (window.map(|index| index * self.window), positions.len());
            for [x, y] in cells([self.window.min(across - left), self.window.min(down - top)]) {
                order[(top + y) * across + left + x] = positions.len() / self.patches.merge.pow(2);
                for patch in self.patches.in_block([left + x, top + y]) {
                    self.patches.read(image, patch, &mut values);
                    if let Some(table) = &self.positions {
                        table.read(patch, blocks.map(|count| count * self.patches.merge), &mut values);
                    }
                    positions.push([0, patch[1] as u32, patch[0] as u32, 0]);
                }
            }
            spans.push(start..positions.len());
        }
        Pass { batch: Batch::of_values(values, &positions, &spans), order: Some(order) }
    }
}

impl Eye for Arc<Grid> {
    fn pieces(&self, image: &Image) -> Vec<Piece> {
        let (blocks @ [across, down], grid) = (self.blocks(image), self.clone());
        let image = image.resized(across * self.block_side(), down * self.block_side(), self.patches.filter);
        let digest = digest(Modality::Image, image.width, &image.rgb);
        let pass = Box::new(move || grid.pass(&image, blocks));
        vec![Piece::Media(Arc::new(Media {
            digest,
            encoder: 0,
            len: across * down,
            layout: Layout::Grid(across),
            pass,
        }))]
    }
}

/// A square of learned embeddings, which is stretched over an image from corner to corner.
pub struct PositionTable {
    side: usize,
    width: usize,
    values: Vec<f32>,
}

impl PositionTable {
    pub fn new(tower: &Tower) -> Result<Self> {
        let (side, width) = (tower.weights.rows(IMAGE_POSITIONS)?.isqrt().max(1), tower.width);
        Ok(Self { side, width, values: tower.weights.values(IMAGE_POSITIONS, &[width, side * side])? })
    }

    /// Appends the embedding of a patch, in an image of so many.
    fn read(&self, patch: Cell, patches: Cell, values: &mut Vec<f32>) {
        let [columns, rows] = [0, 1].map(|axis| {
            let exact = (patch[axis] * (self.side - 1)) as f32 / (patches[axis] - 1).max(1) as f32;
            [(exact as usize, 1.0 - exact.fract()), ((exact as usize + 1).min(self.side - 1), exact.fract())]
        });
        let start = values.len();
        values.resize(start + self.width, 0.0);
        for ((x, across), (y, down)) in cells([2, 2]).map(|[column, row]| (columns[column], rows[row])) {
            let corner = &self.values[(y * self.side + x) * self.width..];
            values[start..].iter_mut().zip(corner).for_each(|(value, corner)| *value += across * down * corner);
        }
    }
}
