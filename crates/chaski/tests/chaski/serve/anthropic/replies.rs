//! What the client gets.

use serde_json::{Value, json};

use super::{MESSAGES, schema, serve_agent};
use crate::serve::client::{Client, column, items, with};
use crate::serve::process::serve;
use crate::serve::requests::{CHAT, request, saying};

/// Joins a stream as Anthropic's libraries do.
fn joined(events: &[Value]) -> Value {
    let [start, growth @ .., end, stop] = events else { panic!("{events:?}") };
    assert_eq!([&start["type"], &end["type"], &stop["type"]], ["message_start", "message_delta", "message_stop"]);
    let (mut blocks, mut open, mut json) = (Vec::new(), None, String::new());
    for event in growth {
        assert_eq!(event["index"], blocks.len());
        match event["type"].as_str().unwrap() {
            "content_block_start" => assert_eq!(open.replace(event["content_block"].clone()), None),
            "content_block_delta" => {
                let (name, more) = event["delta"].as_object().unwrap().iter().next_back().unwrap();
                let (block, more) = (open.as_mut().unwrap(), more.as_str().unwrap());
                match &**name {
                    "partial_json" => json += more,
                    _ => block[name] = format!("{}{more}", block[name].as_str().unwrap()).into(),
                }
            }
            _ => blocks.push(match std::mem::take(&mut json) {
                json if json.is_empty() => open.take().unwrap(),
                json => with(&open.take().unwrap(), json!({"input": json.parse::<Value>().unwrap()})),
            }),
        }
    }
    assert_eq!(open, None);
    with(&with(&start["message"], end["delta"].clone()), json!({"content": blocks, "usage": end["usage"]}))
}

/// Asks with and without streaming, which must give the same but for the ids.
#[track_caller]
fn message(server: &Client, body: &Value) -> Value {
    let body = with(body, json!({"cache_prompt": false}));
    let [whole, streamed] =
        [server.post(MESSAGES, &body).json(), joined(&server.events(MESSAGES, &body))].map(|mut message| {
            assert!(message["id"].take().as_str().unwrap().starts_with("msg_"));
            let ids = message["content"].as_array_mut().unwrap().iter_mut().filter_map(|block| block.get_mut("id"));
            ids.for_each(|id| assert_ne!(id.take().as_str().unwrap(), ""));
            message
        });
    assert_eq!(whole, streamed);
    whole
}

#[test]
fn a_message_has_the_text_and_the_counts_of_the_same_chat_completion() {
    let server = serve("qwen3", "--alias tiny");
    let body = request(json!({"temperature": 0.9, "top_k": 20, "min_p": 0.01}));
    let chat = server.post(CHAT, &body).json();
    let expected = json!({
        "id": null, "type": "message", "role": "assistant", "model": "tiny",
        "content": [{"type": "text", "text": chat["choices"][0]["message"]["content"]}],
        "stop_reason": "max_tokens", "stop_sequence": null,
        "usage": {
            "input_tokens": chat["usage"]["prompt_tokens"], "output_tokens": 8,
            "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0,
            "output_tokens_details": {"thinking_tokens": 0},
        },
    });
    assert_eq!(message(&server, &body), expected);
    assert_eq!(message(&server, &with(&body, json!({"n": 3, "seed": 9, "extra_params": {"seed": 1}}))), expected);
}

#[test]
fn a_message_tells_why_it_ended() {
    let server = serve("qwen3", "");
    let ending = |fields| {
        let message = message(&server, &saying("one two", fields));
        json!([column(&message["content"], "text"), message["stop_reason"], message["stop_sequence"]])
    };
    assert_eq!(ending(json!({})), json!([["one two"], "end_turn", null]));
    assert_eq!(ending(json!({"stop_sequences": ["x", "tw"]})), json!([["one "], "stop_sequence", "tw"]));
    assert_eq!(ending(json!({"max_tokens": 0})), json!([[], "max_tokens", null]));

    let server = serve("qwen3", "-c 32");
    let room = 32 - server.cache_chat(json!({}));
    let reason = |limit| message(&server, &request(json!({"max_tokens": limit})))["stop_reason"].take();
    assert_eq!([room, room + 1].map(reason), ["max_tokens", "model_context_window_exceeded"]);
}

#[test]
fn the_text_follows_the_output_format() {
    let (server, format) = (serve("qwen3", ""), json!({"type": "json_schema", "schema": schema()}));
    for fields in [json!({"output_config": {"format": format}}), json!({"output_format": format})] {
        let message = message(&server, &with(&request(json!({"max_tokens": 200, "ignore_eos": false})), fields));
        let text = message["content"][0]["text"].as_str().unwrap();
        assert_eq!(text.parse::<Value>().unwrap(), json!({"city": "Cusco \"é\""}));
    }
}

#[test]
fn thinking_within_its_budget_comes_before_a_forced_call() {
    let server = serve_agent();
    let tools = ["time", "weather"].map(|name| json!({"name": name, "input_schema": schema()}));
    let body = request(json!({"tools": tools, "max_tokens": 300, "ignore_eos": false}));
    let ask = |choice, thinking| {
        let choice = with(&choice, json!({"disable_parallel_tool_use": true}));
        message(&server, &with(&body, json!({"tool_choice": choice, "thinking": thinking})))
    };
    let named = ask(json!({"type": "tool", "name": "weather"}), json!({"type": "enabled", "budget_tokens": 5}));
    let [thinking, call] = items(&named["content"]) else { panic!("{named}") };
    assert!(thinking["type"] == "thinking" && thinking["thinking"] != "" && thinking["signature"] != "");
    assert_eq!(*call, json!({"type": "tool_use", "id": null, "name": "weather", "input": {"city": "Cusco \"é\""}}));
    assert_eq!(named["stop_reason"], "tool_use");

    let any = ask(json!({"type": "any"}), json!({"type": "disabled"}));
    assert_eq!(column(&any["content"], "type"), json!(["tool_use"]));
    let none =
        with(&saying("No", body.clone()), json!({"tool_choice": {"type": "none"}, "thinking": {"type": "disabled"}}));
    assert_eq!(message(&server, &none)["content"], json!([{"type": "text", "text": "No"}]));
}
