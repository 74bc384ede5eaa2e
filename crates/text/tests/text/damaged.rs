//! Metadata that is wrong gets one clear line, and never a panic.

use chaski_gguf::Value;
use chaski_text::{EncodeOptions, Tokenizer};
use proptest::prelude::*;

use crate::properties::seeded;
use crate::*;

#[test]
fn each_fault_is_named() {
    let strings = |text: &str| Some(Value::from(vec![text.to_owned()]));
    let faults = [
        (QWEN, "model", Some("rwkv".into()), "the tokenizer \"rwkv\" is not supported"),
        (QWEN, "model", None, "\"tokenizer.ggml.model\" is missing"),
        (QWEN, "pre", Some("qwen9".into()), "splitter \"qwen9\""),
        (QWEN, "pre", Some("default".into()), "does not name its word splitter"),
        (QWEN, "pre", None, "does not name its word splitter"),
        (QWEN, "eos_token_id", Some(384u32.into()), "is 384, but there are only 384 tokens"),
        (QWEN, "token_type", Some(vec![1].into()), "has 1 items for 384 tokens"),
        (QWEN, "token_type", Some(vec![6; 384].into()), "the byte token \"!\""),
        (QWEN, "tokens", Some(7u32.into()), "should be an array of strings"),
        (QWEN, "merges", strings("a\nb"), "merge 0"),
        (QWEN, "merges", None, "\"tokenizer.ggml.merges\" is missing"),
        (GEMMA3, "scores", Some(vec![0f32; 385].into()), "has 385 items for 384 tokens"),
        (GEMMA3, "scores", None, "\"tokenizer.ggml.scores\" is missing"),
        (PHI3, "metaspace.prepend_scheme", Some("last".into()), "unknown value \"last\""),
    ];
    for (file, key, value, cause) in faults {
        let (mut metadata, key) = (metadata(file), format!("tokenizer.ggml.{key}"));
        match value {
            Some(value) => metadata.set(&key, value),
            None => metadata.remove(&key),
        }
        let message = Tokenizer::new(&metadata).err().expect(&key).to_string();
        assert!(message.contains(cause) && !message.contains('\n'), "{message}");
    }
}

#[test]
fn characters_without_byte_tokens_become_one_unknown_token() {
    let mut metadata = metadata(GEMMA3);
    let types: Vec<i32> = metadata.get("tokenizer.ggml.token_type").unwrap();
    metadata.set("tokenizer.ggml.token_type", Vec::from_iter(types.into_iter().map(|t| if t == 6 { 5 } else { t })));
    let tokenizer = Tokenizer::new(&metadata).unwrap();
    assert_eq!(tokenizer.decode(&tokenizer.encode("a中文b", PLAIN)), "a<unk>b");
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_random_vocabulary_is_refused_or_gives_its_own_tokens(
        model in prop::sample::select(vec!["gpt2", "llama", "gemma4", "t5", "bert"]),
        entries in prop::collection::vec(("[ab<é ▁Ġ]{0,3}|<0x[0-9A-G]{2}>", -1..6, prop::num::f32::ANY), 0..30),
        merges in prop::collection::vec("[abé▁Ġ]{0,2} [abé▁Ġ ]{0,2}", 0..30),
        bos in 0u32..8,
        text in "[ab<é ▁Ġ]{0,30}",
    ) {
        let mut metadata = Metadata::default();
        metadata.set("tokenizer.ggml.model", model);
        metadata.set("tokenizer.ggml.pre", "gpt-2");
        metadata.set("tokenizer.ggml.tokens", Vec::from_iter(entries.iter().map(|entry| entry.0.clone())));
        metadata.set("tokenizer.ggml.token_type", Vec::from_iter(entries.iter().map(|entry| entry.1)));
        metadata.set("tokenizer.ggml.scores", Vec::from_iter(entries.iter().map(|entry| entry.2)));
        metadata.set("tokenizer.ggml.merges", merges);
        metadata.set("tokenizer.ggml.bos_token_id", bos);
        match Tokenizer::new(&metadata) {
            Ok(tokenizer) => {
                let tokens = tokenizer.encode(&text, EncodeOptions { add_special: true, parse_special: true });
                prop_assert!(tokens.iter().all(|&token| (token as usize) < entries.len()));
                tokenizer.decode(&tokens);
            }
            Err(error) => prop_assert!(entries.len() <= bos as usize, "{error}"),
        }
    }
}
