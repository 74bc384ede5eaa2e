//! Whisper, whose encoder and decoder go into one file. `docs/convert.md` describes the format.

use std::path::Path;

use chaski_gguf::{BlockType, Metadata};

use super::Result;
use super::audio::{self, Audio};
use super::config::{self, Keys, MAX_WIDTH};
use super::encoder::{Plan, Stack, count};
use super::json::Object;
use super::output::Planned;
use super::tokenizer::GENERATION_CONFIG;
use super::weights::Weights;

pub const NAME: &str = "whisper";
pub const CLASS: &str = "WhisperForConditionalGeneration";

const DEFAULTS: &str = r#"{"vocab_size": 51865, "num_mel_bins": 80, "d_model": 384, "encoder_layers": 4,
    "encoder_attention_heads": 6, "encoder_ffn_dim": 1536, "decoder_layers": 4, "decoder_attention_heads": 6,
    "decoder_ffn_dim": 1536, "max_source_positions": 1500, "max_target_positions": 448, "tie_word_embeddings": true}"#;

/// Whether this is the class, or the `model_type` of a configuration that names none.
pub fn is_class(class: &str) -> bool {
    [CLASS, NAME].contains(&class)
}

pub struct Whisper {
    /// With transformers' defaults filled in.
    pub fields: Object,
    pub vocabulary: u32,
    pub keys: Keys,
    encoder: Audio,
    decoder: Stack,
    context: usize,
}

impl Whisper {
    pub fn new(folder: &Path, file: Object) -> Result<Self> {
        let fields = config::text_fields(file, &[DEFAULTS])?;
        config::check_not_quantized(&fields)?;
        if !fields.flag("tie_word_embeddings")? {
            return Err(fields.unsupported("a Whisper model with an output matrix of its own"));
        }
        let names = ["decoder_layers", "d_model", "decoder_ffn_dim", "decoder_attention_heads"];
        let decoder = Stack::read(&fields, names, audio::EPSILON)?;
        let context = fields.size("max_target_positions", audio::MAX_POSITIONS)?;
        let vocabulary = fields.size("vocab_size", MAX_WIDTH)? as u32;

        // As in transformers, the model's configuration stands in for a missing file.
        let generation = Object::read(folder, GENERATION_CONFIG)?;
        let rules = decoding_keys(if generation.path.exists() { &generation } else { &fields }, vocabulary)?;
        let keys = [decoder.keys(), vec![count("context_length", context)], rules].concat();
        Ok(Self { encoder: Audio::read(&fields)?, fields, vocabulary, keys, decoder, context })
    }

    pub fn record_encoder(&self, metadata: &mut Metadata) {
        config::record("clip.audio", self.encoder.keys(), metadata);
    }

    /// The embedding comes first.
    pub fn plan(&self, weights: &mut Weights) -> Result<Vec<Planned>> {
        let Stack { layers, width, feed_forward, .. } = self.decoder;
        // Tied weights may be stored under either name.
        let embedding = if weights.contains("proj_out.weight") { "proj_out" } else { "decoder.embed_tokens" };
        let mut plan = Plan::new(weights);
        plan.weight(embedding, "token_embd", &[width, self.vocabulary as usize])?;
        plan.table("decoder.embed_positions", "position_embd", &[width, self.context])?;
        plan.layers("decoder.layers", "blk", layers, |plan| {
            let own = ["attn_norm", "attn_q", "attn_k", "attn_v", "attn_output"];
            let cross = ["cross_attn_norm", "cross_attn_q", "cross_attn_k", "cross_attn_v", "cross_attn_output"];
            audio::attention(plan, "self_attn", own, width)?;
            audio::attention(plan, "encoder_attn", cross, width)?;
            audio::feed_forward_of(plan, "ffn_norm", width, feed_forward)
        })?;
        plan.biased("decoder.layer_norm", "output_norm", &[width])?;
        self.encoder.plan(&mut plan, "encoder", BlockType::F32)?;
        plan.table("encoder.embed_positions", "a.position_embd", &[width, self.encoder.positions])?;
        plan.biased("encoder.layer_norm", "a.post_ln", &[width])?;

        let mut tensors = plan.tensors;
        halve_if_exact(&mut tensors);
        Ok(tensors)
    }
}

/// OpenAI's weights are F16 values that were published as F32. Storing them as F16 halves the file and loses nothing.
fn halve_if_exact(tensors: &mut [Planned]) {
    let is_matrix = |tensor: &Planned| {
        let info = &tensor.info;
        info.shape().len() == 2 && info.name().ends_with(".weight") && !info.name().contains("position_embd")
    };
    let is_exact = |tensor: &Planned| tensor.info.block_type() == BlockType::F32 && tensor.holds_only_halves();
    if tensors.iter().filter(|tensor| is_matrix(tensor)).all(is_exact) {
        tensors.iter_mut().filter(|tensor| is_matrix(tensor)).for_each(|tensor| tensor.store_as(BlockType::F16));
    }
}

fn decoding_keys(generation: &Object, vocabulary: u32) -> Result<Keys> {
    let mut keys = Keys::new();
    for key in ["suppress_tokens", "begin_suppress_tokens"] {
        // transformers passes over ids that the model lacks.
        let known = |id: i64| u32::try_from(id).ok().filter(|&id| id < vocabulary);
        let ids = generation.optional::<Vec<i64>>(key)?;
        keys.extend(ids.map(|ids| (key, Vec::from_iter(ids.into_iter().filter_map(known)).into())));
    }
    let key = "max_initial_timestamp_index";
    keys.extend(generation.optional::<u32>(key)?.map(|index| (key, index.into())));
    let key = "is_multilingual";
    keys.extend(generation.optional::<bool>(key)?.map(|flag| (key, flag.into())));
    Ok(keys)
}
