//! Faults have Anthropic's shape, and name the client's own fields.

use serde_json::json;

use super::{COUNT, MESSAGES, doomed};
use crate::serve::client::column;
use crate::serve::process::serve;
use crate::serve::requests::request;

const INVALID: &str = "invalid_request_error";

#[test]
fn a_bad_field_is_named() {
    let server = serve("qwen3", "");
    let saying = |block| json!({"system": "Hi", "messages": [{"role": "user", "content": [block]}]});
    let pdf =
        json!({"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBE"}});
    let search = json!([{"type": "web_search_20250305", "name": "web_search"}]);
    let cases = [
        (json!({"messages": []}), "messages: "),
        (json!({"messages": [{"role": "tool", "content": "a"}]}), "messages[0].role: "),
        (json!({"messages": [{"role": "user"}]}), "messages[0].content: "),
        (json!({"system": 7}), "system: "),
        (saying(json!({"type": "text"})), "messages[0].content[0].text: "),
        (saying(json!({"type": "tool_result"})), "messages[0].content[0].tool_use_id: "),
        (saying(json!({"type": "container_upload"})), "messages[0].content[0]: the type \"container_upload\""),
        (saying(json!({"type": "image", "source": {"type": "base64", "data": "AAAA"}})), "messages[0].content[0]: "),
        (saying(pdf), "messages[0].content[0]: a PDF"),
        (json!({"tools": [{"name": "f", "input_schema": 7}]}), "tools[0].input_schema: "),
        (json!({"tools": search, "tool_choice": {"type": "any"}}), "tools[0]: the type \"web_search_20250305\""),
        (json!({"tools": search, "tool_choice": {"type": "tool", "name": "web_search"}}), "tools[0]: the type"),
        (json!({"tools": [{"name": "f"}], "tool_choice": {"type": "tool", "name": "g"}}), "tool_choice: "),
        (json!({"tools": [search[0], {"name": "a b"}]}), "tools[1]: name must"),
        (json!({"tool_choice": {"type": "any"}}), "tool_choice: "),
        (json!({"thinking": {"type": "enabled", "budget_tokens": -1}}), "thinking.budget_tokens: "),
        (json!({"stop_sequences": vec!["a"; 257]}), "stop_sequences: "),
        (json!({"output_config": {"format": {"schema": {"type": "nothing"}}}}), "output_config.format: "),
        (json!({"mcp_servers": [{"name": "a"}]}), "mcp_servers: "),
        (json!({"lora": [{"id": 0, "scale": 1}]}), "lora[0].id: "),
    ];
    for (fields, start) in cases {
        let message = server.post(MESSAGES, &request(fields)).refused_as(400, INVALID, &[]);
        assert!(message.starts_with(start), "{start} in {message}");
    }
}

#[test]
fn a_prompt_past_the_context_is_refused_in_anthropics_words_and_can_be_counted() {
    let server = serve("qwen3", "-c 32");
    let body = request(json!({"system": "1".repeat(40)}));
    let count = &server.post(COUNT, &body).json()["input_tokens"];
    server.post(MESSAGES, &body).refused_as(
        400,
        INVALID,
        &[&format!("prompt is too long: {count} tokens > 32 maximum")],
    );
}

#[test]
fn every_layer_refuses_in_the_same_shape() {
    let server = serve("qwen3", "--api-key secret --api-prefix /llm --cors-origins https://app.example");
    let (key, page) = (("x-api-key", "secret"), ("origin", "https://app.example"));
    let body = request(json!({})).to_string();
    for route in [MESSAGES, COUNT] {
        server.send("POST", route, &[key, page, ("anthropic-version", "2023-06-01")], &body).json();
        let unknown = server.send("POST", route, &[("x-api-key", "other"), page], &body);
        unknown.refused_as(401, "authentication_error", &[]);
        assert_eq!(unknown.header("access-control-allow-origin"), Some(page.1));
        server.send("POST", route, &[key, ("origin", "https://other.example")], &body).refused_as(
            403,
            "permission_error",
            &[],
        );
        server.send("GET", route, &[key], ()).refused_as(405, INVALID, &[]);
        server.send("POST", route, &[key], "{").refused_as(400, INVALID, &["JSON"]);
    }
    server.send("POST", MESSAGES, &[key], " ".repeat((16 << 20) + 1)).refused_as(413, "request_too_large", &["16 MiB"]);
    let headers = "x-api-key,anthropic-version,anthropic-dangerous-direct-browser-access";
    let wishes = [page, ("access-control-request-method", "POST"), ("access-control-request-headers", headers)];
    assert_eq!(server.send("OPTIONS", MESSAGES, &wishes, ()).header("access-control-allow-headers"), Some(headers));
}

#[test]
fn a_stream_that_fails_ends_with_an_error_event() {
    let events = serve("qwen3", "").events(MESSAGES, &request(doomed()));
    let expected = json!(["message_start", "content_block_start", "content_block_delta", "error"]);
    assert_eq!(column(&json!(events), "type"), expected);
    assert!(events[3]["error"]["type"] == INVALID && events[3]["error"]["message"].is_string(), "{}", events[3]);
}
