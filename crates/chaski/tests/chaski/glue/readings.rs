//! Embedding and reranking, against transformers.

use chaski_glue::{EmbeddingRequest, LoadRequest, RerankRequest};
use serde_json::{Value, json};

use super::client::{Glue, loading};
use crate::common::{fixture, model};
use crate::serve::client::{assert_close, column, items};

/// Loads a fixture as wllama's users do, and gives what transformers makes of it.
fn load(glue: &mut Glue, name: &str, pooling: &str) -> Value {
    let path = |file| fixture(&format!("../embed/{name}"), file);
    glue.load(LoadRequest {
        embeddings: Some(true),
        pooling_type: Some(pooling.into()),
        ..loading(&path("model.gguf"))
    });
    serde_json::from_slice(&std::fs::read(path("expected.json")).unwrap()).unwrap()
}

fn embedding(input: Value) -> EmbeddingRequest {
    EmbeddingRequest { data_json: json!({"input": input, "embd_normalize": -1}).to_string(), files: Vec::new() }
}

fn reranking(query: &Value, document: &Value) -> RerankRequest {
    RerankRequest { data_json: json!({"query": query, "document": document}).to_string() }
}

#[test]
fn all_inputs_come_back_in_one_result_as_transformers_embeds_them() {
    let mut glue = Glue::start();
    for (name, asked, pooling) in [
        ("bert", "LLAMA_POOLING_TYPE_UNSPECIFIED", "mean"),
        ("bert", "LLAMA_POOLING_TYPE_CLS", "cls"),
        ("qwen3-embed", "unspecified", "last"),
        ("qwen3-embed", "mean", "mean"),
    ] {
        let texts = &load(&mut glue, name, asked)["texts"];
        let result = glue.result(embedding(column(texts, "text")));
        assert_eq!(items(&result["data"]).len(), items(texts).len());
        for (found, text) in items(&result["data"]).iter().zip(items(texts)) {
            assert_close(&found["embedding"], &text[pooling], 0.02, name);
        }
    }
}

#[test]
fn scores_match_transformers() {
    let mut glue = Glue::start();
    for name in ["bert-rerank", "qwen3-rerank"] {
        let expected = load(&mut glue, name, "rank");
        for pair in items(&expected["pairs"]) {
            let result = glue.result(reranking(&expected["query"], &pair["document"]));
            assert_close(&json!([result["score"]]), &json!([pair["score"]]), 0.002, name);
            assert_eq!(result["tokens_evaluated"], items(&pair["ids"]).len());
        }
    }
}

#[test]
fn a_refusal_names_the_field_that_helps() {
    let (mut glue, text) = (Glue::with("qwen3"), json!("a"));
    glue.fails(embedding(text.clone()), &["load it with embeddings"]);
    glue.fails(reranking(&text, &text), &["pooling_type rank"]);
    glue.load(LoadRequest { embeddings: Some(true), ..loading(&model("qwen3")) });
    assert_eq!(items(&glue.result(embedding(text.clone()))["data"][0]["embedding"]).len(), 64);
    glue.fails(EmbeddingRequest { files: vec![vec![0]], ..embedding(text.clone()) }, &["files", "text alone"]);

    load(&mut glue, "bert", "none");
    glue.fails(embedding(text.clone()), &["pooling_type mean"]);
    load(&mut glue, "bert-rerank", "rank");
    glue.fails(embedding(text.clone()), &["reranks", "pooling_type mean"]);
    glue.fails(reranking(&text, &Value::Null), &["document: "]);
    glue.fails(reranking(&text, &"a ".repeat(600).into()), &["with the document", "604 tokens"]);
}
