//! Turns a GGUF file into a [`Graph`], with one file for each architecture and for each encoder of media.
//!
//! Internal to chaski: this API may change in any release.

mod adapter;
mod bert;
mod deepseek2;
mod error;
mod feed_forward;
mod gemma3;
mod gemma4;
mod gpt_oss;
mod head;
mod layer;
mod lfm2;
mod llama;
mod media;
mod mistral3;
mod phi3;
mod projection;
mod qwen;
mod qwen35;
mod reader;
mod rope;
mod settings;
mod stack;
mod t5;
mod transformer;
mod whisper;

use chaski_gguf::Gguf;
use chaski_graph::{Builder, Graph, Output, Pooling, Token, Value};
pub use error::{Error, Result};
pub use head::Logits;
pub use media::{ImageTokens, Listener, MAX_IMAGE_TOKENS, Piece, Placeholder, Projector};

use crate::adapter::{Adapter, is_adapter};
use crate::reader::Weights;
use crate::settings::Settings;
use crate::transformer::{Family, Transformer};

/// Adds an architecture's nodes, and returns the final hidden states of the rows that ask for output.
type Architecture = fn(&Builder, &Transformer) -> Result<Value>;

/// By their name in `general.architecture`.
const ARCHITECTURES: [(&str, Family, Architecture); 22] = [
    ("bert", Family::Encoder, bert::build),
    ("deepseek2", Family::Decoder, deepseek2::build),
    ("gemma3", Family::Decoder, gemma3::build),
    ("gemma4", Family::Decoder, gemma4::build),
    ("gpt-oss", Family::Decoder, gpt_oss::build),
    ("lfm2", Family::Decoder, lfm2::build),
    ("lfm2moe", Family::Decoder, lfm2::build),
    ("llama", Family::Decoder, llama::build),
    ("mistral3", Family::Decoder, mistral3::build),
    ("mistral4", Family::Decoder, deepseek2::build),
    ("phi3", Family::Decoder, phi3::build),
    ("qwen2", Family::Decoder, qwen::qwen2),
    ("qwen2vl", Family::Decoder, qwen::qwen2_vl),
    ("qwen3", Family::Decoder, qwen::qwen3),
    ("qwen35", Family::Decoder, qwen35::build),
    ("qwen35moe", Family::Decoder, qwen35::build),
    ("qwen3moe", Family::Decoder, qwen::qwen3),
    ("qwen3vl", Family::Decoder, qwen::qwen3_vl),
    ("qwen3vlmoe", Family::Decoder, qwen::qwen3_vl),
    ("t5", Family::Translator, t5::decoder),
    ("t5encoder", Family::RmsEncoder, t5::encoder),
    ("whisper", Family::Transcriber, whisper::build),
];

/// A model whose weights have been checked, but not read.
#[derive(Debug)]
pub struct Model {
    /// The name in `general.architecture`.
    pub architecture: &'static str,
    /// From tokens to embeddings and logits.
    pub graph: Graph,
    /// The number of tokens that it reads.
    pub vocab_size: usize,
    /// The longest sequence that it was made for. It is within `position_limit`.
    pub context_len: usize,
    /// The longest sequence that it can run at all, if its positions come from a table.
    pub position_limit: Option<usize>,
    /// The width of an embedding.
    pub embedding_len: usize,
    /// Whether the context that it is loaded for has chosen LongRoPE's long factors. Its keys then differ from those with
    /// the short ones.
    pub has_long_rope: bool,
    /// What its logits score.
    pub logits: Logits,
    /// An encoder has no cache, and takes each sequence whole.
    pub is_encoder: bool,
    /// The pooling that the file asks for.
    pub pooling: Option<Pooling>,
    /// The encoder of a model that transcribes speech. Its rows count towards both limits of a sequence.
    pub speech: Option<(Graph, Listener)>,
    /// The encoder that reads the prompt of a model such as T5, and the token that every reply starts from. A sequence
    /// is the encoder's rows and then the reply.
    pub prompt_encoder: Option<(Graph, Token)>,
}

impl Model {
    /// Builds the graph of the file's architecture.
    pub fn new(gguf: &Gguf) -> Result<Self> {
        Self::with_options(gguf, &[], None)
    }

    /// The same with LoRA adapters, which a batch's scales name by their place here. A fault of one is an
    /// [`Error::Adapter`]. `context_len` is the longest sequence that it is loaded for, if that is not its own.
    pub fn with_options(gguf: &Gguf, adapters: &[Gguf], context_len: Option<usize>) -> Result<Self> {
        if is_adapter(gguf) {
            return Err(Error::OnlyAdapter);
        }
        let name: &str = gguf.metadata.get("general.architecture")?;
        if name == "clip" {
            return Err(Error::OnlyProjector);
        }
        let (architecture, family, build) =
            ARCHITECTURES.into_iter().find(|(known, ..)| *known == name).ok_or_else(|| Error::Architecture {
                name: name.to_owned(),
                known: ARCHITECTURES.map(|(known, ..)| known).join(", "),
            })?;
        if gguf.tensors().len() == 0 {
            return Err(Error::NoWeights);
        }
        // Such a file has no tensor that would give it away.
        if gguf.metadata.value("prism.hadamard.version").is_some() {
            return Err(Error::Unsupported("a file whose weights are folded with a Hadamard transform".to_owned()));
        }
        // A pass of an encoder carries no scales.
        if family == Family::Translator && !adapters.is_empty() {
            let cause = Error::BadAdapter("a t5 model takes none".to_owned());
            return Err(Error::Adapter { index: 0, cause: Box::new(cause) });
        }
        let adapters = adapters.iter().enumerate().map(|(index, adapter)| Adapter::new(index, adapter, name));
        let adapters = adapters.collect::<Result<Vec<_>>>()?;
        let settings = Settings::new(&gguf.metadata, name);
        let model = Transformer::new(family, settings, Weights::new(gguf), &adapters, context_len)?;
        let g = Builder::default();
        let hidden = build(&g, &model)?;
        let (embeddings, embedding_len) = head::embeddings(&g, &model, hidden)?;
        let (logits, scores) = head::build(&g, &model, hidden)?;
        let speech = (family == Family::Transcriber)
            .then(|| media::whisper_encoder(&gguf.metadata, &model.weights, model.width))
            .transpose()?;
        let prompt_encoder = (family == Family::Translator).then(|| t5::prompt_encoder(&model)).transpose()?;
        let longest_prompt = if prompt_encoder.is_some() { model.context_len } else { 0 };
        let memory_len = speech.as_ref().map_or(longest_prompt, |(_, listener)| listener.memory_len());
        model.weights.check_all_used()?;
        adapters.iter().try_for_each(|adapter| adapter.adapt_projections(&g, &model.weights))?;
        let graph = g.finish(scores.into_iter().chain([embeddings]));
        let position_limit = graph.position_limit().map(|limit| memory_len + limit);
        Ok(Self {
            architecture,
            graph,
            vocab_size: model.vocab_size,
            context_len: (memory_len + model.context_len).min(position_limit.unwrap_or(usize::MAX)),
            position_limit,
            embedding_len,
            has_long_rope: rope::is_long(&model)?,
            logits,
            is_encoder: family.is_encoder(),
            pooling: pooling(&model.settings)?,
            speech,
            prompt_encoder,
        })
    }

    /// The width of a row of logits, which is zero if there are none.
    pub fn logits_len(&self) -> usize {
        self.graph.output(Output::Logits).map_or(0, |logits| self.graph[logits].width)
    }
}

fn pooling(settings: &Settings) -> Result<Option<Pooling>> {
    const KEY: &str = "pooling_type";
    let Some(number) = settings.optional::<usize>(KEY)? else { return Ok(None) };
    settings.require(KEY, number < Pooling::ALL.len(), "0 (none), 1 (mean), 2 (cls), 3 (last) or 4 (rank)")?;
    Ok(Some(Pooling::ALL[number]))
}
