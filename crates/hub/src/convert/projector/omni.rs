//! Qwen2.5-Omni's encoder of sound.

use chaski_gguf::BlockType;

use crate::convert::Result;
use crate::convert::audio::{Audio, MAX_POSITIONS};
use crate::convert::config::Keys;
use crate::convert::encoder::{Plan, count};
use crate::convert::json::Object;
use crate::convert::output::Planned;

const DEFAULTS: &str = r#"{"num_mel_bins": 128, "encoder_layers": 32, "encoder_attention_heads": 20,
    "encoder_ffn_dim": 5120, "d_model": 1280, "max_source_positions": 1500, "n_window": 100}"#;
const MAX_TIMESCALE: f64 = 10_000.0;

pub struct OmniAudio {
    encoder: Audio,
    /// The positions that are encoded together.
    window: usize,
}

impl OmniAudio {
    pub fn read(file: &Object) -> Result<Self> {
        let fields = file.section("audio_config", &[DEFAULTS])?;
        let encoder = Audio::read(&fields)?;
        let width = encoder.stack.width;
        if width < 4 || !width.is_multiple_of(2) {
            return Err(fields.damaged(format!("a width of {width} does not suit sinusoidal positions")));
        }
        Ok(Self { encoder, window: fields.size("n_window", MAX_POSITIONS)? })
    }

    /// These go under `clip.audio`.
    pub fn keys(&self, outputs: usize) -> Keys {
        [self.encoder.keys(), vec![count("projection_dim", outputs), count("window_size", self.window)]].concat()
    }

    pub fn plan(&self, plan: &mut Plan, outputs: usize) -> Result<()> {
        let (width, positions) = (self.encoder.stack.width, self.encoder.positions);
        // llama.cpp's convolutions need F16.
        self.encoder.plan(plan, "audio_tower", BlockType::F16)?;
        plan.biased("audio_tower.ln_post", "a.post_ln", &[width])?;
        plan.biased("audio_tower.proj", "mm.a.fc", &[width, outputs])?;
        // The checkpoint lacks this table. By now its weights have vouched for the width.
        let table = sinusoids(width, positions);
        plan.tensors.push(Planned::computed("a.position_embd.weight", &[width, positions], &table));
        Ok(())
    }
}

/// A row for each position: its sines, then its cosines. The angles are rounded to F32, as in transformers.
fn sinusoids(width: usize, positions: usize) -> Vec<f32> {
    let step = (-MAX_TIMESCALE.ln() / (width / 2 - 1) as f64) as f32;
    let rates: Vec<_> = (0..width / 2).map(|pair| (step * pair as f32).exp()).collect();
    let row = |position: usize| {
        let angles = rates.iter().map(move |rate| position as f32 * rate);
        angles.clone().map(f32::sin).chain(angles.map(f32::cos))
    };
    (0..positions).flat_map(row).collect()
}
