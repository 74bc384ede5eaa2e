//! Whatever a body holds, the server blames the request or answers it.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};

use super::client::{CACHE_IN_USE, Client, chunks, items, with};
use super::embeddings::serve_embed_fixture;
use super::requests::request;

const ROUTES: &[&str] = &[
    "/v1/chat/completions",
    "/v1/completions",
    "/completion",
    "/v1/embeddings",
    "/embeddings",
    "/v1/rerank",
    "/tokenize",
    "/detokenize",
    "/apply-template",
];

/// Every route takes each of these.
fn sound_bodies(server: &Client) -> Vec<Value> {
    let call = json!({"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}});
    let fields = request(json!({
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
            {"role": "assistant", "content": null, "tool_calls": [call]},
            {"role": "tool", "content": "7"},
        ],
        "tools": [{"type": "function", "function": {"name": "f"}}], "chat_template_kwargs": {"a": 1},
        "prompt": [[1, "a"], "b"], "input": ["a", [1, 2]], "content": "a", "tokens": [1, 2], "with_pieces": true,
        "query": "a", "documents": ["a", {"text": "b"}], "top_n": 1, "dimensions": 8, "embd_normalize": 2,
        "max_tokens": 3, "n": 1, "stop": ["ab"], "echo": true, "logprobs": true, "top_logprobs": 1, "n_keep": 1,
        "n_discard": 1, "logit_bias": [[1, 2]], "response_fields": ["content"], "post_sampling_probs": false,
    }));
    let settings = with(&server.get("/props").json()["default_generation_settings"]["params"], fields);
    let schema = json!({"type": "object", "properties": {"a": {"type": "string", "maxLength": 3}}, "required": ["a"]});
    let variants = [
        json!({"dry_multiplier": 1, "xtc_probability": 0.5, "dynatemp_range": 0.5, "repeat_penalty": 1.1}),
        json!({"stream": true, "stream_options": {"include_usage": true}, "return_progress": true, "mirostat": 2}),
        json!({"grammar": "root ::= [a-z]+", "post_sampling_probs": true}),
        json!({"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}),
    ];
    variants.map(|variant| with(&settings, variant)).into()
}

fn odd_values() -> Vec<Value> {
    let numbers =
        json!([0, -1, 1, 2, 384, 0.5, -0.0, 1e-45, 3e38, 1e300, -1e300, u32::MAX, i64::MAX, i64::MIN, u64::MAX]);
    let others =
        json!([null, true, false, "", " ", "a\nb", "\0", "🦀", "<|im_end|>", [], [[]], [null], [""], {}, {"": {}}]);
    [items(&numbers), items(&others)].concat()
}

/// The JSON pointers to all that is inside a value.
fn places(value: &Value) -> Vec<String> {
    let children = match value {
        Value::Object(fields) => fields.iter().map(|(name, child)| (name.clone(), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect(),
        _ => Vec::new(),
    };
    let inside =
        |(name, child)| places(child).into_iter().chain([String::new()]).map(move |rest| format!("/{name}{rest}"));
    children.into_iter().flat_map(inside).collect()
}

fn mangled(bodies: Vec<Value>) -> impl Strategy<Value = String> {
    let changes = prop::collection::vec((any::<Index>(), select(odd_values())), 1..4);
    (select(bodies), changes, prop::option::weighted(0.05, any::<Index>())).prop_map(|(mut body, changes, cut)| {
        for (place, value) in changes {
            *body.pointer_mut(&place.get(&places(&body)).clone()).unwrap() = value;
        }
        let text = body.to_string();
        cut.map_or(&*text, |cut| &text[..text.floor_char_boundary(cut.index(text.len()))]).to_owned()
    })
}

fn assert_survives(model: &str, flags: &str, cases: u32) {
    let server = serve_embed_fixture(model, flags);
    let config = ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    let result = TestRunner::new(config).run(&(select(ROUTES), mangled(sound_bodies(&server))), |(route, body)| {
        let answer = server.send("POST", route, &[], body);
        match answer.status {
            200 => prop_assert!(chunks(answer.text.as_bytes()).all(|chunk| chunk["error"]["code"] != 500)),
            501 => _ = answer.refused(501, &[]),
            _ => _ = answer.refused(400, &[]),
        }
        Ok(())
    });
    result.unwrap();
    server.wait_for(CACHE_IN_USE, 0);
    assert!(server.metric("llamacpp:n_decode_total") > 0 && !server.log().contains("panicked"));
}

#[test]
fn the_bodies_are_sound_before_they_are_mangled() {
    let server = serve_embed_fixture("qwen3-embed/model.gguf", "--reranking");
    for body in sound_bodies(&server) {
        ROUTES.iter().for_each(|route| assert_eq!(server.post(route, &body).status, 200, "{route} {body}"));
    }
}

#[test]
fn a_language_model_survives_mangled_bodies() {
    assert_survives("../text/qwen3/model.gguf", "-c 64 -n 3 --embeddings", 400);
}

#[test]
fn encoders_and_rerankers_survive_mangled_bodies() {
    for model in ["bert/model.gguf", "bert-rerank/hf", "qwen3-rerank/model.gguf"] {
        assert_survives(model, "", 80);
    }
}
