//! Fills in `load_res`.

use chaski_api::Loaded;
use chaski_gguf::{Metadata, Value};
use chaski_media::Modality;
use chaski_text::Token;

use crate::LoadResponse;

/// Few files say which token ends a turn, so it is known by name.
#[rustfmt::skip]
const ENDS_OF_TURN: &[&str] = &[
    "<|eot_id|>", "<|im_end|>", "<|end|>", "<end_of_turn>", "<end_of_utterance>", "<EOT>", "_<EOT>", "[EOT]",
    "<｜end▁of▁sentence｜>", "<|endoftext|>", "<|end_of_text|>",
];

pub fn of(loaded: &Loaded, metadata: &Metadata, media_marker: String) -> LoadResponse {
    let Loaded { language, limits, about, .. } = loaded;
    let (tokenizer, has_encoder) = (language.tokenizer(), limits.memory_len > 0 || limits.decoder_start.is_some());
    let whispers_start = || tokenizer.control("<|startoftranscript|>").filter(|_| has_encoder);
    let int = |count: usize| count.try_into().unwrap_or(i32::MAX);
    let id = |token: Option<Token>| token.and_then(|token| token.try_into().ok()).unwrap_or(-1);
    let architecture: &str = metadata.get("general.architecture").unwrap_or_default();
    let named_end = || ENDS_OF_TURN.iter().find_map(|name| tokenizer.control(name));
    let (metadata_key, metadata_val) =
        metadata.iter().filter_map(|(key, value)| Some((key.to_owned(), text(value)?))).unzip();
    LoadResponse {
        success: true,
        n_ctx: int(limits.context_len),
        n_batch: int(limits.batch_len),
        n_ubatch: int(limits.batch_len),
        n_vocab: int(tokenizer.vocab_size()),
        n_ctx_train: int(about.trained_context_len),
        n_embd: int(limits.embedding_len),
        n_layer: metadata.get(&format!("{architecture}.block_count")).map_or(0, int),
        metadata_key,
        metadata_val,
        token_bos: id(tokenizer.bos()),
        token_eos: id(tokenizer.eos()),
        token_eot: id(metadata.get("tokenizer.ggml.eot_token_id").ok().or_else(named_end)),
        list_tokens_eog: tokenizer.end_of_generation().iter().map(|&token| id(Some(token))).collect(),
        add_bos_token: tokenizer.adds_bos(),
        add_eos_token: tokenizer.adds_eos(),
        has_encoder,
        token_decoder_start: id(limits.decoder_start.or_else(whispers_start)),
        media_marker,
        has_image_input: language.takes(Modality::Image),
        has_audio_input: language.takes(Modality::Audio),
    }
}

/// As llama.cpp writes it, which leaves out arrays, and gives a float six decimals. Here one that needs more has them.
fn text(value: &Value) -> Option<String> {
    Some(match value {
        Value::Array(_) => return None,
        Value::String(text) => text.clone(),
        Value::F32(number) => Some(format!("{number:.6}"))
            .filter(|text| text.parse() == Ok(*number))
            .unwrap_or_else(|| number.to_string()),
        other => other.to_string(),
    })
}
