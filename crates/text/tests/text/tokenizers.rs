//! Tokens, against Hugging Face's `tokenizers` and the public test vectors.

use chaski_gguf::{Gguf, Metadata};
use chaski_text::{EncodeOptions, Token, Tokenizer};
use serde_json::Value;

use crate::*;

fn strings(list: &Value) -> Vec<String> {
    serde_json::from_value(list.clone()).unwrap()
}

/// Each suite of tools/make_tokenizer_cases.py: its name, its tokenizer and the expected tokens.
fn suites(cases: &Value) -> Vec<(String, Tokenizer, &Value)> {
    let mut suites = Vec::new();
    let mut add =
        |name: &str, metadata: &Metadata, ids| suites.push((name.into(), Tokenizer::new(metadata).unwrap(), ids));
    for suite in cases["models"].as_array().unwrap() {
        let file = suite["file"].as_str().unwrap();
        add(file, &metadata(file), &suite["ids"]);
    }

    let mut bpe = Metadata::default();
    bpe.set("tokenizer.ggml.model", "gpt2");
    bpe.set("tokenizer.ggml.tokens", strings(&cases["splitters"]["tokens"]));
    bpe.set("tokenizer.ggml.merges", strings(&cases["splitters"]["merges"]));
    for suite in cases["splitters"]["suites"].as_array().unwrap() {
        let pre = suite["pre"].as_str().unwrap();
        bpe.set("tokenizer.ggml.pre", pre);
        add(pre, &bpe, &suite["ids"]);
    }

    let mut bert = Metadata::default();
    let tokens = strings(&cases["word_piece"]["tokens"]);
    bert.set("tokenizer.ggml.model", "bert");
    bert.set("tokenizer.ggml.token_type", Vec::from_iter((0..tokens.len()).map(|at| if at < 3 { 3 } else { 1 })));
    bert.set("tokenizer.ggml.tokens", tokens);
    for (token, role) in (0u32..).zip(["unknown", "cls", "seperator"]) {
        bert.set(format!("tokenizer.ggml.{role}_token_id"), token);
    }
    for suite in cases["word_piece"]["suites"].as_array().unwrap() {
        bert.set("tokenizer.ggml.normalizer.lowercase", suite["lowercase"] == true);
        add("bert", &bert, &suite["ids"]);
    }
    suites
}

fn check(cases: &Value) {
    let texts = strings(&cases["texts"]);
    for (name, tokenizer, ids) in suites(cases) {
        let ids: Vec<Vec<Token>> = serde_json::from_value(ids.clone()).unwrap();
        assert_eq!(ids.len(), texts.len());
        for (text, expected) in texts.iter().zip(ids) {
            let tokens = tokenizer.encode(text, EncodeOptions { add_special: true, parse_special: true });
            let (found, wanted) = (pieces(&tokenizer, &tokens), pieces(&tokenizer, &expected));
            assert_eq!(tokens, expected, "{name} on {text:?}: {found:?} should be {wanted:?}");
        }
    }
}

#[test]
fn tokens_are_hugging_faces() {
    check(&read_json("vocab/cases.json"));
}

#[test]
#[ignore = "needs CHASKI_PYTHON"]
fn tokens_are_hugging_faces_on_thousands_of_texts() {
    check(&python("make_tokenizer_cases.py", &["--count", "3000"], None));
}

#[test]
#[ignore = "needs CHASKI_VECTORS"]
fn public_vectors_pass() {
    for path in vectors("vocab", "gguf") {
        let tokenizer = Tokenizer::new(&Gguf::open(&path).unwrap().metadata).unwrap();
        let [texts, ids] = ["inp", "out"].map(|end| std::fs::read_to_string(path.with_added_extension(end)).unwrap());
        let texts = Vec::from_iter(texts.split_terminator("\n__ggml_vocab_test__\n"));
        assert_eq!(texts.len(), ids.lines().count());
        for (text, line) in texts.into_iter().zip(ids.lines()) {
            let expected: Vec<Token> = line.split_whitespace().map(|id| id.parse().unwrap()).collect();
            assert_eq!(tokenizer.encode(text, PLAIN), expected, "{} on {text:?}", path.display());
        }
    }
}

/// Quadratic work would take hours here, and a backtracking engine would give up.
#[test]
fn very_long_runs_come_back_whole() {
    let cases = read_json("vocab/cases.json");
    let text = ["the", " ", "A", "7", "\n"].map(|unit| unit.repeat(100_000)).concat();
    for (name, tokenizer, _) in suites(&cases) {
        let decoded = tokenizer.decode(&tokenizer.encode(&text, PLAIN));
        assert!(decoded == if name == "bert" { "[UNK][UNK]" } else { &text }, "{name}");
    }
}

#[test]
fn very_long_runs_of_punctuation_come_back_whole() {
    let cases = read_json("vocab/cases.json");
    let text = ["!", ".,-", "<|"].map(|unit| unit.repeat(50_000)).concat();
    for (name, tokenizer, _) in suites(&cases) {
        let tokens = tokenizer.encode(&text, PARSED);
        // To BERT each mark is a word.
        assert!(if name == "bert" { tokens.len() == text.len() } else { tokenizer.decode(&tokens) == text }, "{name}");
    }
}

#[test]
fn user_defined_tokens_always_match_and_the_longest_wins() {
    let tokenizer = Tokenizer::new(&with_tokens(QWEN, &[("<think>", 4), ("<think>\n", 4), ("<|im", 4)])).unwrap();
    let text = "<think><think>\n<|im_end|>";
    assert_eq!(pieces(&tokenizer, &tokenizer.encode(text, PARSED)), ["<think>", "<think>\n", "<|im_end|>"]);
    assert_eq!(pieces(&tokenizer, &tokenizer.encode(text, PLAIN)[..4]), ["<think>", "<think>\n", "<|im", "_"]);
}

/// As llama.cpp does with the published vocabulary.
#[test]
fn the_tags_of_phi_3_swallow_the_white_space_after_them() {
    let mut metadata = with_tokens(PHI3, &[("<|placeholder1|>", 3)]);
    let mut scores: Vec<f32> = metadata.get("tokenizer.ggml.scores").unwrap();
    scores.push(0.0);
    metadata.set("tokenizer.ggml.scores", scores);
    metadata.remove("tokenizer.ggml.metaspace.prepend_scheme");
    let tokenizer = Tokenizer::new(&metadata).unwrap();
    let tokens = tokenizer.encode("<|end|>\n the<|end|>\n<s> the", PARSED);
    assert_eq!(pieces(&tokenizer, &tokens), ["<|end|>", " the", "<|end|>", "<s>", " ", " the"]);
}

#[test]
fn sentence_piece_puts_a_space_before_each_run_and_decoding_drops_it() {
    let mut metadata = metadata(PHI3);
    metadata.remove("tokenizer.ggml.metaspace.prepend_scheme");
    let tokenizer = Tokenizer::new(&metadata).unwrap();
    let tokens = tokenizer.encode("the<|end|> the", EncodeOptions { add_special: true, parse_special: true });
    assert_eq!(pieces(&tokenizer, &tokens), ["<s>", " the", "<|end|>", " ", " the"]);
    assert_eq!(tokenizer.decode(&tokens), "<s>the<|end|> the");
}

#[test]
fn eos_is_added_where_the_file_asks() {
    let mut metadata = metadata(QWEN);
    metadata.set("tokenizer.ggml.add_eos_token", true);
    let tokenizer = Tokenizer::new(&metadata).unwrap();
    assert_eq!(tokenizer.decode(&tokenizer.encode("a", EncodeOptions { add_special: true, ..PLAIN })), "a<|im_end|>");
}

#[test]
fn replies_end_at_the_end_of_a_turn() {
    let ends = |metadata: Metadata| {
        let tokenizer = Tokenizer::new(&metadata).unwrap();
        assert!(tokenizer.end_of_generation().iter().all(|&token| tokenizer.is_control(token)));
        pieces(&tokenizer, tokenizer.end_of_generation())
    };
    assert_eq!(ends(metadata(LLAMA)), ["<|eot_id|>", "<|end_of_text|>"]);
    assert_eq!(ends(metadata(GEMMA3)), ["<eos>", "<end_of_turn>"]);
    assert_eq!(ends(metadata(GEMMA4)), ["<eos>", "<turn|>"]);
    assert_eq!(ends(metadata(PHI3)), ["</s>", "<|endoftext|>", "<|end|>"]);
    assert_eq!(ends(metadata("vocab/gpt-oss/vocab.gguf")), ["<|return|>", "<|endoftext|>", "<|call|>"]);
    assert_eq!(ends(with_tokens(QWEN, &[("</s>", 1)])), ["<|im_end|>", "<|endoftext|>"]);
}

#[test]
fn unused_and_unknown_ids_stand_for_nothing() {
    let tokenizer = Tokenizer::new(&with_tokens(QWEN, &[("[PAD384]", 5)])).unwrap();
    assert_eq!(tokenizer.vocab_size(), 385);
    assert_eq!(tokenizer.decode(&[384, 385, 386, Token::MAX]), "");
}
