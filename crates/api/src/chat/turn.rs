//! What is asked of one reply in a chat.

use chaski_text::reply::Showing;
use chaski_text::{Chat, Prefill};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::tools::{self, Choice};
use super::{ChatOptions, ReasoningFormat};
use crate::{Integer, InvalidField};

const MAX_BUDGET_MESSAGE_BYTES: usize = 4096;

/// The fields of a chat beside its messages.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct TurnFields {
    /// What the model may call: `{"type": "function", "function": {"name", "description", "parameters", "strict"}}`.
    pub tools: Option<Vec<Value>>,
    /// `auto`, `none`, `required`, `{"type": "function", "function": {"name"}}`, or `allowed_tools`.
    pub tool_choice: Option<Value>,
    /// Whether a reply may have several calls; by default it may if the template writes several.
    pub parallel_tool_calls: Option<bool>,
    /// End with the opening of the assistant's turn; true by default.
    pub add_generation_prompt: Option<bool>,
    /// Whether the reply goes on with a last message of the assistant; by default it does.
    pub continue_final_message: Option<bool>,
    /// Further variables for the template, such as `enable_thinking`.
    pub chat_template_kwargs: Option<Map<String, Value>>,
    /// `none` turns thinking off. Any other level turns it on, and is shown to the template.
    pub reasoning_effort: Option<String>,
    /// Where reasoning goes.
    pub reasoning_format: Option<ReasoningFormat>,
    /// The most tokens of reasoning; -1 for the server's limit.
    pub reasoning_budget_tokens: Option<Integer>,
    /// The same.
    pub thinking_budget_tokens: Option<Integer>,
    /// What the model is made to think last when its budget is spent.
    pub reasoning_budget_message: Option<String>,
    /// Gives the whole reply as content, as the model wrote it.
    pub skip_chat_parsing: Option<bool>,
}

/// A checked chat, and what is asked of the reply to it.
#[derive(Clone, Debug)]
pub struct Turn {
    /// Without a message that the reply goes on with.
    pub(super) chat: Chat,
    pub(super) prefill: Prefill,
    pub(super) choice: Choice,
    /// Unless it is left to the template.
    pub(super) is_parallel: Option<bool>,
    /// Likewise.
    pub(super) thinks: Option<bool>,
    pub(super) budget: Option<usize>,
    pub(super) budget_message: String,
    pub(super) showing: Showing,
}

impl Turn {
    /// `chat` has the messages, the time, and the variables that hold where `fields` are silent, as `options` do.
    pub fn new(mut chat: Chat, fields: TurnFields, options: &ChatOptions) -> Result<Self, InvalidField> {
        let mut tools = fields.tools.unwrap_or_default();
        tools::check(&tools)?;
        // A template would hide a deferred tool, and nothing here shows it later.
        for function in tools.iter_mut().filter_map(|tool| tool["function"].as_object_mut()) {
            function.shift_remove("defer_loading");
        }
        let choice = Choice::new(&fields.tool_choice.unwrap_or_default(), &tools)?;
        chat.tools = (!choice.callable.is_empty()).then_some(tools);

        if fields.add_generation_prompt == Some(true) && fields.continue_final_message == Some(true) {
            return Err(invalid("continue_final_message", "cannot go with add_generation_prompt; give one of them"));
        }
        chat.add_generation_prompt = fields.add_generation_prompt.unwrap_or(true);
        let continues = fields.continue_final_message.unwrap_or(chat.add_generation_prompt && !options.no_prefill);
        let prefill = chat.messages.last().filter(|_| continues).and_then(prefill);
        if prefill.is_some() {
            chat.messages.pop();
            chat.add_generation_prompt = true;
        }

        let thinks = set_variables(&mut chat.variables, fields.reasoning_effort, fields.chat_template_kwargs);
        let budget = match fields.reasoning_budget_tokens.or(fields.thinking_budget_tokens) {
            None | Some(Integer(-1)) => options.reasoning_budget,
            Some(Integer(..0)) => Err(invalid("reasoning_budget_tokens", "must be 0 or more, or -1 for no limit"))?,
            Some(tokens) => tokens.count(),
        };
        let budget_message =
            fields.reasoning_budget_message.unwrap_or_else(|| options.reasoning_budget_message.clone());
        if budget_message.len() > MAX_BUDGET_MESSAGE_BYTES {
            return Err(invalid("reasoning_budget_message", &format!("give at most {MAX_BUDGET_MESSAGE_BYTES} bytes")));
        }
        let showing = match fields.reasoning_format.unwrap_or(options.reasoning_format) {
            _ if fields.skip_chat_parsing.unwrap_or(options.skips_parsing) => Showing::Everything,
            ReasoningFormat::Deepseek => Showing::Content,
            ReasoningFormat::DeepseekLegacy => Showing::ReasoningToo,
            ReasoningFormat::None => Showing::ReasoningInstead,
        };
        let is_parallel = if choice.is_single { Some(false) } else { fields.parallel_tool_calls };
        Ok(Self {
            chat,
            prefill: prefill.unwrap_or_default(),
            choice,
            is_parallel,
            thinks,
            budget,
            budget_message,
            showing,
        })
    }
}

pub(super) fn invalid(name: &'static str, problem: &str) -> InvalidField {
    InvalidField { name, message: format!("{name}: {problem}") }
}

/// A message that a reply can go on with: the assistant's, and all text.
fn prefill(message: &Value) -> Option<Prefill> {
    let content = match &message["content"] {
        _ if message["role"] != "assistant" || !message["tool_calls"].is_null() => return None,
        Value::Array(parts) => parts.iter().map(|part| part["text"].as_str()).collect::<Option<_>>()?,
        text => text.as_str().unwrap_or_default().to_owned(),
    };
    Some(Prefill { reasoning: message["reasoning_content"].as_str().unwrap_or_default().to_owned(), content })
}

/// Adds a request's variables to the defaults, and says whether they turn thinking on or off.
fn set_variables(
    variables: &mut Map<String, Value>,
    effort: Option<String>,
    given: Option<Map<String, Value>>,
) -> Option<bool> {
    let effort = effort.filter(|effort| !effort.is_empty());
    let mut own = Map::from_iter(effort.map(|effort| ("reasoning_effort".to_owned(), effort.into())));
    own.extend(given.unwrap_or_default());
    let switch = |variables: &Map<String, Value>| {
        let flag = ["enable_thinking", "thinking"].into_iter().find_map(|name| variables.get(name)?.as_bool());
        flag.or(variables.get("reasoning_effort").map(|effort| effort != "none"))
    };
    let thinks = switch(&own).or(switch(variables));
    if let Some(thinks) = thinks {
        // DeepSeek's templates have the second name.
        variables.extend(["enable_thinking", "thinking"].map(|name| (name.to_owned(), thinks.into())));
    }
    variables.extend(own);
    // Templates that know levels refuse this one.
    variables.retain(|name, value| name != "reasoning_effort" || value != "none");
    thinks
}
