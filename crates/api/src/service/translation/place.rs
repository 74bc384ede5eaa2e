//! Where agents put messages that some templates refuse or drop.

use chaski_text::Chat;
use serde_json::json;

use crate::Language;

const PROBE: &str = "7d1e5b90";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    FirstSystem,
    LateSystem,
    UserAfterResult,
}

impl Place {
    /// Whether a message in this place reaches the prompt.
    pub fn is_shown(self, language: &Language) -> bool {
        let says = |role, content| json!({"role": role, "content": content});
        let messages = match self {
            Self::FirstSystem => vec![says("system", PROBE), says("user", "a")],
            Self::LateSystem => {
                vec![says("user", "a"), says("assistant", "b"), says("system", PROBE), says("user", "c")]
            }
            Self::UserAfterResult => {
                let call = json!({"id": "1", "type": "function", "function": {"name": "f", "arguments": {}}});
                let result = json!({"role": "tool", "tool_call_id": "1", "content": "b"});
                vec![says("user", "a"), json!({"role": "assistant", "tool_calls": [call]}), result, says("user", PROBE)]
            }
        };
        let chat = Chat { messages, ..Chat::default() };
        let passages = language.template().and_then(|template| template.passages(&chat, &[], language.tokenizer()));
        passages.is_ok_and(|passages| passages.iter().any(|passage| passage.text.contains(PROBE)))
    }
}
