//! A bad request is told what is wrong with it, and harms no other.

use serde_json::json;

use super::client::{chunks, with};
use super::process::serve;
use super::requests::{CHAT, GENERATING, NATIVE, TEXT, request, saying};

#[test]
fn a_bad_field_is_named_and_the_next_request_works() {
    let server = serve("qwen3", "--embeddings");
    let image = json!([{"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}]);
    let of_routes = [
        (CHAT, json!({"messages": "Hello"}), "messages"),
        (CHAT, json!({"messages": []}), "messages"),
        (CHAT, json!({"messages": [{"role": "the\nking", "content": ""}]}), "messages[0].role"),
        (CHAT, json!({"messages": [{"role": "user"}]}), "messages[0]"),
        (CHAT, json!({"messages": [{"role": "user", "content": 7}]}), "messages[0].content"),
        (CHAT, json!({"messages": [{"role": "user", "content": image}]}), "messages[0].content[0]"),
        (CHAT, json!({"top_logprobs": 2}), "top_logprobs"),
        (CHAT, json!({"tool_choice": "required"}), "tool_choice"),
        (CHAT, json!({"functions": [{"name": "f"}]}), "functions"),
        (CHAT, json!({"continue_final_message": true, "add_generation_prompt": true}), "continue_final_message"),
        ("/v1/embeddings", json!({"input": {"content": image}}), "input"),
        (TEXT, json!({"prompt": []}), "prompt"),
        (TEXT, json!({"prompt": [-1]}), "prompt"),
        (TEXT, json!({"logprobs": -1}), "logprobs"),
        (TEXT, json!({"suffix": "end"}), "suffix"),
        ("/v1/embeddings", json!({}), "input"),
        ("/v1/embeddings", json!({"input": "a", "dimensions": 65}), "dimensions"),
        ("/v1/embeddings", json!({"input": "a", "encoding_format": "hex"}), "encoding_format"),
        ("/tokenize", json!({"content": 7}), "content"),
        ("/detokenize", json!({"tokens": ["a"]}), "tokens[0]"),
    ];
    let of_all = [
        ("temperature", json!("hot")),
        ("max_tokens", json!(-2)),
        ("n", json!(0)),
        ("stop", json!([7])),
        ("stream", json!("yes")),
        ("min_keep", json!(-1)),
        ("repeat_penalty", json!(-1)),
        ("grammar", json!("root ::= (")),
        ("json_schema", json!({"type": "hiccup"})),
        ("response_format", json!({"type": "json_object", "schema": 7})),
    ];
    let of_all =
        GENERATING.iter().flat_map(|&route| of_all.iter().map(move |(name, bad)| (route, json!({*name: bad}), *name)));
    for (route, fields, name) in of_routes.into_iter().chain(of_all) {
        let error = server.post(route, &request(fields)).refused(400, &[]);
        assert_eq!([&error["param"], &error["type"]], [name, "invalid_request_error"], "{error}");
        assert!(error["message"].as_str().unwrap().replace(' ', "_").contains(name), "{error}");
    }
    assert_eq!(server.reply(CHAT, &saying("Fine", json!({}))).text, "Fine");
}

#[test]
fn what_is_missing_or_unknown_is_named() {
    let server = serve("qwen3", "");
    server.post(CHAT, &json!({})).refused(400, &["missing", "messages"]);
    server.post(NATIVE, &json!({})).refused(400, &["missing", "prompt"]);
    server.post(NATIVE, &json!({"prompt": ""})).refused(400, &["empty"]);
    server.post(NATIVE, &json!({"prompt": [384]})).refused(400, &["token 384", "vocabulary"]);
    server.post("/detokenize", &json!({"tokens": [384]})).refused(400, &["token 384", "vocabulary"]);
    server.get("/v2/chat").refused(404, &["/openapi.json"]);
    let unserved = server.post("/v1/embeddings", &json!({"input": "a"}));
    assert_eq!((unserved.status, unserved.header("x-should-retry")), (501, Some("false")));
    server.get(CHAT).refused(405, &["method"]);
    server.post("/health", &json!({})).refused(405, &["method"]);
}

#[test]
fn a_body_is_read_as_a_json_object_whatever_its_content_type() {
    let server = serve("qwen3", "");
    let form = [("content-type", "application/x-www-form-urlencoded")];
    let send = |body: &[u8]| server.send("POST", "/tokenize", &form, body);
    assert_eq!(send("\u{feff}{\"content\": \"!\"}\r\n".as_bytes()).json(), json!({"tokens": [0]}));
    send(b"[]").refused(400, &["object"]);
    for body in [&b""[..], b"{", b"{\"content\": \"\xff\"}", b"{\"content\": \"\\ud83e\"}", b"{} {}"] {
        send(body).refused(400, &["JSON"]);
    }
}

#[test]
fn a_reply_that_cannot_go_on_ends_in_an_error_and_spares_the_others() {
    let server = serve("qwen3", "");
    let other = server.stream(CHAT, &request(json!({"max_tokens": 50})));
    let body = saying("1!", json!({"logit_bias": [[0, false]]}));
    for route in GENERATING {
        let error = server.post(route, &body).refused(400, &["bans every token"]);
        let stream = server.post(route, &with(&body, json!({"stream": true})));
        assert_eq!(chunks(stream.text.as_bytes()).last().unwrap()["error"], error);
    }
    assert_eq!(other.last().unwrap()["timings"]["predicted_n"], 50);
}
