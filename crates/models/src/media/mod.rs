//! Encoders of images and audio. Each has a graph, and a way to cut its input into the passes of that graph.

mod gemma3;
mod idefics3;
mod omni;
mod patches;
mod qwen_grid;
mod qwen_vl;
mod siglip;
mod sound;
mod tower;

use std::sync::Arc;
use std::time::Duration;

use chaski_gguf::Gguf;
use chaski_graph::{Graph, Media, Output};
use chaski_media::{Audio, Image, Modality};

use self::omni::Omni;
pub use self::sound::Listener;
pub(crate) use self::sound::whisper_encoder;
use self::tower::Tower;
use crate::reader::Weights;
use crate::{Error, Model, Result};

/// The most tokens that an image can be made to have.
pub const MAX_IMAGE_TOKENS: usize = 1 << 16;

/// Builds a vision encoder.
type Sight = fn(&Tower, ImageTokens) -> Result<(Graph, Box<dyn Eye>)>;

/// By `clip.projector_type`, with the architectures of the models that each goes with.
const FAMILIES: [(&str, &[&str], Sight, Placeholder); 6] = [
    ("gemma3", &["gemma3"], gemma3::build, gemma3::PLACEHOLDER),
    ("idefics3", &["llama"], idefics3::build, idefics3::PLACEHOLDER),
    ("qwen2vl_merger", &["qwen2vl"], qwen_vl::qwen2, qwen_vl::PLACEHOLDER),
    ("qwen2.5vl_merger", &["qwen2vl"], qwen_vl::qwen2_5, qwen_vl::PLACEHOLDER),
    (omni::NAME, &["qwen2vl"], qwen_vl::qwen2_5, omni::IMAGE_PLACEHOLDER),
    ("qwen3vl_merger", &["qwen3vl", "qwen3vlmoe", "qwen35", "qwen35moe"], qwen_vl::qwen3, qwen_vl::PLACEHOLDER),
];

/// A part of what takes a placeholder's place in a prompt.
#[derive(Clone, Debug)]
pub enum Piece {
    /// Text with control tokens. It is tokenized together with the prompt's text around it.
    Text(String),
    /// Rows from an encoder.
    Media(Arc<Media>),
}

/// What a family's chat template writes for an image or for audio.
#[derive(Clone, Copy, Debug)]
pub struct Placeholder {
    /// The control token that [`Piece`]s replace.
    pub token: &'static str,
    /// What comes before and after it, and stays.
    pub frame: [&'static str; 2],
    /// How the control tokens start that the pieces' text has.
    pub inner: &'static [&'static str],
}

/// Bounds on the tokens of one image, in place of the projector's own. Each is 1 to [`MAX_IMAGE_TOKENS`].
#[derive(Clone, Copy, Debug, Default)]
pub struct ImageTokens {
    /// Smaller images are enlarged.
    pub min: Option<usize>,
    /// Larger images are shrunk. It wins over `min`.
    pub max: Option<usize>,
}

/// Cuts an image into passes of encoder zero.
trait Eye: Send + Sync {
    fn pieces(&self, image: &Image) -> Vec<Piece>;
}

/// Makes parts of prompts of images and audio.
pub struct Projector {
    eye: Option<(Box<dyn Eye>, Placeholder)>,
    ear: Option<Omni>,
}

impl Projector {
    /// Reads a projector's file and checks that it fits `model`. With it come the graphs that
    /// [`Media::encoder`] counts.
    pub fn new(gguf: &Gguf, model: &Model, tokens: ImageTokens) -> Result<(Self, Vec<Graph>)> {
        let (metadata, weights) = (&gguf.metadata, Weights::new(gguf));
        let keys = ["clip.projector_type", "clip.vision.projector_type", "clip.audio.projector_type"];
        let name: &str = keys.iter().find_map(|key| metadata.optional(key).transpose()).ok_or(Error::NoProjector)??;
        let (_, architectures, sight, placeholder) =
            FAMILIES.into_iter().find(|(known, ..)| *known == name).ok_or_else(|| Error::ProjectorType {
                name: name.to_owned(),
                known: FAMILIES.map(|(known, ..)| known).join(", "),
            })?;
        if !architectures.contains(&model.architecture) {
            let (architecture, found) = (architectures.join(" or "), model.architecture);
            return Err(Error::Misfit(format!(
                "it is for the architecture {architecture}, and the model's is {found}"
            )));
        }

        let (mut projector, mut graphs) = (Self { eye: None, ear: None }, Vec::new());
        let hears = name == omni::NAME && metadata.optional("clip.has_audio_encoder")? == Some(true);
        if !hears || metadata.optional("clip.has_vision_encoder")? == Some(true) {
            let (graph, eye) = sight(&Tower::new(metadata, &weights, Modality::Image)?, tokens)?;
            projector.eye = Some((eye, placeholder));
            graphs.push(graph);
        }
        if hears {
            let (graph, ear) = Omni::new(&Tower::new(metadata, &weights, Modality::Audio)?, graphs.len())?;
            projector.ear = Some(ear);
            graphs.push(graph);
        }
        weights.check_all_used()?;
        graphs.iter().try_for_each(|graph| check_width(graph, &model.graph))?;
        Ok((projector, graphs))
    }

    /// How a prompt stands for this kind of media, if the projector takes it.
    pub fn placeholder(&self, modality: Modality) -> Option<Placeholder> {
        match modality {
            Modality::Image => self.eye.as_ref().map(|(_, placeholder)| *placeholder),
            Modality::Audio => self.ear.as_ref().map(|_| omni::AUDIO_PLACEHOLDER),
        }
    }

    /// What replaces an image's placeholder, if the projector takes images.
    pub fn image(&self, image: &Image) -> Option<Vec<Piece>> {
        self.eye.as_ref().map(|(eye, _)| eye.pieces(image))
    }

    /// What replaces the placeholder of audio, if the projector takes audio. Up to 20 ms make nothing.
    pub fn audio(&self, audio: &Audio) -> Option<Vec<Piece>> {
        self.ear.as_ref().map(|ear| ear.pieces(audio))
    }

    /// How much audio makes so many tokens.
    pub fn audio_duration(&self, tokens: usize) -> Duration {
        omni::TOKEN_DURATION * u32::try_from(tokens).unwrap_or(u32::MAX)
    }
}

fn check_width(encoder: &Graph, decoder: &Graph) -> Result<()> {
    let made = encoder.output(Output::Embeddings).map_or(0, |rows| encoder[rows].width);
    match decoder.given_width() {
        taken if taken == made => Ok(()),
        taken => Err(Error::Misfit(format!("it makes rows of {made} values, and the model takes rows of {taken}"))),
    }
}

/// The hash of what an encoder's input is made of.
fn digest(modality: Modality, width: usize, data: &[u8]) -> u128 {
    let mut bytes = [0; 16];
    let mut hasher = blake3::Hasher::new();
    hasher.update(&[modality as u8]).update(&width.to_le_bytes()).update(data).finalize_xof().fill(&mut bytes);
    u128::from_le_bytes(bytes)
}
