//! The settings that only a chat has: tools, reasoning, and the template's variables.

use chaski_api::{ChatOptions, ReasoningFormat};
use serde_json::{Map, Value};

use super::ReplyOptions;
use crate::{Tool, ToolChoice};

impl ReplyOptions {
    /// For the command's flags, and no part of the public API.
    #[doc(hidden)]
    pub fn with_chat_flags(mut self, defaults: ChatOptions, variables: Map<String, Value>) -> Self {
        self.turn.chat_template_kwargs = Some(variables);
        Self { chat_defaults: defaults, ..self }
    }

    /// Adds a tool that the model may call.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.turn.tools.get_or_insert_default().push(tool.0);
        self
    }

    /// Whether the model may or must call a tool.
    pub fn tool_choice(mut self, choice: ToolChoice) -> Self {
        self.turn.tool_choice = Some(choice.to_json());
        self
    }

    /// Whether a reply may have several calls. By default it may if the model's template writes several.
    pub fn parallel_tool_calls(mut self, is_allowed: bool) -> Self {
        self.turn.parallel_tool_calls = Some(is_allowed);
        self
    }

    /// Turns reasoning on or off. By default the model's template decides.
    pub fn thinking(self, is_on: bool) -> Self {
        self.template_flag("enable_thinking", is_on)
    }

    /// How hard to reason, such as `low` or `high`, for a model that has levels. `none` turns reasoning off.
    pub fn reasoning_effort(mut self, level: impl Into<String>) -> Self {
        self.turn.reasoning_effort = Some(level.into());
        self
    }

    /// The most tokens of reasoning, after which the model is made to answer.
    pub fn reasoning_budget(mut self, tokens: usize) -> Self {
        self.turn.reasoning_budget_tokens = Some(tokens.into());
        self
    }

    /// What the model is made to think last when its budget is spent.
    pub fn reasoning_budget_message(mut self, message: impl Into<String>) -> Self {
        self.turn.reasoning_budget_message = Some(message.into());
        self
    }

    /// Leaves reasoning in the text, between its tags.
    pub fn reasoning_in_text(mut self, is_left: bool) -> Self {
        self.turn.reasoning_format = is_left.then_some(ReasoningFormat::None);
        self
    }

    /// Gives the whole reply as text, with its reasoning and calls as the model wrote them.
    pub fn skip_chat_parsing(mut self, is_skipped: bool) -> Self {
        self.turn.skip_chat_parsing = Some(is_skipped);
        self
    }

    /// Whether the reply goes on with a last message of the assistant, and does not follow it; true by default.
    pub fn prefill_assistant(mut self, goes_on: bool) -> Self {
        self.turn.continue_final_message = Some(goes_on);
        self
    }

    /// Sets a variable of the chat template to a text.
    pub fn template_variable(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.turn.chat_template_kwargs.get_or_insert_default().insert(name.into(), text.into().into());
        self
    }

    /// Sets one to true or false.
    pub fn template_flag(mut self, name: impl Into<String>, flag: bool) -> Self {
        self.turn.chat_template_kwargs.get_or_insert_default().insert(name.into(), flag.into());
        self
    }
}
