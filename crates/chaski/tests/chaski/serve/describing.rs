//! The routes that need no engine.

use serde_json::json;

use super::client::{REPLY_TOKENS, column, with};
use super::process::serve;
use super::requests::{NATIVE, request};
use crate::common::{TEMPLATE, model};

#[test]
fn the_model_is_listed_under_its_names() {
    let server = serve("qwen3", "--alias owner/tiny,small -c 64");
    let list = server.get("/v1/models").json();
    assert_eq!(column(&list["data"], "id"), json!(["owner/tiny"]));
    assert_eq!(column(&list["models"], "capabilities"), json!([["completion"]]));
    let card = &list["data"][0];
    assert_eq!(
        card["meta"],
        with(&card["meta"], json!({"n_vocab": 384, "n_ctx": 64, "n_ctx_train": 4096, "n_embd": 64}))
    );
    for id in ["owner/tiny", "owner%2Ftiny", "small"] {
        assert_eq!(server.get(&format!("/v1/models/{id}")).json(), *card);
    }
    server.get("/v1/models/other").refused(404, &["owner/tiny"]);
}

#[test]
fn props_show_the_defaults_that_requests_get() {
    let server = serve("llama", "-c 64 -np 3 --temp 0.5 --top-k 7 --seed 9 -n 4");
    let props = server.get("/props").json();
    let known = json!({
        "total_slots": 3, "model_path": model("llama"), "chat_template": TEMPLATE,
        "bos_token": "<|begin_of_text|>", "eos_token": "<|eot_id|>",
    });
    assert_eq!(props, with(&props, known));
    let defaults = &props["default_generation_settings"];
    assert_eq!(defaults["n_ctx"], 64);
    let params = &defaults["params"];
    assert_eq!(*params, with(params, json!({"temperature": 0.5, "top_k": 7, "seed": 9, "n_predict": 4})));
    assert_eq!(server.post(NATIVE, &json!({"prompt": "Hello"})).json()["generation_settings"], *params);
}

#[test]
fn tokenize_adds_and_reads_control_tokens_as_asked() {
    let server = serve("llama", "");
    assert_eq!(server.tokenize(json!({"content": "!<|eot_id|>"})), [0, 382]);
    assert_eq!(server.tokenize(json!({"content": "!", "add_special": true})), [381, 0]);
    assert!(server.tokenize(json!({"content": "<|eot_id|>", "parse_special": false})).iter().all(|&id| id < 381));
    assert!(server.tokenize(json!({})).is_empty());
    let pieces = server.post("/tokenize", &json!({"content": "!🦀", "with_pieces": true})).json();
    assert_eq!(column(&pieces["tokens"], "piece"), json!(["!", [0xf0], [0x9f], [0xa6], [0x80]]));
}

#[test]
fn detokenize_gives_the_text_back() {
    let server = serve("llama", "");
    let text = " Two  lines,\r\n\0and 🦀<|eot_id|>";
    let tokens = server.tokenize(json!({"content": text}));
    assert_eq!(server.post("/detokenize", &json!({"tokens": tokens})).json(), json!({"content": text}));
    let half = &server.tokenize(json!({"content": "🦀"}))[..2];
    assert_eq!(server.post("/detokenize", &json!({"tokens": half})).json(), json!({"content": "\u{fffd}"}));
}

#[test]
fn metrics_are_in_the_format_of_prometheus_and_count_tokens() {
    let server = serve("qwen3", "");
    server.replies(NATIVE, &request(json!({"prompt": [1, 2, 3], "n": 2, "cache_prompt": false})));
    let counted = ["llamacpp:prompt_tokens_total", REPLY_TOKENS, "llamacpp:n_decode_total", "llamacpp:n_tokens_max"];
    assert_eq!(counted.map(|name| server.metric(name)), [6, 16, 8, 10]);

    let answer = server.get("/metrics");
    assert_eq!(answer.header("content-type"), Some("text/plain; version=0.0.4"));
    for (name, value) in server.metrics() {
        assert!(value.is_finite() && value >= 0.0, "{name}");
        assert!(["HELP", "TYPE"].iter().all(|note| answer.text.contains(&format!("# {note} {name} "))), "{name}");
    }
}

#[test]
fn the_chat_page_is_served_unless_it_is_turned_off() {
    let page = serve("qwen3", "").get("/");
    assert_eq!((page.status, page.header("content-type")), (200, Some("text/html; charset=utf-8")));
    assert!(page.header("content-security-policy").unwrap().starts_with("default-src 'self'"));
    serve("qwen3", "--no-webui").get("/").refused(404, &[]);
}
