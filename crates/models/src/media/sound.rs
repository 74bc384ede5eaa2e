//! Whisper's encoder, which Qwen2.5-Omni shares: two convolutions over mel frames, then a row for every other frame.
//!
//! The convolutions are projections here. A row is given the three windows of frames that the second convolution needs
//! from the first. Each window ends in a 1 that brings in the first's bias, and one outside the sound is all zeros, as
//! the second's padding must be.

use std::sync::Arc;

use chaski_gguf::{Metadata, Tensor};
use chaski_graph::{Batch, Builder, Graph, Layout, Linear, Lookup, Media, Pass, Unary, Value};
use chaski_media::Modality;

use super::digest;
use super::tower::{Style, Tower};
use crate::Result;
use crate::reader::Weights;

/// The length of both kernels.
const TAPS: usize = 3;
const POSITIONS: &str = "a.position_embd.weight";

/// Makes passes of an audio encoder of mel frames.
#[derive(Clone, Copy, Debug)]
pub struct Listener {
    /// The number of values in a frame.
    pub bins: usize,
    /// The most frames in a pass.
    pub frames: usize,
}

/// The encoder in a Whisper model's own file.
pub fn whisper_encoder<'a>(metadata: &'a Metadata, weights: &Weights<'a>, width: usize) -> Result<(Graph, Listener)> {
    let (g, tower) = (Builder::default(), Tower::new(metadata, weights, Modality::Audio)?);
    tower.settings.require("embedding_length", tower.width == width, "the decoder's")?;
    let (x, listener) = build(&g, &tower)?;
    let x = g.layer_norm(x, tower.final_norm()?);
    Ok((g.finish([x]), listener))
}

/// All but the final norm.
pub fn build(g: &Builder, tower: &Tower) -> Result<(Value, Listener)> {
    let (weights, width, bins) = (tower.weights, tower.width, tower.settings.size("num_mel_bins", None)?);
    let kernel = |name: &str, channels| weights.values(&format!("{name}.weight"), &[TAPS, channels, width]);
    let bias = |name: &str| weights.values(&format!("{name}.bias"), &[width]);

    let (first, first_bias) = (kernel("a.conv1d.1", bins)?, bias("a.conv1d.1")?);
    let first =
        Vec::from_iter(first.chunks(TAPS * bins).zip(first_bias).flat_map(|(row, bias)| [row, &[bias]].concat()));
    let first = Linear { weight: Tensor::of_values("a.conv1d.1", &[window_len(bins), width], &first), bias: None };
    let [before, middle, after] = [0, 1, 2].map(|tap| {
        let window = g.scatter(g.input(tap * window_len(bins)..(tap + 1) * window_len(bins)), None);
        g.unary(g.linear(window, first.clone()), Unary::ExactGelu)
    });
    // The file has each channel's taps together, and here each tap's channels are.
    let second = kernel("a.conv1d.2", width)?;
    let by_tap = |row| (0..TAPS).flat_map(move |tap| <[f32]>::iter(row).skip(tap).step_by(TAPS));
    let second = Vec::from_iter(second.chunks(TAPS * width).flat_map(by_tap).copied());
    let weight = Tensor::of_values("a.conv1d.2", &[TAPS * width, width], &second);
    let second = Linear { weight, bias: Some(bias("a.conv1d.2")?) };
    let x = g.unary(g.linear(g.concat(g.concat(before, middle), after), second), Unary::ExactGelu);

    let rows = weights.rows(POSITIONS)?.max(1);
    let x = g.add(x, g.embed_by(Lookup::Position, weights.matrix(POSITIONS, rows, width)?));
    Ok((tower.layers(g, x, &Style::plain(Unary::ExactGelu))?, Listener { bins, frames: 2 * rows }))
}

fn window_len(bins: usize) -> usize {
    TAPS * bins + 1
}

impl Listener {
    /// The rows of a Whisper model's memory.
    pub fn memory_len(&self) -> usize {
        self.frames / 2
    }

    /// A Whisper model's memory of a whole pass of frames.
    pub fn memory(self, frames: Vec<f32>) -> Arc<Media> {
        self.media(frames, 0, self.memory_len(), Layout::Memory)
    }

    pub(super) fn media(self, frames: Vec<f32>, encoder: usize, len: usize, layout: Layout) -> Arc<Media> {
        let digest = digest(Modality::Audio, self.bins, bytemuck::cast_slice(&frames));
        Arc::new(Media { digest, encoder, len, layout, pass: Box::new(move || self.pass(&frames)) })
    }

    fn pass(&self, frames: &[f32]) -> Pass {
        let count = frames.len() / self.bins;
        let around =
            |frame: usize| [frame.checked_sub(1), Some(frame), Some(frame + 1)].map(|at| at.filter(|&at| at < count));
        let mut values = Vec::new();
        for centre in (0..count).step_by(2).flat_map(around) {
            let window = centre.map_or([None; TAPS], around);
            values.extend(
                (0..self.bins).flat_map(|bin| window.map(|at| at.map_or(0.0, |at| frames[at * self.bins + bin]))),
            );
            values.push(centre.map_or(0.0, |_| 1.0));
        }
        let positions = Vec::from_iter((0..count.div_ceil(2)).map(|row| [row as u32; 4]));
        Pass { batch: Batch::of_values(values, &positions, &[]), order: None }
    }
}
