//! Embeddings, against transformers.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::client::{Client, assert_close, column, items, numbers, with};
use super::process::{Server, serve, serve_in, serve_real};
use super::requests::{NATIVE, request};
use crate::common::{Sandbox, fixture};

const EMBED: &str = "/v1/embeddings";
const EMBEDDERS: [&str; 2] = ["bert", "qwen3-embed"];
const TOLERANCE: f64 = 0.02;

/// A file under `tests/fixtures/embed`.
pub fn embed_fixture(path: &str) -> String {
    fixture("../embed", path)
}

pub fn read_embed_fixture(path: &str) -> Value {
    serde_json::from_slice(&std::fs::read(embed_fixture(path)).unwrap()).unwrap()
}

pub fn serve_embed_fixture(path: &str, flags: &str) -> Server {
    serve_in(Sandbox::new(), &embed_fixture(path), flags)
}

#[track_caller]
fn embed(server: &Client, body: Value) -> Value {
    column(&server.post(EMBED, &body).json()["data"], "embedding")
}

fn flat(vectors: &Value) -> Value {
    items(vectors).iter().flat_map(items).cloned().collect()
}

fn cosine(a: &Value, b: &Value) -> f64 {
    let dot = |a, b| numbers(a).iter().zip(numbers(b)).map(|(a, b)| a * b).sum::<f64>();
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}

#[test]
fn every_pooling_matches_transformers_from_gguf_and_from_safetensors() {
    for (name, own) in EMBEDDERS.into_iter().zip(["mean", "last"]) {
        let texts = &read_embed_fixture(&format!("{name}/expected.json"))["texts"];
        let body = json!({"input": column(texts, "text"), "embd_normalize": -1});
        for model in ["model.gguf", "hf"].map(|file| format!("{name}/{file}")) {
            for pooling in ["mean", "cls", "last"] {
                let flags = if pooling == own { String::new() } else { format!("--pooling {pooling}") };
                let answer = serve_embed_fixture(&model, &flags).post(EMBED, &body).json();
                let (found, expected) = (flat(&column(&answer["data"], "embedding")), flat(&column(texts, pooling)));
                assert_close(&found, &expected, TOLERANCE, &format!("{model}, {pooling}"));
                assert_eq!(answer["usage"]["prompt_tokens"], items(&flat(&column(texts, "ids"))).len());
            }
        }
    }
}

#[test]
fn without_pooling_each_token_has_the_vector_of_transformers() {
    for name in EMBEDDERS {
        let expected = &read_embed_fixture(&format!("{name}/expected.json"))["per_token"];
        for model in ["model.gguf", "hf"].map(|file| format!("{name}/{file}")) {
            let server = serve_embed_fixture(&model, "--pooling none -b 5");
            let answer = server.post("/embeddings", &json!({"content": expected["text"]})).json();
            assert_close(&flat(&answer[0]["embedding"]), &flat(&expected["vectors"]), TOLERANCE, &model);
            server.post(EMBED, &json!({"input": "Hello"})).refused(400, &["pooling"]);
        }
    }
}

#[test]
fn an_empty_or_blank_input_gives_a_finite_vector_or_400_and_the_next_request_works() {
    for name in EMBEDDERS {
        let vectors = embed(&serve_embed_fixture(&format!("{name}/model.gguf"), ""), json!({"input": ["", " "]}));
        assert_eq!(numbers(&flat(&vectors)).len(), 2 * 64);
    }
    // This one adds no token of its own.
    let server = serve("qwen3", "--embeddings");
    server.post(EMBED, &json!({"input": ""})).refused(400, &["empty"]);
    assert_eq!(numbers(&embed(&server, json!({"input": " "}))[0]).len(), 64);
}

#[test]
fn an_input_longer_than_the_batch_has_the_same_bits_alone_and_among_others() {
    let (long, short) = ("The ferry leaves at 7. ".repeat(12), "Hello");
    for model in EMBEDDERS.map(|name| format!("{name}/model.gguf")) {
        let roomy = serve_embed_fixture(&model, "--pooling mean");
        let [long_alone, short_alone] = [&*long, short].map(|text| embed(&roomy, json!({"input": text}))[0].take());
        let server = serve_embed_fixture(&model, "--pooling mean -b 16 -c 200");
        let together = embed(&server, json!({"input": [short, long, short, long]}));
        assert_eq!(together, json!([short_alone, long_alone, short_alone, long_alone]));
        server.post(EMBED, &json!({"input": long.repeat(4)})).refused(400, &["200"]);
    }
}

#[test]
fn many_inputs_share_a_batch() {
    for name in EMBEDDERS {
        let server = serve_embed_fixture(&format!("{name}/model.gguf"), "");
        let inputs = Vec::from_iter((10..60).map(|token| [token, 11, 12]));
        let answer = server.post(EMBED, &json!({"input": inputs})).json();
        assert_eq!(column(&answer["data"], "index"), Value::from_iter(0..50));
        assert_eq!(server.metric("llamacpp:n_decode_total"), 1);
    }
}

#[test]
fn vectors_have_length_one_in_any_encoding_and_number_of_dimensions() {
    let server = serve_embed_fixture("bert/model.gguf", "");
    let vector = |fields| embed(&server, with(&json!({"input": "The ferry"}), fields))[0].take();
    let raw = numbers(&vector(json!({"embd_normalize": -1})));
    let unit = |raw: &[f64]| Value::from_iter(raw.iter().map(|x| x / raw.iter().map(|x| x * x).sum::<f64>().sqrt()));
    assert_close(&vector(json!({})), &unit(&raw), 1e-6, "whole");
    assert_close(&vector(json!({"dimensions": 10})), &unit(&raw[..10]), 1e-6, "cut");

    let bytes = BASE64_STANDARD.decode(vector(json!({"encoding_format": "base64"})).as_str().unwrap()).unwrap();
    let floats = bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
    assert_close(&floats.collect(), &unit(&raw), 1e-6, "base64");
    assert_eq!(
        server.post("/embedding", &json!({"content": "The ferry"})).json()[0]["embedding"][0],
        vector(json!({}))
    );
}

#[test]
fn a_model_that_is_not_served_for_a_route_says_so() {
    let body = request(json!({"input": "Hello", "query": "Hello", "documents": ["Hello"]}));
    let server = serve("qwen3", "");
    server.post(EMBED, &body).refused(501, &["--embeddings"]);
    server.post("/v1/rerank", &body).refused(501, &["--reranking"]);
    serve_embed_fixture("bert/model.gguf", "").post(NATIVE, &body).refused(501, &["does not generate"]);
    serve_embed_fixture("bert-rerank/hf", "").post(EMBED, &body).refused(501, &["/v1/rerank"]);
}

#[test]
#[ignore = "needs a download of 90 MB from huggingface.co"]
fn a_real_embedder_matches_transformers() {
    let expected = &read_embed_fixture("real.json")["embedder"];
    let server = serve_real(expected["model"].as_str().unwrap());
    let vectors = embed(&server, json!({"input": column(&expected["texts"], "text")}));
    assert_eq!(items(&vectors).len(), items(&expected["texts"]).len());
    for (vector, text) in items(&vectors).iter().zip(items(&expected["texts"])) {
        let cosine = cosine(vector, &text["mean"]);
        println!("cosine {cosine:.8}");
        assert!(cosine >= 0.9999, "{cosine} for {}", text["text"]);
    }
}
