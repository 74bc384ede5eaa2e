//! Describes the encoders of a multimodal checkpoint as a projector file.

mod omni;
mod processor;
mod qwen;
mod siglip;

use std::path::Path;

use chaski_gguf::Metadata;

use super::architecture::Size;
use super::config::{self, Config};
use super::encoder::{Plan, count};
use super::import::general;
use super::json::Object;
use super::output::Model;
use super::weights::Weights;
use super::{Error, Result};
use omni::OmniAudio;
pub use processor::{FILES as PROCESSOR_FILES, PROCESSOR};
use qwen::QwenVision;
use siglip::Siglip;

/// A kind of multimodal model.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Idefics3,
    Gemma3,
    Qwen2,
    Qwen25,
    Qwen3,
    Omni,
}

impl Family {
    /// By the class or, for a configuration that names none, the `model_type`.
    pub fn of(file: &Object) -> Result<Option<Self>> {
        let class = config::class(file)?;
        Ok(Some(match class.strip_suffix("ForConditionalGeneration").unwrap_or(&class) {
            "Idefics3" | "SmolVLM" | "idefics3" | "smolvlm" => Self::Idefics3,
            "Gemma3" | "gemma3" => Self::Gemma3,
            "Qwen2VL" | "qwen2_vl" => Self::Qwen2,
            "Qwen2_5_VL" | "qwen2_5_vl" => Self::Qwen25,
            "Qwen3VL" | "Qwen3VLMoe" | "qwen3_vl" | "qwen3_vl_moe" => Self::Qwen3,
            "Qwen3_5" | "Qwen3_5Moe" | "qwen3_5" | "qwen3_5_moe" => Self::Qwen3,
            "Qwen2_5Omni" | "Qwen2_5OmniModel" | "Qwen2_5OmniThinker" => Self::Omni,
            "qwen2_5_omni" | "qwen2_5_omni_thinker" => Self::Omni,
            _ => return Ok(None),
        }))
    }

    fn projector_type(self) -> &'static str {
        match self {
            Self::Idefics3 => "idefics3",
            Self::Gemma3 => "gemma3",
            Self::Qwen2 => "qwen2vl_merger",
            Self::Qwen25 => "qwen2.5vl_merger",
            Self::Qwen3 => "qwen3vl_merger",
            Self::Omni => "qwen2.5o",
        }
    }

    /// Qwen2-VL's quick GELU is what a file without either key means.
    fn activation_key(self) -> Option<&'static str> {
        match self {
            Self::Idefics3 | Self::Gemma3 | Self::Qwen3 => Some("clip.use_gelu"),
            Self::Qwen25 | Self::Omni => Some("clip.use_silu"),
            Self::Qwen2 => None,
        }
    }
}

/// What a folder's small files say of its encoders.
pub struct Description {
    metadata: Metadata,
    vision: Vision,
    audio: Option<OmniAudio>,
    /// The width of the text model.
    outputs: usize,
}

enum Vision {
    Siglip(Siglip),
    Qwen(QwenVision),
}

impl Description {
    pub fn read(folder: &Path) -> Result<Self> {
        let file = config::read(folder)?;
        let cause = "has no encoder of images or sound; give the folder of a multimodal model";
        let family = Family::of(&file)?.ok_or_else(|| Error::new(folder, cause))?;
        let outputs = Config::new(config::read(folder)?)?.size(Size::Hidden);
        let images = processor::read(folder)?;

        let (vision, mut keys) = match family {
            Family::Idefics3 | Family::Gemma3 => {
                Siglip::read(family, &file, &images).map(|(tower, keys)| (Vision::Siglip(tower), keys))?
            }
            _ => QwenVision::read(family, &file, &images, outputs).map(|(tower, keys)| (Vision::Qwen(tower), keys))?,
        };
        keys.extend(processor::keys(family, &images)?);
        keys.push(count("projection_dim", outputs));

        let mut metadata = Metadata::default();
        metadata.set("clip.projector_type", family.projector_type());
        metadata.set("clip.has_vision_encoder", true);
        family.activation_key().into_iter().for_each(|key| metadata.set(key, true));
        config::record("clip.vision", keys, &mut metadata);
        let audio = (family == Family::Omni).then(|| OmniAudio::read(&file)).transpose()?;
        if let Some(audio) = &audio {
            metadata.set("clip.has_audio_encoder", true);
            config::record("clip.audio", audio.keys(outputs), &mut metadata);
        }
        Ok(Self { metadata, vision, audio, outputs })
    }
}

/// Says so if the model has encoders that no projector can be made of.
pub fn warn_of_unknown_encoders(folder: &Path) -> Result<()> {
    let file = config::read(folder)?;
    let has = |key: &&str| file.fields.get(*key).is_some_and(serde_json::Value::is_object);
    if Family::of(&file)?.is_none() && ["vision_config", "audio_config"].iter().any(has) {
        let class = config::class(&file)?;
        tracing::warn!("importing only the text model of {class}, whose encoders of images or sound chaski cannot run");
    }
    Ok(())
}

/// The projector, with its matrices at their own precision.
pub fn folder(folder: &Path) -> Result<Model> {
    let description = Description::read(folder)?;
    let mut weights = Weights::open(folder)?;
    let mut plan = Plan::new(&mut weights);
    match &description.vision {
        Vision::Siglip(tower) => tower.plan(&mut plan, description.outputs)?,
        Vision::Qwen(tower) => tower.plan(&mut plan, description.outputs)?,
    }
    if let Some(audio) = &description.audio {
        audio.plan(&mut plan, description.outputs)?;
    }
    let typical = plan.tensors.iter().find(|tensor| tensor.info.name() == "v.blk.0.ffn_up.weight");
    let mut metadata = general(folder, "clip", "mmproj", typical.expect("every tower has a layer"));
    description.metadata.iter().for_each(|(key, value)| metadata.set(key, value.clone()));
    Ok(Model { metadata, tensors: plan.tensors })
}
