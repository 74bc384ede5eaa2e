//! The flags that say how chats are answered where a request is silent.

use chaski_api::{ChatOptions, ReasoningFormat};
use serde_json::{Map, Value};

#[derive(clap::Args)]
#[group(id = "chat")]
#[command(next_help_heading = "Reasoning and chats")]
pub struct ChatFlags {
    /// Variables for the chat template, as in {"enable_thinking": false}
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Map<String, Value>>(text))]
    chat_template_kwargs: Option<Map<String, Value>>,

    /// Whether the model thinks before it answers; auto leaves that to the template [also -rea]
    #[arg(long, value_name = "on|off|auto", default_value = "auto", value_parser = switch, allow_negative_numbers = true)]
    reasoning: std::option::Option<bool>,

    /// How hard it thinks, where the template has levels such as low, medium and high
    #[arg(long, value_name = "LEVEL", default_value = "default")]
    reasoning_effort: String,

    /// Where reasoning goes: reasoning_content with deepseek or auto, content with none, both with deepseek-legacy
    #[arg(long, value_name = "FORMAT", default_value = "auto")]
    reasoning_format: ReasoningFormat,

    /// The most tokens of reasoning; -1 for no limit
    #[arg(long, value_name = "N", default_value_t = -1, allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i64).range(-1..))]
    reasoning_budget: i64,

    /// What the model is made to think last when its budget is spent
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reasoning_budget_message: Option<String>,

    /// Continue a last message that is the assistant's, as is the default
    // It starts as true, so that LLAMA_ARG_PREFILL_ASSISTANT=0 can turn it off.
    #[arg(long, overrides_with = "no_prefill_assistant", default_value_t = true)]
    prefill_assistant: bool,

    /// Answer it in a new turn instead
    #[arg(long)]
    no_prefill_assistant: bool,

    /// Give the whole reply as content, with its reasoning and calls as the model wrote them
    #[arg(long)]
    skip_chat_parsing: bool,

    /// Take them out of the content, as is the default
    #[arg(long, overrides_with = "skip_chat_parsing")]
    no_skip_chat_parsing: bool,
}

impl ChatFlags {
    pub fn options(&self) -> ChatOptions {
        ChatOptions {
            reasoning_format: self.reasoning_format,
            reasoning_budget: self.reasoning_budget.try_into().ok(),
            reasoning_budget_message: self.reasoning_budget_message.clone().unwrap_or_default(),
            no_prefill: self.no_prefill_assistant || !self.prefill_assistant,
            skips_parsing: self.skip_chat_parsing,
        }
    }

    /// `--reasoning` and `--reasoning-effort` go before what `--chat-template-kwargs` says of their variables.
    pub fn template_variables(&self) -> Map<String, Value> {
        let mut variables = self.chat_template_kwargs.clone().unwrap_or_default();
        variables.extend(self.reasoning.map(|is_on| ("enable_thinking".to_owned(), is_on.into())));
        if self.reasoning_effort != "default" {
            variables.insert("reasoning_effort".to_owned(), self.reasoning_effort.clone().into());
        }
        variables
    }
}

fn switch(word: &str) -> Result<Option<bool>, &'static str> {
    match word {
        "on" | "enabled" | "true" | "1" => Ok(Some(true)),
        "off" | "disabled" | "false" | "0" => Ok(Some(false)),
        "auto" | "-1" => Ok(None),
        _ => Err("write on, off or auto"),
    }
}
