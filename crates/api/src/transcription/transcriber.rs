//! What a Whisper model's file says about its decoding.

use std::ops::Range;
use std::sync::Arc;

use chaski_gguf::Metadata;
use chaski_models::Listener;
use chaski_text::{EncodeOptions, Token, Tokenizer};

use super::{TranscriptionError, languages};
use crate::{Error, Result};

/// The smallest vocabulary of OpenAI's models that know more than English.
const MULTILINGUAL_TOKENS: usize = 51_865;

/// A Whisper model's special tokens, in the order of their ids, and its rules.
pub struct Transcriber {
    pub tokenizer: Arc<Tokenizer>,
    pub listener: Listener,
    /// The most tokens in the decoder's prompt and its reply.
    pub context_len: usize,
    /// All tokens below it are text.
    pub end: Token,
    pub start: Token,
    /// Empty if the model knows only English.
    pub languages: Range<Token>,
    pub translate: Token,
    pub transcribe: Token,
    pub previous_text: Token,
    pub no_speech: Token,
    pub no_timestamps: Token,
    /// It and all tokens above it are times, two frames apart.
    pub first_timestamp: Token,
    pub suppressed: Vec<Token>,
    pub suppressed_at_first: Vec<Token>,
    /// The last timestamp that a window may begin with.
    pub latest_beginning: Token,
}

impl Transcriber {
    /// `context_len` counts the encoder's memory, as the engine's does.
    pub fn new(metadata: &Metadata, tokenizer: Arc<Tokenizer>, listener: Listener, context_len: usize) -> Result<Self> {
        let encode = |name| tokenizer.encode(name, EncodeOptions { add_special: false, parse_special: true });
        let find = |name| <[Token; 1]>::try_from(encode(name)).map(|[token]| token).map_err(|_| Error::NoToken(name));
        let (start, translate) = (find("<|startoftranscript|>")?, find("<|translate|>")?);
        let no_timestamps = find("<|notimestamps|>")?;
        let is_multilingual = setting(metadata, "is_multilingual")?;
        let is_multilingual = is_multilingual.unwrap_or(tokenizer.vocab_size() >= MULTILINGUAL_TOKENS);
        let latest_beginning = setting(metadata, "max_initial_timestamp_index")?.unwrap_or(Token::MAX);
        Ok(Self {
            listener,
            context_len: context_len.saturating_sub(listener.memory_len()),
            end: find("<|endoftext|>")?,
            start,
            languages: start + 1..if is_multilingual { translate } else { start + 1 },
            translate,
            transcribe: find("<|transcribe|>")?,
            previous_text: find("<|startofprev|>")?,
            no_speech: find("<|nospeech|>").or_else(|_| find("<|nocaptions|>"))?,
            no_timestamps,
            first_timestamp: no_timestamps + 1,
            suppressed: setting(metadata, "suppress_tokens")?.unwrap_or_default(),
            suppressed_at_first: setting(metadata, "begin_suppress_tokens")?.unwrap_or_default(),
            latest_beginning: latest_beginning.saturating_add(no_timestamps + 1),
            tokenizer,
        })
    }

    /// The token of a language that is given by its code or name. A model that knows only English takes none.
    pub fn language(&self, given: &str) -> Result<Option<Token>, TranscriptionError> {
        let code = languages::code(given);
        if self.languages.is_empty() {
            return if code == "en" { Ok(None) } else { Err(TranscriptionError::OnlyEnglish) };
        }
        let token = self.languages.clone().find(|&token| self.code(token) == code);
        token.map(Some).ok_or_else(|| TranscriptionError::Language(format!("{given:.40}")))
    }

    pub fn code(&self, language: Token) -> String {
        self.tokenizer.decode(&[language]).trim_matches(['<', '|', '>']).to_owned()
    }

    /// What goes before the start token to give the model a text to go on from. Only its end is kept of a long one.
    pub fn preamble(&self, text: &str) -> Vec<Token> {
        if text.trim().is_empty() {
            return Vec::new();
        }
        let tokens = self.tokenizer.encode(&format!(" {}", text.trim()), EncodeOptions::default());
        let excess = tokens.len().saturating_sub((self.context_len / 2).saturating_sub(1));
        [&[self.previous_text], &tokens[excess..]].concat()
    }

    pub fn text(&self, tokens: &[Token]) -> String {
        self.tokenizer.decode(&Vec::from_iter(tokens.iter().copied().filter(|&token| token < self.end)))
    }
}

fn setting<'a, T: chaski_gguf::FromValue<'a>>(metadata: &'a Metadata, key: &str) -> Result<Option<T>> {
    Ok(metadata.optional(&format!("whisper.{key}")).map_err(chaski_models::Error::from)?)
}
