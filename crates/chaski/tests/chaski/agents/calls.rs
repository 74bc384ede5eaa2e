//! Calls in a reply.

use serde_json::json;

use super::*;
use crate::glue::client::{Glue, chat, loading};
use crate::serve::process::serve;

const TWO_CALLS: &str = "<think>Hm.</think>\n\nOne moment.\n<tool_call>\n{\"name\": \"weather\", \"arguments\": \
    {\"city\": \"Añó\"}}\n</tool_call>\n<tool_call>\n{\"name\": \"time\", \"arguments\": {}}\n</tool_call>";

fn two_calls() -> Said {
    Said::new("Hm.", "One moment.", &[["weather", r#"{"city": "Añó"}"#], ["time", "{}"]], "tool_calls")
}

#[test]
fn a_streamed_reply_with_two_calls_joins_to_the_whole_one() {
    let (server, body) = (server(""), writing(TWO_CALLS, json!({"tools": tools()})));
    assert_eq!(said(&server, &body), two_calls());
    let pieces = server.stream(CHAT, &body).filter(|chunk| chunk["choices"][0]["delta"]["tool_calls"][0]["index"] == 0);
    assert!(pieces.count() > 3, "arguments are sent as they come");
}

#[test]
fn glue_gives_the_same_calls() {
    let (mut glue, sandbox) = (Glue::start(), sandbox(TEMPLATE));
    glue.load(loading(sandbox.path("agent.gguf").to_str().unwrap()));
    for stream in [false, true] {
        glue.begin(chat(&writing(TWO_CALLS, json!({"tools": tools(), "stream": stream}))));
        assert_eq!(Said::of(glue.finish().unwrap()), two_calls());
    }
    let fields =
        json!({"tools": tools(), "tool_choice": "required", "parallel_tool_calls": false, "reasoning_effort": "none"});
    let [[name, arguments]] = &Said::of([glue.result(chat(&asking(fields)))]).calls[..] else { panic!("not one call") };
    assert_is_valid(name, arguments);
}

#[test]
fn a_required_call_is_valid_in_the_templates_format_and_in_the_generic_one() {
    for server in [server("--reasoning-budget 4"), serve("qwen2", "-c 2048")] {
        for seed in 0..6 {
            let fields =
                json!({"tools": tools(), "tool_choice": "required", "parallel_tool_calls": false, "seed": seed});
            let said = said(&server, &asking(fields));
            assert_eq!((said.calls.len(), &*said.content, &*said.ending), (1, "", "tool_calls"));
            assert_is_valid(&said.calls[0][0], &said.calls[0][1]);
        }
    }
}

#[test]
fn several_calls_are_the_default_only_where_the_template_writes_them() {
    let most_calls = |server: &Server, is_parallel: Value| {
        // The model never ends a reply that it may go on with.
        let fields = json!({"tools": tools(), "tool_choice": "required", "ignore_eos": true, "max_tokens": 300});
        let body = asking(with(&fields, json!({"parallel_tool_calls": is_parallel})));
        (0..4).map(|seed| Said::of([server.post(CHAT, &with(&body, json!({"seed": seed}))).json()]).calls.len()).max()
    };
    let (native, generic) = (server("--reasoning off"), serve("qwen2", "-c 2048"));
    assert!(most_calls(&native, Value::Null) > Some(1) && most_calls(&generic, true.into()) > Some(1));
    assert_eq!([most_calls(&native, false.into()), most_calls(&generic, Value::Null)], [Some(1); 2]);
}

#[test]
fn a_choice_narrows_the_tools() {
    let (server, named) = (server("--reasoning off"), json!({"type": "function", "function": {"name": "time"}}));
    let allowed = json!({"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [named]}});
    for (choice, seed) in [named, allowed].iter().flat_map(|choice| (0..3).map(move |seed| (choice, seed))) {
        let answer = server.post(CHAT, &asking(json!({"tools": tools(), "tool_choice": choice, "seed": seed}))).json();
        assert_eq!(answer["choices"][0]["message"].get("content"), Some(&Value::Null));
        let calls = Said::of([answer]).calls;
        assert!(calls.iter().all(|[name, _]| name == "time") && (calls.len() == 1 || choice["type"] != "function"));
    }
    let unparsed = TWO_CALLS.split_once("\n\n").unwrap().1;
    let none = said(&server, &writing(unparsed, json!({"tools": tools(), "tool_choice": "none"})));
    assert_eq!(none, Said::new("", unparsed, &[], "stop"));
}

#[test]
fn each_of_several_choices_has_its_own_calls() {
    let body = asking(json!({"tools": tools(), "tool_choice": "required", "parallel_tool_calls": false, "n": 3}));
    let answer = server("--reasoning off").post(CHAT, &body).json();
    let ids = items(&answer["choices"]).iter().map(|choice| choice["message"]["tool_calls"][0]["id"].as_str().unwrap());
    assert_eq!(std::collections::BTreeSet::from_iter(ids).len(), 3);
}

#[test]
fn a_stop_string_ends_only_content_and_a_limit_anything() {
    let server = server("");
    assert_eq!(
        said(&server, &writing(TWO_CALLS, json!({"tools": tools(), "stop": ["Hm", "city", ".x"]}))),
        two_calls()
    );
    let stopped = said(&server, &writing(TWO_CALLS, json!({"tools": tools(), "stop": " mom"})));
    assert_eq!(stopped, Said::new("Hm.", "One", &[], "stop"));
    let tokens =
        server.post(CHAT, &writing(TWO_CALLS, json!({"tools": tools()}))).json()["usage"]["completion_tokens"].take();
    let cut = said(&server, &writing(TWO_CALLS, json!({"tools": tools(), "max_tokens": tokens.as_u64().unwrap() - 2})));
    assert_eq!(cut, Said { ending: "length".into(), ..two_calls() });
}

#[test]
fn parsing_can_be_skipped() {
    let body = writing(TWO_CALLS, json!({"tools": tools()}));
    let server = server("--skip-chat-parsing");
    assert_eq!(said(&server, &body), Said::new("", TWO_CALLS, &[], "stop"));
    assert_eq!(said(&server, &with(&body, json!({"skip_chat_parsing": false}))), two_calls());
}

#[test]
fn bad_tools_are_refused_by_name() {
    let server = server("");
    let of = |function: Value| json!({"tools": [{"type": "function", "function": function}]});
    let cases: [(Value, &[&str]); 10] = [
        (
            of(json!({"name": "f", "parameters": {"properties": {"zip": {"pattern": "[0-"}}}})),
            &["tool f", "properties/zip"],
        ),
        (of(json!({"name": "f", "strict": true, "parameters": {"if": {}}})), &["tool f", "if cannot be enforced"]),
        (of(json!({"name": "f", "parameters": "{}"})), &["tools[0]", "parameters"]),
        (of(json!({"name": "two words"})), &["tools[0]", "function.name"]),
        (json!({"tools": [{"type": "web_search"}]}), &["tools[0]", "only functions"]),
        (json!({"tools": [tools()[0], tools()[0]]}), &["tools[1]", "weather"]),
        (
            json!({"tools": tools(), "tool_choice": {"type": "function", "function": {"name": "g"}}}),
            &["tool_choice", "\"g\""],
        ),
        (json!({"tools": tools(), "tool_choice": "always"}), &["tool_choice", "required"]),
        (
            json!({"tools": tools(), "tool_choice": "required", "grammar": "root ::= \"a\""}),
            &["tool_choice", "grammar"],
        ),
        (
            json!({"messages": [{"role": "assistant", "tool_calls": [{"id": "a"}]}]}),
            &["messages[0].tool_calls[0]", "function"],
        ),
    ];
    for (fields, words) in cases {
        server.post(CHAT, &asking(fields)).refused(400, words);
    }
}
