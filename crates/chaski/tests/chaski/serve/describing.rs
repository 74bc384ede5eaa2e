//! The routes that need no engine.

use serde_json::json;

use super::client::{RUNNING, column, with};
use super::process::{VAST_CONTEXT, serve};
use super::requests::{NATIVE, endless};
use crate::common::{TEMPLATE, model};

#[test]
fn the_model_is_listed_under_its_names() {
    let server = serve("qwen3", "--alias owner/tiny,small --tags chat,fim -c 64");
    let list = server.get("/v1/models").json();
    assert_eq!(column(&list["data"], "id"), json!(["owner/tiny"]));
    assert_eq!(column(&list["models"], "capabilities"), json!([["completion"]]));
    let card = &list["data"][0];
    assert_eq!(
        card["meta"],
        with(&card["meta"], json!({"n_vocab": 384, "n_ctx": 64, "n_ctx_train": 4096, "n_embd": 64}))
    );
    let paging = json!({"has_more": false, "first_id": "owner/tiny", "last_id": "owner/tiny"});
    let known = json!({"tags": ["chat", "fim"], "type": "model", "display_name": "owner/tiny", "max_input_tokens": 64});
    assert_eq!([&with(&list, paging), &with(card, known)], [&list, card]);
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
    assert_eq!(props["chat_template_caps"]["supports_tools"], true);
    let defaults = &props["default_generation_settings"];
    assert_eq!(defaults["n_ctx"], 64);
    let params = &defaults["params"];
    assert_eq!(*params, with(params, json!({"temperature": 0.5, "top_k": 7, "seed": 9, "n_predict": 4})));
    assert_eq!(server.post(NATIVE, &json!({"prompt": "Hello"})).json()["generation_settings"], *params);
}

#[test]
fn slots_show_how_many_replies_are_under_way() {
    let server = serve("qwen3", &format!("{VAST_CONTEXT} -np 2"));
    let (list, unless_full) = (|| server.get("/slots").json(), || server.get("/slots?model=a&fail_on_no_slot=1"));
    assert_eq!(list()[1], json!({"id": 1, "n_ctx": 1_000_000, "is_processing": false}));
    let _first = server.start(NATIVE, &endless());
    server.wait_for(RUNNING, 1);
    assert_eq!(column(&unless_full().json(), "is_processing"), json!([true, false]));
    let _second = server.start(NATIVE, &endless());
    server.wait_for(RUNNING, 2);
    assert_eq!(column(&list(), "is_processing"), json!([true, true]));
    unless_full().refused(503, &["no slot"]);
}

#[test]
fn every_answer_has_an_id_of_its_own_that_the_log_repeats() {
    let server = serve("qwen3", "-v");
    let answers = [server.post(NATIVE, &json!({"prompt": "a", "n_predict": 1})), server.get("/nothing")];
    let ids = answers.each_ref().map(|answer| answer.header("x-request-id").unwrap());
    assert_eq!(ids, answers.each_ref().map(|answer| answer.header("request-id").unwrap()));
    assert!(ids[0] != ids[1] && ids.iter().all(|id| server.log().contains(id)));
    let start = server.get("/metrics").header("process-start-time-unix").unwrap().to_owned();
    assert_eq!(start, server.get("/models").json()["data"][0]["created"].to_string());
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
fn the_chat_page_is_served_unless_it_is_turned_off() {
    let page = serve("qwen3", "").get("/");
    assert_eq!((page.status, page.header("content-type")), (200, Some("text/html; charset=utf-8")));
    assert!(page.header("content-security-policy").unwrap().starts_with("default-src 'self'"));
    serve("qwen3", "--no-webui").get("/").refused(404, &[]);
}
