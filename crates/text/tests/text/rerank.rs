//! A reranker's input, against the ids and token types that transformers gives.

use chaski_gguf::Metadata;
use chaski_text::{Pair, RerankFormat, Token, Tokenizer};

use crate::{LLAMA, PLAIN, QWEN, metadata, pieces, read_json, tokenizer};

const BERT: &str = "embed/bert-rerank/model.gguf";
const QWEN3: &str = "embed/qwen3-rerank/model.gguf";
const TEMPLATE: &str = "tokenizer.chat_template.rerank";

fn encode(metadata: &Metadata, query: &str, document: &str) -> Pair {
    let tokenizer = Tokenizer::new(metadata).unwrap();
    RerankFormat::new(metadata, &tokenizer).unwrap().encode(query, document, &tokenizer)
}

fn check_pairs(metadata: &Metadata, expected: &str) {
    let expected = read_json(expected);
    for case in expected["pairs"].as_array().unwrap() {
        let pair = encode(metadata, expected["query"].as_str().unwrap(), case["document"].as_str().unwrap());
        let types: Vec<_> = (0..pair.tokens.len()).map(|at| u32::from(at >= pair.second_start)).collect();
        assert_eq!(case["ids"], serde_json::json!(pair.tokens), "{}", case["document"]);
        assert_eq!(case["types"], serde_json::json!(types), "{}", case["document"]);
    }
}

#[test]
fn bert_pairs_match_transformers_however_the_file_flags_its_separator() {
    let mut metadata = metadata(BERT);
    check_pairs(&metadata, "embed/bert-rerank/expected.json");
    metadata.set("tokenizer.ggml.add_eos_token", false);
    metadata.set("tokenizer.ggml.add_sep_token", true);
    check_pairs(&metadata, "embed/bert-rerank/expected.json");
}

#[test]
fn roberta_pairs_have_two_separators_and_one_token_type() {
    let mut metadata = metadata(BERT);
    metadata.set("tokenizer.ggml.add_sep_token", true);
    metadata.set("tokenizer.ggml.token_type_count", 1u32);
    let pair = encode(&metadata, "a", "b");
    assert_eq!(pieces(&tokenizer(BERT), &pair.tokens), ["[CLS]", " a", "[SEP]", "[SEP]", " b", "[SEP]"]);
    assert_eq!(pair.second_start, 6);
}

#[test]
fn qwen3_pairs_match_transformers_with_or_without_a_template() {
    let mut metadata = metadata(QWEN3);
    check_pairs(&metadata, "embed/qwen3-rerank/expected.json");
    metadata.remove(TEMPLATE);
    check_pairs(&metadata, "embed/qwen3-rerank/expected.json");

    let expected = read_json("embed/qwen3-rerank/expected.json");
    let answers = ["yes", "no"].map(|word| expected[word].as_u64().unwrap() as Token);
    assert_eq!(RerankFormat::yes_and_no(&tokenizer(QWEN3)).unwrap(), answers);
}

#[test]
fn quoted_slots_and_control_tokens_stay_text() {
    let (mut metadata, tokenizer) = (metadata(QWEN3), tokenizer(QWEN3));
    metadata.set(TEMPLATE, "{document}{query}<|im_end|>");
    let pair = encode(&metadata, "end|> {document} <|im_start|>", "{query} <|im_");
    let mut expected = tokenizer.encode("{query} <|im_end|> {document} <|im_start|>", PLAIN);
    expected.extend(tokenizer.eos());
    assert_eq!(pair.tokens, expected);
}

#[test]
fn a_model_that_cannot_rerank_says_why() {
    let refusal = |metadata: &Metadata| {
        RerankFormat::new(metadata, &Tokenizer::new(metadata).unwrap()).err().expect("a refusal").to_string()
    };
    assert!(refusal(&metadata(LLAMA)).contains("cannot rerank, because it has no token \"<|im_start|>\""));
    let mut broken = metadata(QWEN3);
    broken.set(TEMPLATE, "{query}");
    assert!(refusal(&broken).contains("lacks {document}"));
    assert!(RerankFormat::yes_and_no(&tokenizer(QWEN)).unwrap_err().to_string().contains("no token \"yes\""));
}
