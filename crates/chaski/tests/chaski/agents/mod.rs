//! Tool calls and reasoning, over HTTP, GLUE and the Rust API.

mod calls;
mod glue;
mod prompts;
mod reasoning;
mod rust;

use serde_json::{Value, json};

use crate::common::Sandbox;
use crate::serve::client::{items, with};
use crate::serve::process::{Server, serve_in};
use crate::serve::requests::CHAT;

/// It writes calls as Hermes does, and opens reasoning if it is asked to.
const TEMPLATE: &str = "\
    {% if tools %}<|im_start|>system\n{{ tools | tojson }}<|im_end|>\n{% endif %}\
    {% for message in messages %}<|im_start|>{{ message.role }}\n\
    {% if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}{{ message.content }}\
    {% for call in message.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}<|im_end|>\n\
    {% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{{ reasoning_effort }}\
    {% if enable_thinking %}<think>{% endif %}{% endif %}";

/// With `agent.gguf`.
fn sandbox(template: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_edited("agent.gguf", "qwen3", |metadata, _| metadata.set("tokenizer.chat_template", template));
    sandbox
}

fn server(flags: &str) -> Server {
    serve_in(sandbox(TEMPLATE), "agent.gguf", &format!("-c 2048 {flags}"))
}

fn weather_schema() -> Value {
    let properties =
        json!({"city": {"enum": ["Lima", "Añó"]}, "days": {"type": "integer", "minimum": 1, "maximum": 3}});
    json!({"type": "object", "properties": properties, "required": ["city"]})
}

fn tools() -> Value {
    let tool =
        |name: &str, parameters| json!({"type": "function", "function": {"name": name, "parameters": parameters}});
    json!([tool("weather", weather_schema()), tool("time", json!({"type": "object", "properties": {}}))])
}

fn asking(fields: Value) -> Value {
    with(&json!({"messages": [{"role": "user", "content": "Hi"}], "seed": 1, "max_tokens": 600}), fields)
}

/// Makes a model with random weights write a text.
fn writing(text: &str, fields: Value) -> Value {
    with(&asking(json!({"grammar": format!("root ::= {}", json!(text))})), fields)
}

/// A message and its finish reason, without the ids, which differ from one reply to the next.
#[derive(Debug, Default, PartialEq)]
struct Said {
    reasoning: String,
    content: String,
    calls: Vec<[String; 2]>,
    ending: String,
}

impl Said {
    /// Joins the chunks of a stream as OpenAI's clients do, or reads a whole answer.
    #[track_caller]
    fn of(bodies: impl IntoIterator<Item = Value>) -> Self {
        let (mut said, mut ids) = (Self::default(), Vec::new());
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        for choice in bodies.into_iter().map(|mut body| body["choices"][0].take()) {
            let message = choice.get("delta").unwrap_or(&choice["message"]);
            said.reasoning += &text(&message["reasoning_content"]);
            said.content += &text(&message["content"]);
            said.ending += &text(&choice["finish_reason"]);
            for call in message.get("tool_calls").map_or(&[][..], items) {
                if let Some(id) = call.get("id") {
                    assert!(call["type"] == "function" && !ids.contains(id), "{call}");
                    ids.push(id.clone());
                    said.calls.push([text(&call["function"]["name"]), String::new()]);
                }
                assert_eq!(call["index"], choice.get("delta").map_or(Value::Null, |_| (ids.len() - 1).into()));
                said.calls.last_mut().unwrap()[1] += &text(&call["function"]["arguments"]);
            }
        }
        said
    }

    fn new(reasoning: &str, content: &str, calls: &[[&str; 2]], ending: &str) -> Self {
        let calls = calls.iter().map(|call| call.map(str::to_owned)).collect();
        Self { reasoning: reasoning.into(), content: content.into(), calls, ending: ending.into() }
    }
}

/// Asks with and without streaming, which must give the same.
#[track_caller]
fn said(server: &Server, body: &Value) -> Said {
    let whole = Said::of([server.post(CHAT, body).json()]);
    assert_eq!(Said::of(server.stream(CHAT, body)), whole);
    whole
}

#[track_caller]
fn assert_is_valid(name: &str, arguments: &str) {
    let mut arguments: serde_json::Map<_, _> = serde_json::from_str(arguments).unwrap();
    if name != "time" {
        assert_eq!(name, "weather");
        assert!(["Lima", "Añó"].contains(&arguments.remove("city").unwrap().as_str().unwrap()));
        assert!(arguments.remove("days").is_none_or(|days| matches!(days.as_u64(), Some(1..=3))));
    }
    assert!(arguments.is_empty(), "{arguments:?}");
}
