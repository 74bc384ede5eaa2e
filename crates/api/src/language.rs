//! A model's way with text: its tokenizer and its chat template.

use std::sync::{Arc, OnceLock};

use chaski_gguf::Metadata;
use chaski_grammar::Grammars;
use chaski_models::Projector;
use chaski_text::{CHATML, Chat, ChatTemplate, EncodeOptions, RerankFormat, Result, Token, Tokenizer};

use crate::attachment::{check_vocabulary, media_tags};
use crate::chat::Places;
use crate::transcription::Transcriber;

/// For a model such as T5, which knows no turns: what the messages say, as paragraphs.
const PARAGRAPHS: &str = r"{{ messages | map(attribute='content') | select | join('\n\n') }}";

/// The source of a template that a user gives as Jinja or by its name. `None` for a name that is not built in.
pub fn given_template(text: &str) -> Option<&str> {
    if text == "chatml" { Some(CHATML) } else { text.contains('{').then_some(text) }
}

/// Makes prompts of text and chats, and text of a reply's tokens.
pub struct Language {
    tokenizer: Arc<Tokenizer>,
    /// An error only matters to a reranker.
    rerank_format: Result<RerankFormat>,
    template_source: Option<String>,
    /// Compiled at the first chat, so that a model with a broken template can still complete text.
    template: OnceLock<ChatTemplate>,
    /// The source of the template that some models have for chats with tools, and the same compiled.
    tool_template: Option<(String, OnceLock<ChatTemplate>)>,
    pub(crate) places: Places,
    /// Built at the first use, because it indexes the whole vocabulary.
    grammars: OnceLock<Grammars>,
    projector: Option<Projector>,
    /// Of a Whisper model.
    pub(crate) transcriber: Option<Arc<Transcriber>>,
    /// Whether an encoder reads the prompt, as in T5. The prompt and the reply are then each a whole text.
    pub(crate) encodes_prompts: bool,
}

impl Language {
    pub(crate) fn new(
        metadata: &Metadata,
        template: Option<&str>,
        projector: Option<Projector>,
    ) -> crate::Result<Self> {
        let template_source = template.or(ChatTemplate::source(metadata)?).map(str::to_owned);
        let tool_source = ChatTemplate::tool_source(metadata)?.filter(|_| template.is_none());
        let tool_template = tool_source.map(|source| (source.to_owned(), OnceLock::new()));
        let tokenizer =
            Arc::new(Tokenizer::with_controls(metadata, projector.as_ref().map(media_tags).unwrap_or_default())?);
        if let Some(projector) = &projector {
            check_vocabulary(projector, &tokenizer).map_err(crate::Error::Projector)?;
        }
        let rerank_format = RerankFormat::new(metadata, &tokenizer);
        let (template, places, grammars) = Default::default();
        Ok(Self {
            tokenizer,
            rerank_format,
            template_source,
            template,
            tool_template,
            places,
            grammars,
            projector,
            transcriber: None,
            encodes_prompts: false,
        })
    }

    /// The tokenizer.
    pub fn tokenizer(&self) -> &Arc<Tokenizer> {
        &self.tokenizer
    }

    /// What makes parts of prompts of images and audio.
    pub fn projector(&self) -> Option<&Projector> {
        self.projector.as_ref()
    }

    /// Whether there is a chat template. Without one, chats are written in ChatML, or for an encoder as paragraphs.
    pub fn has_template(&self) -> bool {
        self.template_source.is_some()
    }

    /// The source of the template that chats are written with.
    pub fn template_source(&self) -> &str {
        self.template_source.as_deref().unwrap_or(if self.encodes_prompts { PARAGRAPHS } else { CHATML })
    }

    /// That template, compiled.
    pub fn template(&self) -> Result<&ChatTemplate> {
        if self.template.get().is_none() && !self.has_template() && !self.encodes_prompts {
            tracing::warn!("the model has no chat template, so ChatML is used; it may not be made for chat");
        }
        self.compiled(self.template_source(), &self.template)
    }

    pub(crate) fn needs_tool_template(&self, chat: &Chat) -> bool {
        self.tool_template.is_some() && chat.tools.is_some()
    }

    pub(crate) fn template_for(&self, chat: &Chat) -> Result<&ChatTemplate> {
        match &self.tool_template {
            Some((source, template)) if self.needs_tool_template(chat) => self.compiled(source, template),
            _ => self.template(),
        }
    }

    fn compiled<'a>(&self, source: &str, cell: &'a OnceLock<ChatTemplate>) -> Result<&'a ChatTemplate> {
        if let Some(template) = cell.get() {
            return Ok(template);
        }
        let template = ChatTemplate::new(source, &self.tokenizer)?;
        Ok(cell.get_or_init(|| template))
    }

    /// What compiles schemas and grammars for this vocabulary.
    pub fn grammars(&self) -> &Grammars {
        self.grammars.get_or_init(|| Grammars::new(self.tokenizer.clone()))
    }

    /// How a query and a document make one input.
    pub(crate) fn rerank_format(&self) -> Result<&RerankFormat, &chaski_text::Error> {
        self.rerank_format.as_ref()
    }

    /// The prompt for a text to continue. It is the caller's own, so its control tokens count.
    pub fn text_prompt(&self, text: &str) -> Vec<Token> {
        let mut tokens = self.tokenizer.encode(text, EncodeOptions { add_special: false, parse_special: true });
        if self.tokenizer.adds_bos() && tokens.first().copied() != self.tokenizer.bos() {
            tokens.splice(..0, self.tokenizer.bos());
        }
        self.close_prompt(&mut tokens);
        tokens
    }

    /// An encoder expects EOS at the end, where a decoder would take it for the start of something else.
    pub(crate) fn close_prompt(&self, tokens: &mut Vec<Token>) {
        if self.encodes_prompts && self.tokenizer.adds_eos() && tokens.last().copied() != self.tokenizer.eos() {
            tokens.extend(self.tokenizer.eos());
        }
    }

    /// What a generated token adds to the reply's text, which may be part of a character.
    pub fn reply_bytes(&self, token: Token) -> &[u8] {
        if self.tokenizer.is_control(token) || self.ends_reply(token) { &[] } else { self.tokenizer.piece(token) }
    }

    /// The same, once `written` bytes have come. A reply that continues no prompt has no space before its first word.
    pub fn reply_bytes_after(&self, written: usize, token: Token) -> &[u8] {
        let bytes = self.reply_bytes(token);
        bytes.strip_prefix(b" ").filter(|_| written == 0 && self.encodes_prompts).unwrap_or(bytes)
    }

    /// Whether the model ends a reply with this token.
    pub fn ends_reply(&self, token: Token) -> bool {
        self.tokenizer.end_of_generation().contains(&token)
    }

    /// The tokens' pieces joined as they are, with control tokens shown.
    pub fn spelling(&self, tokens: &[Token]) -> String {
        let bytes = Vec::from_iter(tokens.iter().flat_map(|&token| self.tokenizer.piece(token)).copied());
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
