//! What the model reads.

use serde_json::{Value, json};

use super::{COUNT, MESSAGES, TEMPLATE, schema, serve_agent, serve_template, serve_vision};
use crate::serve::client::{Client, with};

/// All of the prompt but its last token comes from the cache only if it is the chat's, token for token.
#[track_caller]
fn assert_same_prompt(server: &Client, body: Value, chat: Value) {
    let len = server.cache_chat(chat);
    assert_eq!(server.post(COUNT, &body).json(), json!({"input_tokens": len}));
    let usage = &server.post(&format!("{MESSAGES}?beta=true"), &with(&body, json!({"max_tokens": 1}))).json()["usage"];
    assert_eq!([&usage["cache_read_input_tokens"], &usage["input_tokens"]], [len - 1, 1]);
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}})
}

#[test]
fn an_agents_request_is_the_chat_that_it_means() {
    let use_of = |id| json!({"type": "tool_use", "id": id, "name": "weather", "input": {"city": id}});
    let notes = json!({"type": "document", "title": "Notes", "source": {"type": "text", "data": "Dry season"}});
    let body = json!({
        "system": [text("x-anthropic-billing-header: cc_version=2.1; cch=a5145;"), text("One"), text("Two")],
        "messages": [
            {"role": "user", "content": [notes, text("Weather"), text("?")]},
            {"role": "user", "content": "Quick"},
            {"role": "assistant", "content": [
                {"type": "thinking", "thinking": "Hm", "signature": "ErUB"},
                {"type": "redacted_thinking", "data": "ErUB"},
                {"type": "thinking", "thinking": "", "signature": "Y2hhc2tpOkht"},
                text("Wait"), use_of("a"), use_of("b"),
            ]},
            {"role": "user", "content": [
                text("Thanks"),
                {"type": "tool_result", "tool_use_id": "a", "content": [text("Sun"), text("Wind")]},
                {"type": "tool_result", "tool_use_id": "b", "content": "No such city", "is_error": true},
            ]},
            {"role": "system", "content": [text("Be brief")]},
        ],
        "tools": [
            {"type": "web_search_20250305", "name": "web_search"},
            {"name": "weather", "description": "Looks", "input_schema": schema()},
        ],
        "metadata": {"user_id": "7"}, "thinking": {"type": "adaptive"}, "output_config": {"effort": "high"},
        "context_management": {"edits": []},
    });
    let call = |id| {
        let function = json!({"name": "weather", "arguments": json!({"city": id}).to_string()});
        json!({"id": id, "type": "function", "function": function})
    };
    let chat = json!({
        "messages": [
            {"role": "system", "content": "One\n\nTwo"},
            {"role": "user", "content": "Notes\n\nDry season\n\nWeather?\n\nQuick"},
            {"role": "assistant", "reasoning_content": "Hm\n\nHm", "content": "Wait", "tool_calls": [call("a"), call("b")]},
            {"role": "tool", "tool_call_id": "a", "content": "Sun\n\nWind"},
            {"role": "tool", "tool_call_id": "b", "content": "Error: No such city"},
            {"role": "user", "content": "Thanks"},
            {"role": "system", "content": "Be brief"},
        ],
        "tools": [{"type": "function", "function": {"name": "weather", "description": "Looks", "parameters": schema()}}],
        "reasoning_effort": "high",
    });
    assert_same_prompt(&serve_agent(), body, chat);
}

#[test]
fn a_late_system_message_is_the_users_if_the_template_refuses_or_drops_it() {
    let each = "{% for message in messages %}{% if message.role == 'system' and not loop.first %}LOSE\
        {% else %}<|im_start|>{{ message.role }} {{ message.content }}{% endif %}{% endfor %}";
    for loss in ["", "{{ raise_exception('it must come first') }}"] {
        let body = json!({"messages": [{"role": "user", "content": "Hi"}, {"role": "system", "content": "Be brief"}]});
        let chat = json!({"messages": [{"role": "user", "content": "Hi\n\nBe brief"}]});
        assert_same_prompt(&serve_template(&each.replace("LOSE", loss)), body, chat);
    }
}

#[test]
fn a_template_without_a_system_role_or_a_user_after_a_result_still_gets_their_text() {
    let rules = "{% for message in messages %}{% if message.role == 'system' or message.role == 'user' \
        and not loop.first and messages[loop.index0 - 1].role == 'tool' %}{{ raise_exception('no') }}{% endif %}{% endfor %}";
    let body = json!({"system": "Be brief", "messages": [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "Sun"}, text("Go on")]},
    ]});
    let chat = json!({"messages": [
        {"role": "user", "content": "Be brief\n\nHi"},
        {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "a", "content": "Sun\n\nGo on"},
    ]});
    assert_same_prompt(&serve_template(&[rules, TEMPLATE].concat()), body, chat);
}

#[test]
fn thinking_is_switched_and_a_last_message_of_the_assistant_is_continued() {
    let server = serve_agent();
    let hello = json!({"messages": [{"role": "user", "content": "Hello"}]});
    for (kind, is_on) in [("enabled", true), ("disabled", false)] {
        let chat = with(&hello, json!({"chat_template_kwargs": {"enable_thinking": is_on}}));
        let switched = with(&hello, json!({"thinking": {"type": kind}}));
        let len = server.cache_chat(with(&chat, if is_on { json!({}) } else { json!({"reasoning_effort": "none"}) }));
        assert_eq!(server.post(COUNT, &switched).json()["input_tokens"], len);
        assert_same_prompt(&server, chat.clone(), chat);
    }
    let begun = json!({"messages": [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Well"}]});
    assert_same_prompt(&server, begun.clone(), begun);
}

#[test]
fn images_of_the_user_and_of_tools_are_seen_and_counted() {
    let (server, picture) = serve_vision();
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": picture}});
    let body = json!({"messages": [
        {"role": "user", "content": [image, text("What?")]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "zoom", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": [text("Here"), image]}]},
    ]});
    let image = json!({"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{picture}")}});
    let call = json!({"id": "a", "type": "function", "function": {"name": "zoom", "arguments": "{}"}});
    let chat = json!({"messages": [
        {"role": "user", "content": [image, text("What?")]},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": [text("Here"), image]},
    ]});
    assert_same_prompt(&server, body.clone(), chat);

    let mut damaged = with(&body, json!({"system": "Look"}));
    damaged["messages"][2]["content"][0]["content"][1]["source"]["data"] = "AAAA".into();
    for route in [MESSAGES, COUNT] {
        server.post(route, &damaged).refused_as(400, "invalid_request_error", &["messages[2].content[0].content[1]: "]);
    }
    damaged["messages"][0]["content"][0]["source"] = json!({"type": "url", "url": format!("{}/health", server.url)});
    server.post(MESSAGES, &damaged).refused_as(
        400,
        "invalid_request_error",
        &["messages[0].content[0]: ", "--media-urls"],
    );
}
