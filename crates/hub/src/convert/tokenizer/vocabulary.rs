//! The tokens of a model, gathered from several files.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use chaski_gguf::Metadata;
use serde::Deserialize;

use crate::convert::json::Object;
use crate::convert::{Error, Result};

pub const ADDED: &str = "added_tokens.json";

/// A token's role, numbered as in GGUF and in SentencePiece.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Kind {
    Normal = 1,
    Unknown = 2,
    Control = 3,
    UserDefined = 4,
    Unused = 5,
    Byte = 6,
}

impl Kind {
    /// In a vocabulary that falls back on bytes.
    pub fn of_spelling(text: &str) -> Self {
        match text.as_bytes() {
            [b'<', b'0', b'x', high, low, b'>'] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => Self::Byte,
            _ => Self::Normal,
        }
    }
}

pub struct Token {
    pub text: String,
    pub kind: Kind,
    pub score: f32,
}

/// A token that is matched whole, before the text is split.
#[derive(Deserialize)]
pub struct AddedToken {
    /// Absent where the token is listed under its id.
    #[serde(default)]
    pub id: u32,
    content: String,
    #[serde(default)]
    special: bool,
}

/// How tokens are spelt and merged.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    ByteLevel,
    SentencePiece,
    WordPiece,
}

pub struct Vocabulary {
    pub style: Style,
    /// The number of rows in the embedding.
    rows: u32,
    tokens: BTreeMap<u32, Token>,
}

impl Vocabulary {
    /// `path` is the file that `tokens` come from.
    pub fn new(path: &Path, style: Style, rows: u32, tokens: BTreeMap<u32, Token>) -> Result<Self> {
        match tokens.last_key_value() {
            None => Err(Error::damaged(path, "there are no tokens")),
            Some((&id, _)) if id >= rows => Err(Error::new(
                path,
                format!("token {id} is beyond the model's \"vocab_size\" of {rows}; use the model's own tokenizer"),
            )),
            Some(_) => Ok(Self { style, rows, tokens }),
        }
    }

    /// A vocabulary of normal tokens, from the id of each.
    pub fn of_texts(path: &Path, style: Style, rows: u32, ids: HashMap<String, u32>) -> Result<Self> {
        let tokens = ids.into_iter().map(|(text, id)| (id, Token { text, kind: Kind::Normal, score: 0.0 }));
        Self::new(path, style, rows, tokens.collect())
    }

    /// Adds the tokens that transformers lists outside of `tokenizer.json`.
    pub fn add_listed(&mut self, folder: &Path, config: &Object) -> Result<()> {
        let older = Object::read(folder, ADDED)?;
        for content in older.fields.keys() {
            let id = older.get(content)?;
            self.add(id, &AddedToken { id, content: content.clone(), special: false });
        }
        let listed = config.optional::<BTreeMap<u32, AddedToken>>("added_tokens_decoder")?;
        listed.iter().flatten().for_each(|(&id, token)| self.add(id, token));
        Ok(())
    }

    pub fn add(&mut self, id: u32, added: &AddedToken) {
        let text = &added.content;
        if id >= self.rows {
            return tracing::debug!("leaving out the token {text:?}, which has no embedding");
        }
        let known = self.tokens.get(&id).filter(|known| known.text == *text);
        let kind = match known.map(|known| known.kind) {
            Some(kind @ (Kind::Unknown | Kind::Control | Kind::Byte)) => kind,
            _ if added.special || looks_like_control(text) => Kind::Control,
            _ => Kind::UserDefined,
        };
        let score = known.map_or(-1000.0, |known| known.score);
        self.tokens.insert(id, Token { text: text.clone(), kind, score });
    }

    /// Whisper's timestamps follow `<|notimestamps|>`, 20 ms apart. Older tokenizers do not list them.
    pub fn add_timestamps(&mut self) {
        const STEPS: u32 = 1501;
        let Some(last) = self.id_of("<|notimestamps|>") else { return };
        for (id, step) in (last + 1..self.rows).zip(0..STEPS) {
            let text = format!("<|{}.{:02}|>", step / 50, step % 50 * 2);
            self.tokens.entry(id).or_insert(Token { text, kind: Kind::Control, score: 0.0 });
        }
    }

    /// T5's tokens for the gaps in a text follow the others and count down, unless the vocabulary has them.
    pub fn add_sentinels(&mut self, count: u32) {
        let has_them = self.tokens.values().any(|token| token.text.ends_with("<extra_id_0>"));
        for (id, number) in (self.tokens.len() as u32..self.rows).zip((0..count).rev()).filter(|_| !has_them) {
            self.tokens.insert(id, Token { text: format!("<extra_id_{number}>"), kind: Kind::Control, score: 0.0 });
        }
    }

    /// Makes the token of this spelling a control token, and returns its id.
    pub fn make_control(&mut self, text: &str) -> Option<u32> {
        let id = self.id_of(text)?;
        self.tokens.get_mut(&id)?.kind = Kind::Control;
        Some(id)
    }

    pub fn make_user_defined(&mut self, text: &str) {
        self.tokens.values_mut().filter(|token| token.text == text).for_each(|token| token.kind = Kind::UserDefined);
    }

    /// The last token of this spelling, since added tokens come last and win.
    pub fn id_of(&self, text: &str) -> Option<u32> {
        self.tokens.iter().rfind(|(_, token)| token.text == text).map(|(&id, _)| id)
    }

    pub fn text_of(&self, id: u32) -> Option<&str> {
        self.tokens.get(&id).map(|token| token.text.as_str())
    }

    pub fn record(mut self, metadata: &mut Metadata) {
        let (mut texts, mut scores, mut kinds) = (Vec::new(), Vec::new(), Vec::new());
        for id in 0..self.rows {
            let padding = || Token { text: format!("[PAD{id}]"), kind: Kind::Unused, score: -10000.0 };
            let Token { text, kind, score } = self.tokens.remove(&id).unwrap_or_else(padding);
            texts.push(match (self.style, kind) {
                // These are looked for in the text as it was written, before spaces become `▁`.
                (Style::SentencePiece, Kind::UserDefined) => text.replace('▁', " "),
                // GGUF marks the tokens that start a word, where BERT marks the others.
                (Style::WordPiece, Kind::Normal | Kind::Unused) => {
                    text.strip_prefix("##").map_or_else(|| format!("▁{text}"), str::to_owned)
                }
                _ => text,
            });
            scores.push(score);
            kinds.push(kind as i32);
        }
        metadata.set("tokenizer.ggml.tokens", texts);
        metadata.set("tokenizer.ggml.token_type", kinds);
        if self.style == Style::SentencePiece {
            metadata.set("tokenizer.ggml.scores", scores);
        }
    }
}

/// Publishers often leave role markers and reserved tokens unmarked, which would let quoted text pose as them.
fn looks_like_control(text: &str) -> bool {
    let brackets = [("<|", "|>"), ("<｜", "｜>"), ("<unused", ">")];
    brackets.iter().any(|(start, end)| text.starts_with(start) && text.ends_with(end))
        || ["<pad>", "<mask>", "<2mass>", "[@BOS@]"].contains(&text)
}
