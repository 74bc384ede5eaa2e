//! What the model reads, and what is refused.

use serde_json::{Value, json};

use super::RESPONSES;
use crate::serve::anthropic::{schema, serve_agent, serve_vision};
use crate::serve::client::{Client, with};
use crate::serve::process::serve;

/// All of the prompt but its last token comes from the cache only if it is the chat's, token for token.
#[track_caller]
fn assert_same_prompt(server: &Client, body: Value, chat: Value) {
    let len = server.cache_chat(chat);
    assert_eq!(server.post("/v1/responses/input_tokens", &body).json()["input_tokens"], len);
    let usage = &server.post(RESPONSES, &with(&body, json!({"max_output_tokens": 1}))).json()["usage"];
    assert_eq!([&usage["input_tokens_details"]["cached_tokens"], &usage["input_tokens"]], [len - 1, len]);
}

fn function(name: &str, description: &str, parameters: Value) -> Value {
    json!({"type": "function", "function": {"name": name, "description": description, "parameters": parameters}})
}

fn call(id: &str, name: &str, arguments: Value) -> Value {
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments.to_string()}})
}

#[test]
fn an_agents_request_is_the_chat_that_it_means() {
    let text = |kind, text| json!([{"type": kind, "text": text}]);
    let weather = json!({"type": "function", "name": "weather", "description": "Looks", "parameters": schema()});
    let body = json!({
        "instructions": "One",
        "input": [
            {"type": "message", "role": "developer", "content": text("input_text", "Two")},
            {"type": "message", "role": "user", "content": text("input_text", "Context")},
            {"role": "user", "content": "Weather?"},
            {"type": "reasoning", "summary": text("summary_text", "Short"), "content": text("reasoning_text", "Long")},
            {"type": "reasoning", "summary": [], "content": null, "encrypted_content": "Y2hhc2tpOkht"},
            {"type": "reasoning", "summary": text("summary_text", "Short"), "encrypted_content": "gAAAAABo"},
            {"type": "web_search_call", "id": "ws_1", "status": "completed"},
            {"type": "message", "role": "assistant", "content": text("output_text", "Wait"), "phase": "commentary"},
            {"type": "function_call", "call_id": "a", "namespace": "sky", "name": "weather", "arguments": "{\"city\":1}"},
            {"type": "custom_tool_call", "call_id": "b", "name": "patch", "input": "+ a\n"},
            {"type": "function_call_output", "call_id": "a", "output": "Sun"},
            {"type": "custom_tool_call_output", "call_id": "b", "output": text("input_text", "Done")},
            {"role": "developer", "content": "Be brief"},
        ],
        "tools": [
            {"type": "web_search"},
            {"type": "namespace", "name": "sky", "description": "", "tools": [weather]},
            {"type": "custom", "name": "patch", "format": {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"}},
        ],
        "tool_choice": "auto", "parallel_tool_calls": true, "store": false, "include": ["reasoning.encrypted_content"],
        "reasoning": {"effort": "low", "summary": "auto"}, "prompt_cache_key": "7", "text": {"verbosity": "low"},
        "previous_response_id": null,
    });
    let input = json!({"type": "string", "description": "Plain text that follows this grammar:\nstart: /.+/"});
    let patch =
        json!({"type": "object", "properties": {"input": input}, "required": ["input"], "additionalProperties": false});
    let calls = [call("a", "sky__weather", json!({"city": 1})), call("b", "patch", json!({"input": "+ a\n"}))];
    let chat = json!({
        "messages": [
            {"role": "system", "content": "One\n\nTwo"},
            {"role": "user", "content": "Context\n\nWeather?"},
            {"role": "assistant", "reasoning_content": "Long\n\nHm\n\nShort", "content": "Wait", "tool_calls": calls},
            {"role": "tool", "tool_call_id": "a", "content": "Sun"},
            {"role": "tool", "tool_call_id": "b", "content": "Done"},
            {"role": "system", "content": "Be brief"},
        ],
        "tools": [function("sky__weather", "Looks", schema()), function("patch", "", patch)],
        "reasoning_effort": "low",
    });
    assert_same_prompt(&serve_agent(), body, chat);
}

#[test]
fn an_image_is_seen_and_one_that_is_damaged_is_named() {
    let (server, picture) = serve_vision();
    let body = |url: &str| {
        let content = json!([{"type": "input_text", "text": "What?"}, {"type": "input_image", "image_url": url}]);
        json!({"instructions": "Look", "input": [{"role": "user", "content": content}]})
    };
    let url = format!("data:image/png;base64,{picture}");
    let content = json!([{"type": "text", "text": "What?"}, {"type": "image_url", "image_url": url}]);
    let chat = json!({"messages": [{"role": "system", "content": "Look"}, {"role": "user", "content": content}]});
    assert_same_prompt(&server, body(&url), chat);
    for url in ["data:image/png;base64,AAAA", &format!("{}/health", server.url)] {
        assert_eq!(server.post(RESPONSES, &body(url)).refused(400, &[])["param"], "input[0].content[1]");
    }
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let server = serve("qwen3", "");
    let saying = |part| json!({"input": [{"role": "user", "content": [part]}]});
    let cases = [
        (json!({"input": null}), "input", "give"),
        (json!({"previous_response_id": "resp_1"}), "previous_response_id", "stores nothing"),
        (json!({"conversation": {"id": "conv_1"}}), "conversation", "stores nothing"),
        (json!({"background": true}), "background", "stores nothing"),
        (json!({"top_logprobs": 2}), "top_logprobs", "/v1/chat/completions"),
        (json!({"input": [{"type": "item_reference", "id": "msg_1"}]}), "input[0]", "item_reference"),
        (json!({"input": [{"type": "function_call", "name": "f", "arguments": ""}]}), "input[0].call_id", "missing"),
        (saying(json!({"type": "input_file", "file_data": "JVBE"})), "input[0].content[0]", "PDF"),
        (saying(json!({"type": "input_image", "file_id": "file_1"})), "input[0].content[0]", "file_id"),
        (json!({"tools": [{"type": "web_search"}], "tool_choice": "required"}), "tools[0]", "web_search"),
        (json!({"tool_choice": {"type": "file_search"}}), "tool_choice", "file_search"),
        (json!({"tool_choice": {"type": "function", "name": "f"}}), "tool_choice", "no tool"),
        (json!({"tools": [{"type": "web_search"}, {"type": "custom", "name": "a b"}]}), "tools[1]", ": name must"),
        (json!({"max_output_tokens": -2}), "max_output_tokens", "-2"),
        (json!({"text": {"format": {"type": "yaml"}}}), "text.format", "yaml"),
        (json!({"text": {"format": {"type": "json_schema", "schema": {"type": "nothing"}}}}), "text.format", "nothing"),
    ];
    for (fields, param, word) in cases {
        let error = server.post(RESPONSES, &with(&json!({"input": "Hello"}), fields)).refused(400, &[param, word]);
        assert_eq!(error["param"], param);
    }
}
