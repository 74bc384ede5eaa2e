//! Rendering, against Python's Jinja.

use chaski_text::{CHATML, Chat, ChatTemplate, Error, Result, Tokenizer};
use serde_json::{Value, json};

use crate::*;

/// Renders a case of tools/render_templates.py.
fn render(case: &Value, tokenizer: &Tokenizer) -> Result<String> {
    let given = &case["variables"];
    let mut variables = given.as_object().cloned().unwrap_or_default();
    variables.retain(|name, _| !["bos_token", "eos_token"].contains(&name.as_str()));
    let chat = Chat {
        messages: given["messages"].as_array().cloned().unwrap_or_default(),
        tools: given["tools"].as_array().cloned(),
        add_generation_prompt: given["add_generation_prompt"] == true,
        variables,
        now: case["now"].as_i64().unwrap_or(0),
    };
    ChatTemplate::new(case["source"].as_str().unwrap(), tokenizer)?.render(&chat)
}

fn check(cases: &Value) {
    let tokenizer = tokenizer(LLAMA);
    let mut faults = Vec::new();
    for case in cases.as_array().unwrap() {
        let (found, expected) = (render(case, &tokenizer), case["expected"].as_str());
        if found.as_deref().ok() != expected {
            let name = case.get("name").unwrap_or(&case["source"]);
            faults.push(format!("{name}\n   found {found:?}\nexpected {expected:?}"));
        }
    }
    assert!(faults.is_empty(), "{} differ:\n{}", faults.len(), faults.join("\n"));
}

#[test]
fn each_feature_renders_as_in_jinja() {
    check(&read_json("templates/cases.json"));
}

fn chats() -> Vec<(&'static str, Value)> {
    let say = |role: &str, content: &str| json!({"role": role, "content": content});
    let (system, user) = (say("system", "Be brief.\n"), say("user", " Où est <b>\"Lima\"</b> & why's that? "));
    let (reply, thought) = (say("assistant", "In Peru."), say("assistant", "<think>\nHm.\n</think>\n\nIn Peru."));
    let tools = json!([{"type": "function", "function": {
        "name": "weather", "description": "Today's weather in °C, for <city>.",
        "parameters": {"type": "object", "required": ["city"], "properties": {
            "city": {"type": "string", "description": "Its \"name\"", "enum": ["Lima", "Cusco"]},
            "hours": {"type": "array", "description": "When", "items": {"type": "integer"}},
            "margin": {"type": "number", "description": "How close", "default": 0.5},
        }},
    }}]);
    let call = json!({"role": "assistant", "content": "", "tool_calls": [{
        "id": "call12345", "type": "function",
        "function": {"name": "weather", "arguments": {"city": "Lima", "hours": [9, 12], "margin": 1.0, "wet": false}},
    }]});
    let result = json!({"role": "tool", "tool_call_id": "call12345", "name": "weather", "content": "{\"c\": 19}"});
    vec![
        ("one turn", json!({"messages": [user]})),
        ("system", json!({"messages": [system, user]})),
        ("turns", json!({"messages": [user, reply, user]})),
        ("system and turns", json!({"messages": [system, user, thought, user, reply, user]})),
        ("finished", json!({"messages": [user, thought], "add_generation_prompt": false})),
        ("out of turn", json!({"messages": [reply, user, user, system]})),
        ("thinking on", json!({"messages": [user], "enable_thinking": true, "thinking": true})),
        ("thinking off", json!({"messages": [user], "enable_thinking": false, "thinking": false})),
        ("tools", json!({"messages": [system, user], "tools": tools})),
        ("tool result", json!({"messages": [user, call, result], "tools": tools})),
        ("after tools", json!({"messages": [user, call, result, reply, user], "tools": tools})),
    ]
}

#[test]
#[ignore = "needs CHASKI_VECTORS and CHASKI_PYTHON"]
fn publishers_templates_render_as_in_jinja() {
    let mut cases = Vec::new();
    for path in vectors("templates", "jinja") {
        let source = std::fs::read_to_string(&path).unwrap();
        for (chat, mut variables) in chats() {
            variables.as_object_mut().unwrap().entry("add_generation_prompt").or_insert(true.into());
            variables["bos_token"] = "<|begin_of_text|>".into();
            variables["eos_token"] = "<|eot_id|>".into();
            let name = format!("{}: {chat}", path.file_stem().unwrap().display());
            cases.push(json!({"name": name, "source": source, "variables": variables, "now": 1_709_647_689}));
        }
    }
    let mut cases = python("render_templates.py", &[], Some(&cases.into()));
    let rendered = cases.as_array().unwrap().iter().filter(|case| case["expected"].is_string()).count();
    for case in cases.as_array_mut().unwrap() {
        // The one known difference: Jinja escapes HTML in what this template adds to a `safe` string, and we do not.
        if case["name"].as_str().unwrap().contains("functionary-medium-v3.1") && case["variables"]["tools"].is_array() {
            let entities = [("&#39;", "'"), ("&#34;", "\""), ("&lt;", "<"), ("&gt;", ">")];
            let escaped = case["expected"].as_str().unwrap().to_owned();
            case["expected"] = entities.iter().fold(escaped, |text, (from, to)| text.replace(from, to)).into();
        }
    }
    assert!(rendered * 2 > cases.as_array().unwrap().len(), "Jinja rendered only {rendered} chats");
    check(&cases);
}

#[test]
fn a_template_saved_on_windows_is_the_same_template() {
    let mut cases = read_json("templates/cases.json");
    for case in cases.as_array_mut().unwrap() {
        let lines = case["source"].as_str().unwrap().lines().map(|line| [line, "\r\n"].concat());
        case["source"] = format!("\u{FEFF}{}", String::from_iter(lines)).into();
    }
    check(&cases);
}

#[test]
fn faults_are_told_apart_in_one_line() {
    let fault = |source: &str| render(&json!({"source": source}), &tokenizer(LLAMA)).unwrap_err();
    assert!(matches!(fault("\n{% if %}"), Error::InvalidTemplate(cause) if cause.starts_with("line 2: ")));
    let raised = fault("{% macro f() %}{{ raise_exception('Roles must\nalternate') }}{% endmacro %}{{ f() }}");
    assert!(matches!(raised, Error::Refused(cause) if cause == "Roles must alternate"));
    assert!(matches!(fault("{{ 1 + 'a' }}"), Error::Render(_)));
    assert!(matches!(fault("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), Error::Render(_)));
    let endless =
        "{% for i in range(9999) %}{% for j in range(9999) %}{% set x = ' ' * (99999 + j) %}{% endfor %}{% endfor %}";
    assert!(matches!(fault(endless), Error::Render(cause) if cause.contains("fuel")));
}

#[test]
fn the_source_comes_from_the_file() {
    let mut metadata = Metadata::default();
    assert_eq!(ChatTemplate::source(&metadata).unwrap(), None);
    metadata.set("tokenizer.chat_template", CHATML);
    assert_eq!(ChatTemplate::source(&metadata).unwrap(), Some(CHATML));
}

#[test]
fn a_long_chain_of_operators_fits_the_stack_or_is_refused() {
    let chain = |links| json!({"source": format!("{{{{ x{} }}}}", "|trim".repeat(links)), "variables": {"x": " a "}});
    assert_eq!(render(&chain(26_000), &tokenizer(LLAMA)).unwrap(), "a");
    assert!(render(&chain(27_000), &tokenizer(LLAMA)).unwrap_err().to_string().contains("limit of 128 KiB"));
}
