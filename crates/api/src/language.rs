//! A model's way with text: its tokenizer and its chat template.

use std::sync::OnceLock;

use chaski_gguf::Metadata;
use chaski_text::{CHATML, Chat, ChatTemplate, EncodeOptions, Result, Token, Tokenizer};

/// Makes prompts of text and chats, and text of a reply's tokens.
pub struct Language {
    tokenizer: Tokenizer,
    template_source: Option<String>,
    /// Compiled at the first chat, so that a model with a broken template can still complete text.
    template: OnceLock<ChatTemplate>,
}

impl Language {
    pub(crate) fn new(metadata: &Metadata, template: Option<&str>) -> Result<Self> {
        let template_source = template.or(ChatTemplate::source(metadata)?).map(str::to_owned);
        Ok(Self { tokenizer: Tokenizer::new(metadata)?, template_source, template: OnceLock::new() })
    }

    /// The tokenizer.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.tokenizer
    }

    /// Whether there is a chat template. Without one, chats are written in ChatML.
    pub fn has_template(&self) -> bool {
        self.template_source.is_some()
    }

    /// The prompt for a chat. A control token that a message quotes stays text.
    pub fn chat_prompt(&self, chat: &Chat) -> Result<Vec<Token>> {
        let template = match self.template.get() {
            Some(template) => template,
            None => {
                let source = self.template_source.as_deref().unwrap_or_else(|| {
                    tracing::warn!("the model has no chat template, so ChatML is used; it may not be made for chat");
                    CHATML
                });
                let compiled = ChatTemplate::new(source, &self.tokenizer)?;
                self.template.get_or_init(|| compiled)
            }
        };
        template.encode(chat, &self.tokenizer)
    }

    /// The prompt for a text to continue. It is the caller's own, so its control tokens count.
    pub fn text_prompt(&self, text: &str) -> Vec<Token> {
        let mut tokens = self.tokenizer.encode(text, EncodeOptions { add_special: false, parse_special: true });
        if self.tokenizer.adds_bos() && tokens.first().copied() != self.tokenizer.bos() {
            tokens.splice(..0, self.tokenizer.bos());
        }
        tokens
    }

    /// What a generated token adds to the reply's text, which may be part of a character.
    pub fn reply_bytes(&self, token: Token) -> &[u8] {
        if self.tokenizer.is_control(token) { &[] } else { self.tokenizer.piece(token) }
    }
}
