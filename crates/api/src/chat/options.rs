//! How a chat is answered.

use schemars::JsonSchema;
use serde::Deserialize;

/// What flags and GLUE's load fields say of chats. A request may say otherwise.
#[derive(Clone, Debug, Default)]
pub struct ChatOptions {
    /// Where reasoning goes.
    pub reasoning_format: ReasoningFormat,
    /// The most tokens of reasoning.
    pub reasoning_budget: Option<usize>,
    /// What the model is made to think last when its budget is spent.
    pub reasoning_budget_message: String,
    /// Answers a chat that ends with the assistant in a new turn. Otherwise the reply continues that message.
    pub no_prefill: bool,
    /// Gives the whole reply as content, with its reasoning and calls as the model wrote them.
    pub skips_parsing: bool,
}

/// Where reasoning goes, by llama-server's names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ReasoningFormat {
    /// In `reasoning_content`.
    #[default]
    #[serde(alias = "auto")]
    Deepseek,
    /// In `reasoning_content`, and also between its tags in `content`.
    DeepseekLegacy,
    /// Between its tags in `content`.
    None,
}

impl std::str::FromStr for ReasoningFormat {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(name))
    }
}
