//! Unigram, against Hugging Face's `tokenizers`. `tools/make_unigram_cases.py` writes the cases.

use proptest::prelude::*;
use serde_json::from_value;

use crate::properties::seeded;
use crate::*;

const T5: &str = "t5/gated/model.gguf";
const CHARSMAP: &str = "tokenizer.ggml.precompiled_charsmap";

fn check(cases: &Value) {
    let texts: Vec<String> = from_value(cases["texts"].clone()).unwrap();
    for model in cases["models"].as_array().unwrap() {
        let tokens: Vec<String> = from_value(model["tokens"].clone()).unwrap();
        let mut types = vec![1; tokens.len()];
        from_value::<Vec<usize>>(model["controls"].clone()).unwrap().into_iter().for_each(|token| types[token] = 3);
        let mut metadata = Metadata::default();
        metadata.set("tokenizer.ggml.model", "t5");
        metadata.set("tokenizer.ggml.tokens", tokens);
        metadata.set("tokenizer.ggml.token_type", types);
        metadata.set("tokenizer.ggml.scores", from_value::<Vec<f32>>(model["scores"].clone()).unwrap());
        metadata.set(CHARSMAP, from_value::<Vec<u8>>(model["charsmap"].clone()).unwrap());
        for suite in ["folded", "unfolded"] {
            metadata.set("tokenizer.ggml.remove_extra_whitespaces", suite == "folded");
            let tokenizer = Tokenizer::new(&metadata).unwrap();
            let ids: Vec<Vec<Token>> = from_value(model[suite].clone()).unwrap();
            assert_eq!(ids.len(), texts.len());
            for (text, expected) in texts.iter().zip(ids) {
                let found = tokenizer.encode(text, PARSED);
                assert_eq!(pieces(&tokenizer, &found), pieces(&tokenizer, &expected), "{suite}: {text:?}");
                assert_eq!(found, expected);
            }
        }
    }
}

#[test]
fn tokens_are_hugging_faces() {
    check(&read_json("vocab/unigram.json"));
}

#[test]
#[ignore = "needs CHASKI_PYTHON, and a download of 12 MB from huggingface.co"]
fn tokens_are_hugging_faces_with_real_vocabularies() {
    let arguments = ["--count", "1000", "google/flan-t5-small", "FacebookAI/xlm-roberta-base"];
    check(&python("make_unigram_cases.py", &arguments, None));
}

#[test]
fn a_text_ends_with_eos_and_comes_back_normalized() {
    let tokenizer = tokenizer(T5);
    let tokens = tokenizer.encode(" The\n\nﬁve  ☃☃ </s> boats ", EncodeOptions { add_special: true, ..PARSED });
    assert_eq!(tokenizer.decode(&tokens), "The five <unk></s> boats</s>");
    assert!(!tokenizer.encode("</s>", PLAIN).contains(&tokenizer.eos().unwrap()));
}

#[test]
fn unknown_characters_become_bytes_where_those_are_tokens() {
    let mut metadata = with_tokens(T5, &[("<0xC3>", 6), ("<0x9F>", 6)]);
    let scores: Vec<f32> = metadata.get("tokenizer.ggml.scores").unwrap();
    metadata.set("tokenizer.ggml.scores", [scores, vec![0.0; 2]].concat());
    let tokenizer = Tokenizer::new(&metadata).unwrap();
    assert_eq!(tokenizer.decode(&tokenizer.encode("aßßþb", PLAIN)), "aßß<unk>b");
}

/// Quadratic work would take hours here.
#[test]
fn very_long_runs_come_back_whole() {
    let (tokenizer, [word, spaces, marks]) = (tokenizer(T5), ["the", " ", "\u{301}"].map(|unit| unit.repeat(100_000)));
    let decoded = tokenizer.decode(&tokenizer.encode(&format!("{word}{spaces}a{marks}"), PLAIN));
    assert!(decoded == word + " a<unk>");
}

#[test]
fn what_is_damaged_or_would_be_slow_is_refused() {
    let refusal = |metadata: &Metadata| Tokenizer::new(metadata).err().unwrap().to_string();
    let mut metadata = metadata(T5);
    for rules in [vec![1], vec![9, 0, 0, 0, 1], vec![0, 0, 0, 0, 0xFF], [vec![0; 4], vec![b'a'; 999]].concat()] {
        metadata.set(CHARSMAP, rules);
        assert!(refusal(&metadata).contains(CHARSMAP));
    }
    let mut tokens = metadata.get::<&[String]>("tokenizer.ggml.tokens").unwrap().to_vec();
    tokens[5] = "a".repeat(999);
    metadata.set("tokenizer.ggml.tokens", tokens);
    assert!(refusal(&metadata).contains("999 bytes"));
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_trie_of_rules_gives_tokens_of_the_vocabulary(
        nodes in prop::collection::vec((0u32..64, prop::sample::select(vec![0, 0x61, 0x161, 0x162, 0x1C3, 0x3A9])), 128),
        text in "[abé\u{301} \0]{0,20}",
    ) {
        let trie = nodes.into_iter().flat_map(|(offset, rest)| (offset << 10 | rest).to_le_bytes());
        let replacements = "é\0".repeat(2000).into_bytes();
        let mut metadata = metadata(T5);
        metadata.set(CHARSMAP, Vec::from_iter(512u32.to_le_bytes().into_iter().chain(trie).chain(replacements)));
        let tokenizer = Tokenizer::new(&metadata).unwrap();
        prop_assert!(tokenizer.encode(&text, PLAIN).iter().all(|&token| (token as usize) < tokenizer.vocab_size()));
    }
}
