//! Whatever a body holds, the server blames the request or answers it.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};

use super::anthropic::{MESSAGES, schema};
use super::client::{CACHE_IN_USE, Client, chunks, items, with};
use super::embeddings::serve_embed_fixture;
use super::infill::{INFILL, QWEN, serve_coder};
use super::process::Server;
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

/// The routes for agents and editors, each with a body that it takes.
fn other_requests() -> [(&'static str, Value); 6] {
    let text = json!([{"type": "text", "text": "a"}]);
    let message = json!({
        "system": text, "max_tokens": 3, "stream": true, "stop_sequences": ["ab"], "extra_params": {"seed": 1},
        "messages": [
            {"role": "user", "content": [{"type": "document", "title": "a", "source": {"type": "content", "content": text}}]},
            {"role": "assistant", "content": [
                {"type": "thinking", "thinking": "", "signature": "Y2hhc2tpOkht"},
                {"type": "tool_use", "id": "1", "name": "f", "input": {"a": 1}},
            ]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": text, "is_error": true}]},
            {"role": "system", "content": "a"},
        ],
        "tools": [{"name": "f", "description": "a", "input_schema": schema(), "strict": true}, {"type": "bash_20250124"}],
        "tool_choice": {"type": "tool", "name": "f", "disable_parallel_tool_use": true},
        "thinking": {"type": "enabled", "budget_tokens": 1, "display": "omitted"}, "chat_template_kwargs": {"a": 1},
        "output_config": {"effort": "low"},
    });
    let function = json!({"type": "function", "name": "f", "parameters": schema()});
    let response = json!({
        "instructions": "a", "max_output_tokens": 3, "stream": true, "include": ["reasoning.encrypted_content"],
        "input": [
            {"role": "user", "content": text},
            {"type": "reasoning", "summary": text, "content": [], "encrypted_content": "Y2hhc2tpOkht"},
            {"type": "function_call", "call_id": "1", "namespace": "n", "name": "f", "arguments": "{}"},
            {"type": "custom_tool_call", "call_id": "2", "name": "g", "input": "a"},
            {"type": "function_call_output", "call_id": "1", "output": text},
            {"type": "custom_tool_call_output", "call_id": "2", "output": "a"},
        ],
        "tools": [{"type": "namespace", "name": "n", "tools": [function]}, {"type": "custom", "name": "g"}],
        "tool_choice": {"type": "allowed_tools", "mode": "required", "tools": [{"name": "f"}, {"name": "g"}]},
        "reasoning": {"effort": "low"}, "text": {"format": {"type": "text"}}, "metadata": {"a": "b"},
    });
    let gap = json!({
        "input_prefix": [1, "a"], "input_suffix": "b", "prompt": "c", "input_extra": [{"filename": "d", "text": "e"}],
        "n_predict": 3, "n_indent": 1, "t_max_predict_ms": 1, "samplers": ["infill"], "stream": true, "lora": [],
    });
    [
        (MESSAGES, message.clone()),
        ("/v1/messages/count_tokens", message),
        ("/v1/responses", response.clone()),
        ("/v1/responses/input_tokens", response),
        (INFILL, gap),
        ("/completion", request(json!({"n_indent": 1, "t_max_predict_ms": 1, "max_tokens": 3}))),
    ]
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

/// Whether an error, in any API's shape, blames the server.
fn is_failure(error: &Value) -> bool {
    error["code"] == 500 || error["code"] == "server_error" || error["type"] == "api_error"
}

fn assert_survives(model: &str, flags: &str, cases: u32) {
    let server = serve_embed_fixture(model, flags);
    assert_answers(&server, (select(ROUTES), mangled(sound_bodies(&server))), cases);
}

fn assert_answers(server: &Server, requests: impl Strategy<Value = (&'static str, String)>, cases: u32) {
    let config = ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    let result = TestRunner::new(config).run(&requests, |(route, body)| {
        let answer = server.send("POST", route, &[], body);
        match answer.status {
            200 => prop_assert!(!chunks(answer.text.as_bytes()).any(|chunk| is_failure(&chunk["error"]))),
            _ if route.starts_with(MESSAGES) => _ = answer.refused_as(400, "invalid_request_error", &[]),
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
fn the_routes_for_agents_and_editors_survive_mangled_bodies() {
    let server = serve_coder("qwen3", &QWEN, &[], "-n 3 -c 2048");
    other_requests().iter().for_each(|(route, body)| assert_eq!(server.post(route, body).status, 200, "{route}"));
    let scales = ("/lora-adapters", json!([{"id": 0, "scale": 1}]));
    let requests = select([&other_requests()[..], &[scales]].concat());
    assert_answers(&server, requests.prop_flat_map(|(route, body)| (Just(route), mangled(vec![body]))), 300);
}

#[test]
fn encoders_and_rerankers_survive_mangled_bodies() {
    for model in ["bert/model.gguf", "bert-rerank/hf", "qwen3-rerank/model.gguf"] {
        assert_survives(model, "", 80);
    }
}
