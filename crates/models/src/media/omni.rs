//! Qwen2.5-Omni's ear: Whisper's encoder on each two seconds by themselves, with pairs of rows averaged.

use std::time::Duration;

use chaski_graph::{Builder, Graph, Layout};
use chaski_media::{Audio, Mel, SAMPLE_RATE};

use super::sound::{self, Listener};
use super::tower::Tower;
use super::{Piece, Placeholder};
use crate::Result;

pub const NAME: &str = "qwen2.5o";
pub const IMAGE_PLACEHOLDER: Placeholder =
    Placeholder { token: "<|IMAGE|>", frame: ["<|vision_bos|>", "<|vision_eos|>"], inner: &[] };
pub const AUDIO_PLACEHOLDER: Placeholder =
    Placeholder { token: "<|AUDIO|>", frame: ["<|audio_bos|>", "<|audio_eos|>"], inner: &[] };
/// Four frames.
pub const TOKEN_DURATION: Duration = Duration::from_millis(40);

const FRAME_SAMPLES: usize = SAMPLE_RATE / 100;
/// The rows of a pass in the published models. llama.cpp's converter does not record it.
const USUAL_ROWS: usize = 100;

pub struct Omni {
    listener: Listener,
    encoder: usize,
}

impl Omni {
    /// `encoder` is the number that its graph will have.
    pub fn new(tower: &Tower, encoder: usize) -> Result<(Graph, Self)> {
        const KEY: &str = "window_size";
        let g = Builder::default();
        let (x, listener) = sound::build(&g, tower)?;
        let x = g.linear(g.layer_norm(g.pool(x, 2), tower.final_norm()?), tower.projection("mm.a.fc", tower.width)?);
        let rows = tower.settings.size(KEY, Some(USUAL_ROWS))?;
        let fits = rows.is_multiple_of(2) && 2 * rows <= listener.frames;
        tower.settings.require(KEY, fits, "even, and at most the number of positions")?;
        Ok((g.finish([x]), Self { listener: Listener { frames: 2 * rows, ..listener }, encoder }))
    }

    pub fn pieces(&self, Audio { samples }: &Audio) -> Vec<Piece> {
        let Listener { bins, frames } = self.listener;
        // transformers computes the frames with silence after the sound, and then drops those of the silence.
        let mel = Mel::new(samples, bins, samples.len() + SAMPLE_RATE);
        let passes = mel.values[..samples.len().div_ceil(FRAME_SAMPLES) * bins].chunks(frames * bins);
        let piece = |frames: &[f32]| {
            let len = (frames.len() / bins).div_ceil(2) / 2;
            (len > 0).then(|| Piece::Media(self.listener.media(frames.to_vec(), self.encoder, len, Layout::Line)))
        };
        passes.filter_map(piece).collect()
    }
}
