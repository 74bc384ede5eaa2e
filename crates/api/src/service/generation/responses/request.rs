//! From the body of a response to a chat completion's.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::input;
use super::tools::{self, Tools};
use crate::service::translation::{Field, Translation};
use crate::service::{Body, Fault, Result};

const OWN_FIELDS: &[&str] = &["input", "instructions", "reasoning", "text", "include", "metadata"];

/// What needs a server that keeps things.
const STATEFUL_FIELDS: [&str; 4] = ["previous_response_id", "conversation", "prompt", "background"];

/// What the model reads.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only describes the fields that are read by their `type`s")]
pub struct ResponsePrompt {
    /// A string, or items of the types `message`, `reasoning`, `function_call`, `custom_tool_call` and the calls'
    /// `_output`s. A last message of the assistant is continued.
    input: Value,
    /// The system prompt.
    instructions: Option<String>,
    /// Of the types `function`, `custom` and `namespace`. Those that OpenAI defines are left out.
    tools: Option<Vec<Map<String, Value>>>,
    /// `auto`, `none`, `required`, or an object of the type `function`, `custom` or `allowed_tools`.
    tool_choice: Option<Value>,
    /// True by default.
    parallel_tool_calls: Option<bool>,
    /// Answer in server-sent events.
    stream: Option<bool>,
    /// Further variables for the template.
    chat_template_kwargs: Option<Map<String, Value>>,
}

/// How the model answers.
#[derive(Deserialize, JsonSchema)]
pub struct ResponseFields {
    /// The most tokens in the reply, with its reasoning.
    max_output_tokens: Option<usize>,
    reasoning: Option<Reasoning>,
    text: Option<Text>,
    /// With `reasoning.encrypted_content`, reasoning items have that field. It is encoded, but not encrypted.
    include: Option<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
struct Reasoning {
    /// The template's `reasoning_effort`; `none` turns thinking off.
    effort: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
struct Text {
    format: Option<Format>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
struct Format {
    /// `text`, `json_object` or `json_schema`.
    r#type: String,
    schema: Option<Value>,
    /// False passes over keywords that cannot be enforced. Otherwise they are refused.
    strict: Option<bool>,
}

impl ResponseFields {
    pub fn carries_reasoning(&self) -> bool {
        self.includes("reasoning.encrypted_content")
    }

    fn includes(&self, wanted: &str) -> bool {
        self.include.iter().flatten().any(|name| name == wanted)
    }
}

pub fn translate(body: &Body, fields: &ResponseFields) -> Result<(Translation, Tools)> {
    let is_set = |value: &Value| !(value.is_null() || *value == false || *value == "" || *value == 0);
    if let Some(name) = STATEFUL_FIELDS.iter().find(|name| is_set(&body.json[name])) {
        return Err(Fault::field(name, "this server stores nothing; leave it out, and send the whole chat as input"));
    }
    let logprobs = [
        ("top_logprobs", is_set(&body.json["top_logprobs"])),
        ("include", fields.includes("message.output_text.logprobs")),
    ];
    if let Some((name, _)) = logprobs.iter().find(|(_, is_asked)| *is_asked) {
        return Err(Fault::field(name, "this route gives no logprobs; use /v1/chat/completions"));
    }

    let mut chat = Translation::new(body, OWN_FIELDS);
    let mut listed = Field::of(body, "tools").items()?;
    chat.set_dialogue(input::read(body, &mut listed)?, "input");
    let tools = tools::offer(&mut chat, &listed, &Field::of(body, "tool_choice"))?;
    if let Some(limit) = fields.max_output_tokens {
        chat.set("max_tokens", limit, "max_output_tokens");
    }
    if let Some(Reasoning { effort: Some(effort) }) = &fields.reasoning {
        chat.set("reasoning_effort", &**effort, "reasoning.effort");
    }
    if let Some(Text { format: Some(Format { r#type, schema, strict }) }) = &fields.text {
        let format = json!({"type": r#type, "json_schema": {"schema": schema, "strict": strict}});
        chat.set("response_format", format, "text.format");
    }
    Ok((chat, tools))
}
