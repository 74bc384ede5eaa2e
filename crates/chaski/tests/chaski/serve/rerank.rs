//! Reranking, against transformers.

use serde_json::{Value, json};

use super::client::{Client, assert_close, column, items, numbers, with};
use super::embeddings::{embed_fixture, read_embed_fixture, serve_embed_fixture};
use super::process::{assert_does_not_start, serve_real};
use super::requests::{NATIVE, request};
use crate::common::{Sandbox, model};

const RERANK: &str = "/v1/rerank";

#[track_caller]
fn assert_matches_transformers(server: &Client, name: &str) {
    let expected = read_embed_fixture(&format!("{name}/expected.json"));
    let pairs = &expected["pairs"];
    let answer =
        server.post(RERANK, &json!({"query": expected["query"], "documents": column(pairs, "document")})).json();
    let scores = column(&answer["results"], "relevance_score");
    let order = numbers(&column(&answer["results"], "index"));
    assert_close(&scores, &order.iter().map(|&index| pairs[index as usize]["score"].clone()).collect(), 0.002, name);
    assert!(order.len() == items(pairs).len() && numbers(&scores).is_sorted_by(|a, b| a >= b));
    assert_eq!(answer["usage"]["prompt_tokens"], items(pairs).iter().flat_map(|pair| items(&pair["ids"])).count());
}

#[test]
fn scores_match_transformers_from_gguf_and_from_safetensors() {
    for (name, file, flags) in [
        ("bert-rerank", "model.gguf", "--reranking"),
        ("bert-rerank", "hf", "-b 16"),
        ("xlm-roberta-rerank", "model.gguf", "--reranking"),
        ("xlm-roberta-rerank", "hf", ""),
        ("qwen3-rerank", "model.gguf", "-b 16"),
    ] {
        assert_matches_transformers(&serve_embed_fixture(&format!("{name}/{file}"), flags), name);
    }
}

#[test]
fn a_causal_reranker_without_a_score_head_is_scored_from_yes_and_no() {
    let server = serve_embed_fixture("qwen3-rerank/hf", "--reranking");
    assert_eq!(server.reply(NATIVE, &request(json!({"return_tokens": true}))).tokens.len(), 8);
    assert_matches_transformers(&server, "qwen3-rerank");
}

#[test]
fn a_model_that_cannot_rerank_is_refused_at_load() {
    let sandbox = Sandbox::new();
    assert_does_not_start(&sandbox, &model("llama"), "--reranking", &["cannot rerank", "no token"]);
    assert_does_not_start(&sandbox, &embed_fixture("bert/model.gguf"), "--reranking", &["no head"]);
    assert_does_not_start(&sandbox, &embed_fixture("bert/model.gguf"), "--pooling rank", &["no head"]);
}

#[test]
fn a_long_query_counts_once_for_each_document() {
    let server = serve_embed_fixture("bert-rerank/hf", "");
    let body = json!({"query": " ".repeat(1 << 20), "documents": vec!["a"; 2048]});
    server.post(RERANK, &body).refused(400, &["bytes of query"]);
}

#[test]
fn a_document_that_is_too_long_is_named() {
    let body = json!({"query": "a", "documents": ["a", "a ".repeat(600)]});
    serve_embed_fixture("bert-rerank/hf", "").post(RERANK, &body).refused(400, &["documents[1]", "604 tokens"]);
}

#[test]
fn answers_have_the_shape_of_jina_or_of_text_embeddings_inference() {
    let server = serve_embed_fixture("bert-rerank/hf", "");
    let texts = ["", "The ferry leaves at 7.", "bread"];
    let ask = |fields: Value| server.post(RERANK, &with(&json!({"query": "When?"}), fields)).json();
    let all = ask(json!({"documents": texts, "top_n": 99}))["results"].take();
    let (best, score) = (all[0]["index"].as_u64().unwrap() as usize, &all[0]["relevance_score"]);
    assert_eq!((items(&all).len(), &all[0]), (3, &json!({"index": best, "relevance_score": score})));

    let objects = texts.map(|text| json!({"text": text}));
    let jina = ask(json!({"documents": objects, "top_n": 1, "return_documents": true, "model": "mine"}));
    assert_eq!(jina["results"], json!([{"index": best, "relevance_score": score, "document": objects[best]}]));
    assert_eq!([&jina["object"], &jina["model"]], ["list", "mine"]);

    assert_eq!(ask(json!({"texts": texts, "top_n": 1})), json!([{"index": best, "score": score}]));
    assert_eq!(ask(json!({"texts": texts, "return_text": true}))[0]["text"], texts[best]);
}

#[test]
#[ignore = "needs a download of 90 MB from huggingface.co"]
fn a_real_cross_encoder_matches_transformers() {
    let expected = &read_embed_fixture("real.json")["reranker"];
    let server = serve_real(expected["model"].as_str().unwrap());
    let scores = items(&expected["pairs"]).iter().map(|pair| {
        let body = json!({"query": pair["query"], "documents": [pair["document"]]});
        server.post(RERANK, &body).json()["results"][0]["relevance_score"].take()
    });
    assert_close(&scores.collect(), &column(&expected["pairs"], "score"), 0.05, "logits");
}
