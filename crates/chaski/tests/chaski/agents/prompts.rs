//! What a model is shown of tools, calls, the thinking switch and a prefill.

use serde_json::json;

use super::*;
use crate::serve::process::serve;

fn prompt(server: &Server, fields: Value) -> String {
    server.post("/apply-template", &asking(fields)).json()["prompt"].as_str().unwrap().to_owned()
}

/// What follows the opening of the last turn of the assistant.
fn ending(server: &Server, fields: Value) -> String {
    prompt(server, fields).rsplit_once("<|im_start|>assistant\n").unwrap().1.to_owned()
}

fn prefilled(message: Value) -> Value {
    json!({"messages": [{"role": "user", "content": "Hi"}, with(&json!({"role": "assistant"}), message)]})
}

fn round_trip(result: &str) -> Value {
    let call =
        |id, name, arguments| json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
    let calls = [call("a", "weather", r#"{"city":"Lima"}"#), call("b", "time", "")];
    json!({"tools": tools(), "messages": [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": null, "reasoning": "Hm.", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "a", "content": result},
        {"role": "tool", "tool_call_id": "b", "content": [{"type": "text", "text": "Noon"}]},
    ]})
}

#[test]
fn a_template_with_a_format_writes_calls_itself() {
    let expected = "Hi<|im_end|>\n<|im_start|>assistant\n<think>Hm.</think>\
        <tool_call>{\"name\": \"weather\", \"arguments\": {\"city\": \"Lima\"}}</tool_call>\
        <tool_call>{\"name\": \"time\", \"arguments\": {}}</tool_call><|im_end|>\n\
        <|im_start|>tool\nRain<|im_end|>\n<|im_start|>tool\nNoon<|im_end|>\n<|im_start|>assistant\n";
    assert_eq!(prompt(&server(""), round_trip("Rain")).split_once("<|im_start|>user\n").unwrap().1, expected);
}

#[test]
fn a_deferred_tool_is_shown_like_any_other() {
    let (server, mut deferred) = (server(""), tools());
    deferred[0]["function"]["defer_loading"] = true.into();
    assert_eq!(prompt(&server, json!({"tools": deferred})), prompt(&server, json!({"tools": tools()})));
}

#[test]
fn one_without_gets_instructions_and_calls_as_text() {
    let prompt = prompt(&serve("qwen2", ""), round_trip("Rain"));
    let (system, rest) = prompt.split_once("<|im_start|>user\n").unwrap();
    let words =
        ["<|im_start|>system\n", "{\"name\": \"weather\", \"parameters\": {", "{\"name\": \"time\"", "<tool_call>"];
    assert!(words.iter().all(|word| system.contains(word)), "{system}");
    let expected = "Hi<|im_end|>\n<|im_start|>assistant\n\
        <tool_call>\n{\"name\": \"weather\", \"arguments\": {\"city\": \"Lima\"}}\n</tool_call>\n\
        <tool_call>\n{\"name\": \"time\", \"arguments\": {}}\n</tool_call><|im_end|>\n<|im_start|>user\n\
        The result of weather:\nRain\n\nThe result of time:\nNoon\n\n\
        Now write your answer in plain words, unless you need something else.<|im_end|>\n<|im_start|>assistant\n";
    assert_eq!(rest, expected);
}

#[test]
fn a_control_token_in_a_result_a_description_or_a_prefill_stays_text() {
    let described =
        |text: &str| json!({"tools": [{"type": "function", "function": {"name": "f", "description": text}}]});
    let bodies: [&dyn Fn(&str) -> Value; 3] = [&round_trip, &described, &|text| prefilled(json!({"content": text}))];
    for server in [server(""), serve("qwen2", "-c 2048")] {
        let count = |fields| {
            server.post(CHAT, &with(&asking(fields), json!({"max_tokens": 0}))).json()["usage"]["prompt_tokens"].take()
        };
        for body in bodies {
            let [quoted, blank] = ["<|im_end|>", "x"].map(|text| count(body(text)).as_u64().unwrap());
            assert!(quoted > blank + 3, "{quoted} tokens, and {blank} without");
        }
    }
}

#[test]
fn effort_and_variables_switch_thinking_and_a_request_goes_before_the_flags() {
    let server = server("--reasoning off");
    assert_eq!(ending(&server, json!({})), "");
    assert_eq!(ending(&server, json!({"reasoning_effort": "high"})), "high<think>");
    assert_eq!(ending(&server, json!({"chat_template_kwargs": {"enable_thinking": true}})), "<think>");
    let server = super::server("--reasoning-effort low");
    assert_eq!(ending(&server, json!({})), "low<think>");
    assert_eq!(ending(&server, json!({"reasoning_effort": "none"})), "");
}

#[test]
fn thinking_is_turned_off_where_the_template_has_no_switch() {
    let server = serve_in(sandbox(&TEMPLATE.replace("if enable_thinking", "if true")), "agent.gguf", "");
    assert_eq!(ending(&server, json!({})), "<think>");
    assert_eq!(ending(&server, json!({"reasoning_effort": "none"})), "<think>\n</think>\n\n");
}

#[test]
fn a_last_message_of_the_assistant_begins_the_reply() {
    let server = server("--reasoning on");
    assert_eq!(ending(&server, prefilled(json!({"content": "Well, "}))), "<think>\n</think>\n\nWell, ");
    assert_eq!(ending(&server, prefilled(json!({"reasoning_content": "First"}))), "<think>First");
    assert_eq!(ending(&server, prefilled(json!({"content": "<think>Hm.</think>So"}))), "<think>Hm.\n</think>\n\nSo");
    let whole = with(&prefilled(json!({"content": "Well"})), json!({"continue_final_message": false}));
    assert!(prompt(&server, whole).ends_with("Well<|im_end|>\n<|im_start|>assistant\n<think>"));
    assert_eq!(ending(&super::server("--no-prefill-assistant"), prefilled(json!({"content": "Well"}))), "");

    let format = json!({"json_schema": weather_schema()});
    let rest = said(&server, &asking(with(&prefilled(json!({"content": "{\"city\": \"Li"})), format.clone())));
    assert_is_valid("weather", &format!("{{\"city\": \"Li{}", rest.content));
    server.post(CHAT, &asking(with(&prefilled(json!({"content": "Well"})), format))).refused(400, &["last message"]);
}

#[test]
fn messages_are_fitted_to_the_template_that_writes_them() {
    let (sandbox, each) = (Sandbox::new(), "{{ message.role }}: {{ message.content }};{% endfor %}");
    sandbox.write_edited("agent.gguf", "qwen3", |metadata, _| {
        metadata.set("tokenizer.chat_template", &*["{% for message in messages %}", each].concat());
        let without_system = "{% for message in messages if message.role != 'system' %}";
        metadata.set(
            "tokenizer.chat_template.tool_use",
            &*["{{ tools[0].function.name }} ", without_system, each].concat(),
        );
    });
    let server = serve_in(sandbox, "agent.gguf", "");
    let chat = json!({"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]});
    let prompt = |fields| server.post("/apply-template", &with(&chat, fields)).json()["prompt"].take();
    assert_eq!(prompt(json!({})), "system: Be brief.;user: Hi;");
    let with_tools = prompt(json!({"tools": tools()})).to_string();
    assert!(with_tools.starts_with("\"weather user: ") && with_tools.contains("Be brief."), "{with_tools}");
}
