//! What the client gets.

use serde_json::{Value, json};

use super::RESPONSES;
use crate::serve::anthropic::{doomed, schema, serve_agent};
use crate::serve::client::{Client, column, items, with};
use crate::serve::process::serve;
use crate::serve::requests::{CHAT, request};

fn hello(fields: Value) -> Value {
    with(&json!({"input": "Hello", "seed": 1, "max_output_tokens": 300, "cache_prompt": false}), fields)
}

/// The last response of a stream whose events are numbered, and whose deltas join to that response's items.
fn joined(events: &[Value]) -> Value {
    assert!(events.iter().enumerate().all(|(index, event)| event["sequence_number"] == index));
    let [created, started, growth @ .., end] = events else { panic!("{events:?}") };
    let response = &end["response"];
    assert_eq!([&created["type"], &started["type"]], ["response.created", "response.in_progress"]);
    assert_eq!([&created["response"]["id"], &created["response"]["output"]], [&response["id"], &json!([])]);
    assert_eq!(end["type"], format!("response.{}", response["status"].as_str().unwrap()));
    let groups = Vec::from_iter(growth.chunk_by(|a, b| a["output_index"] == b["output_index"]));
    assert_eq!(groups.len(), items(&response["output"]).len());
    for (group, item) in groups.iter().zip(items(&response["output"])) {
        let text = ["/content/0/text", "/arguments", "/input"].iter().find_map(|place| item.pointer(place)).unwrap();
        assert_eq!(*text, String::from_iter(group.iter().filter_map(|event| event["delta"].as_str())));
        assert_eq!(group[group.len() - 1]["item"], *item);
    }
    response.clone()
}

/// Asks with and without streaming, which must give the same but for the ids and the time.
#[track_caller]
fn response(server: &Client, body: &Value) -> Value {
    let [whole, streamed] =
        [server.post(RESPONSES, body).json(), joined(&server.events(RESPONSES, body))].map(|mut response| {
            assert!(
                response["id"].take().as_str().unwrap().starts_with("resp_") && response["created_at"].take().is_u64()
            );
            for item in response["output"].as_array_mut().unwrap() {
                item.as_object_mut().unwrap().retain(|name, _| !name.ends_with("id"));
            }
            response
        });
    assert_eq!(whole, streamed);
    whole
}

#[test]
fn a_response_has_the_text_and_the_counts_of_the_same_chat_completion() {
    let server = serve("qwen3", "");
    let sampling = json!({"temperature": 0.9, "top_k": 20, "ignore_eos": true});
    let chat = server.post(CHAT, &request(sampling.clone())).json();
    let cut = response(&server, &with(&hello(sampling), json!({"max_output_tokens": 8, "metadata": {"a": "b"}})));
    let part = json!({"type": "output_text", "text": chat["choices"][0]["message"]["content"], "annotations": [], "logprobs": []});
    let expected = json!({
        "object": "response", "status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"},
        "output": [{"type": "message", "status": "incomplete", "role": "assistant", "content": [part]}],
        "usage": {
            "input_tokens": chat["usage"]["prompt_tokens"], "output_tokens": 8,
            "total_tokens": chat["usage"]["total_tokens"],
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
        "metadata": {"a": "b"}, "temperature": 0.9, "tools": [], "tool_choice": "auto", "store": false,
    });
    assert_eq!(with(&cut, expected), cut);
}

#[test]
fn the_text_follows_its_format() {
    let format = json!({"type": "json_schema", "name": "place", "schema": schema(), "strict": true});
    let response = response(&serve("qwen3", ""), &hello(json!({"text": {"format": format}})));
    let text = response["output"][0]["content"][0]["text"].as_str().unwrap();
    assert_eq!(text.parse::<Value>().unwrap(), json!({"city": "Cusco \"é\""}));
    assert_eq!([&response["status"], &response["incomplete_details"]], [&json!("completed"), &Value::Null]);
}

#[test]
fn reasoning_comes_before_a_forced_call_that_has_the_clients_name_for_the_tool() {
    let server = serve_agent();
    let weather = json!({"type": "function", "name": "weather", "parameters": schema()});
    let tools = json!([{"type": "namespace", "name": "sky", "tools": [weather]}, {"type": "custom", "name": "patch"}]);
    let body = hello(json!({"tools": tools, "parallel_tool_calls": false, "reasoning_budget_tokens": 5}));

    let called = response(&server, &with(&body, json!({"tool_choice": {"type": "function", "name": "weather"}})));
    let [reasoning, call] = items(&called["output"]) else { panic!("{called}") };
    assert_eq!(reasoning["content"][0]["type"], "reasoning_text");
    assert_ne!(called["usage"]["output_tokens_details"]["reasoning_tokens"], 0);
    assert_eq!([&call["type"], &call["namespace"], &call["name"]], ["function_call", "sky", "weather"]);
    assert_eq!(call["arguments"].as_str().unwrap().parse::<Value>().unwrap(), json!({"city": "Cusco \"é\""}));

    let custom = json!({"tool_choice": {"type": "custom", "name": "patch"}, "reasoning": {"effort": "none"}});
    let called = response(&server, &with(&body, custom));
    assert_eq!(column(&called["output"], "type"), json!(["custom_tool_call"]));
    assert_ne!(called["output"][0]["input"], "");
}

#[test]
fn allowed_tools_limit_the_calls_and_leave_the_prompt_as_it_is() {
    let server = serve_agent();
    let tools = ["time", "weather"].map(|name| json!({"type": "function", "name": name, "parameters": schema()}));
    let body = hello(json!({"tools": tools, "parallel_tool_calls": false, "reasoning": {"effort": "none"}}));
    let len = &server.post("/v1/responses/input_tokens", &body).json()["input_tokens"];
    for name in ["time", "weather"] {
        let choice =
            json!({"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": name}]});
        let called = response(&server, &with(&body, json!({"tool_choice": choice})));
        assert_eq!([&column(&called["output"], "name"), &called["usage"]["input_tokens"]], [&json!([name]), len]);
        assert_eq!(called["tools"][0], with(&tools[0], json!({"strict": null})));
    }
}

#[test]
fn a_stream_that_fails_ends_with_an_error_and_a_failed_response() {
    let events = serve("qwen3", "").events(RESPONSES, &hello(doomed()));
    assert_eq!(column(&json!(events), "sequence_number"), Value::from_iter(0..events.len()));
    let [created, .., delta, error, failed] = &events[..] else { panic!("{events:?}") };
    assert_eq!([&delta["delta"], &error["type"], &failed["type"]], ["a", "error", "response.failed"]);
    assert_eq!(
        [&failed["response"]["id"], &failed["response"]["error"]],
        [&created["response"]["id"], &error["error"]]
    );
    assert!(error["message"].is_string() && failed["response"]["status"] == "failed");
}
