//! From Anthropic's body to a chat completion's.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::messages;
use crate::service::translation::{Field, Function, Translation};
use crate::service::{Body, Fault, Result};

const OWN_FIELDS: &[&str] = &["system", "thinking", "output_config", "output_format", "stop_sequences", "metadata"];

/// What the model reads.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only describes the fields that are read by their `type`s")]
pub struct MessagePrompt {
    /// Each has a `role` and a `content`: a string, or blocks of the types `text`, `image`, `document` (of text),
    /// `search_result`, `thinking`, `tool_use` and `tool_result`. A last message of the assistant is continued.
    messages: Vec<Map<String, Value>>,
    /// A string, or `text` blocks.
    system: Option<Value>,
    /// Each has a `name`, an `input_schema` and perhaps a `description`. Those that Anthropic defines are left out.
    tools: Option<Vec<Map<String, Value>>>,
    /// The most tokens in the reply.
    max_tokens: Option<i64>,
    /// Answer in server-sent events.
    stream: Option<bool>,
    /// Further variables for the template.
    chat_template_kwargs: Option<Map<String, Value>>,
}

/// How the model answers.
#[derive(Deserialize, JsonSchema)]
pub struct MessageFields {
    /// The reply ends before the first of these.
    stop_sequences: Option<Vec<String>>,
    tool_choice: Option<ToolChoice>,
    thinking: Option<Thinking>,
    output_config: Option<OutputConfig>,
    /// The former place of `output_config.format`.
    output_format: Option<OutputFormat>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
struct ToolChoice {
    r#type: ChoiceKind,
    /// With the type `tool`.
    name: Option<String>,
    disable_parallel_tool_use: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum ChoiceKind {
    Auto,
    Any,
    Tool,
    None,
}

#[derive(Deserialize, JsonSchema)]
struct Thinking {
    r#type: ThinkingKind,
    /// The most tokens of thinking.
    budget_tokens: Option<usize>,
    /// `omitted` gives thinking blocks with only their signature.
    display: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum ThinkingKind {
    Enabled,
    Disabled,
    /// As the model and the server do by default.
    Adaptive,
    /// The same.
    BetweenTools,
}

#[derive(Deserialize, JsonSchema)]
struct OutputConfig {
    /// The chat's `reasoning_effort`, unless thinking is disabled.
    effort: Option<String>,
    format: Option<OutputFormat>,
}

#[derive(Deserialize, JsonSchema)]
struct OutputFormat {
    /// A JSON schema that the reply follows.
    schema: Map<String, Value>,
}

impl MessageFields {
    pub fn hides_thinking(&self) -> bool {
        self.thinking.as_ref().is_some_and(|thinking| thinking.display.as_deref() == Some("omitted"))
    }
}

pub fn translate(body: &Body, fields: MessageFields) -> Result<Translation> {
    if !Field::of(body, "mcp_servers").items()?.is_empty() {
        return Err(Fault::field("mcp_servers", "this server calls no tools itself; list them in tools"));
    }
    let mut chat = Translation::new(body, OWN_FIELDS);
    chat.set_dialogue(messages::read(body)?, "messages");
    offer_tools(&mut chat, &Field::of(body, "tools").items()?, fields.tool_choice)?;
    if let Some(stops) = fields.stop_sequences {
        chat.set("stop", stops, "stop_sequences");
    }
    let (effort, format) = fields.output_config.map_or((None, None), |config| (config.effort, config.format));
    let origin = if format.is_some() { "output_config.format" } else { "output_format" };
    if let Some(OutputFormat { schema }) = format.or(fields.output_format) {
        chat.set("response_format", json!({"type": "json_schema", "json_schema": {"schema": schema}}), origin);
    }
    if let Some(effort) = effort {
        chat.set("reasoning_effort", effort, "output_config.effort");
    }
    if let Some(Thinking { r#type, budget_tokens, .. }) = fields.thinking {
        match r#type {
            ThinkingKind::Enabled => chat.switch_thinking(true),
            ThinkingKind::Disabled => chat.set("reasoning_effort", "none", "thinking"),
            ThinkingKind::Adaptive | ThinkingKind::BetweenTools => {}
        }
        if let Some(budget) = budget_tokens {
            chat.set("reasoning_budget_tokens", budget, "thinking.budget_tokens");
        }
    }
    Ok(chat)
}

/// A tool of Anthropic's own has no schema, and most run on its servers. The model can do without, unless it must call one.
fn offer_tools(chat: &mut Translation, tools: &[Field], choice: Option<ToolChoice>) -> Result<()> {
    let mut left_out = Vec::new();
    for tool in tools {
        if tool.kind(Some("custom"))? != "custom" {
            left_out.push(tool);
            continue;
        }
        let function = Function {
            name: tool.get("name").text()?.to_owned(),
            description: tool.get("description").optional_text()?.map(str::to_owned),
            parameters: tool.get("input_schema").object()?.clone(),
            strict: tool.get("strict").flag()?,
        };
        chat.offer(function, tool);
    }
    let Some(choice) = choice else { return Ok(()) };
    let cannot_force = |tool: &Field| tool.unsupported("tool_choice can only force a tool with an input_schema");
    match choice.r#type {
        ChoiceKind::Auto => {}
        ChoiceKind::None => chat.set("tool_choice", "none", "tool_choice"),
        ChoiceKind::Any if left_out.len() == tools.len() && !tools.is_empty() => return Err(cannot_force(&tools[0])),
        ChoiceKind::Any => chat.set("tool_choice", "required", "tool_choice"),
        ChoiceKind::Tool => {
            let name = choice.name.ok_or_else(|| Fault::field("tool_choice.name", "missing; name one of the tools"))?;
            left_out.iter().find(|tool| tool.value["name"] == name).map_or(Ok(()), |tool| Err(cannot_force(tool)))?;
            chat.force(&name);
        }
    }
    if let Some(is_disabled) = choice.disable_parallel_tool_use {
        chat.set("parallel_tool_calls", !is_disabled, "tool_choice.disable_parallel_tool_use");
    }
    Ok(())
}
