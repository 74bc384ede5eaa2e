//! The tokens that have a job: to begin a text, to end a reply, and so on.

use chaski_gguf::Metadata;

use super::infill::InfillTokens;
use crate::{Error, Result, Token};

/// Tokens that end a reply. Files often name only one of those that their model uses.
#[rustfmt::skip]
const ENDS: &[&str] = &[
    "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|im_end|>", "<|ifm|im_end|>", "<|end|>", "<|endoftext|>",
    "<|end_of_text|>", "<|return|>", "<|call|>", "<|flush|>", "<|calls|>", "<end_of_turn>", "<end_of_utterance>",
    "<eos>", "<turn|>", "<|tool_response>", "<EOT>", "_<EOT>", "[EOT]", "[EOS]", "[e~[", "<｜end▁of▁sentence｜>",
    "<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<reponame>",
    "<|file_sep|>",
];

/// Tokens that end a reply only if the file marks them as control tokens: Qwen and Gemma have `</s>` as HTML.
const ENDS_IF_CONTROL: &[&str] = &["</s>", "<PAD>", "[PAD]", "<REPO>"];

/// Tokens that start a turn.
const STARTS: &[&str] = &["<|im_start|>", "<start_of_turn>", "<|turn>"];

/// Where either pair is present, `<|end|>` only closes one message of a reply that goes on.
const HARMONY_ENDS: [[&str; 2]; 2] = [["<|return|>", "<|call|>"], ["<|flush|>", "<|calls|>"]];

/// Only Phi-3's vocabulary has this token. GGUF does not record that its tags swallow the white space after them.
const SIGN_OF_PHI3: &str = "<|placeholder1|>";

/// Every token here is within the vocabulary.
#[derive(Default)]
pub(super) struct Roles {
    pub bos: Option<Token>,
    pub eos: Option<Token>,
    pub unknown: Option<Token>,
    pub separator: Option<Token>,
    pub padding: Option<Token>,
    pub class: Option<Token>,
    pub mask: Option<Token>,
    pub adds_bos: bool,
    pub adds_eos: bool,
    /// Whether the separator stands between the texts of a pair, after any EOS.
    pub adds_separator: bool,
    /// Whether special tokens swallow the white space after them, as a rule.
    pub swallows_space: bool,
    pub ends: Vec<Token>,
    pub suppressed: Vec<Token>,
    pub infill: InfillTokens,
    /// How further control tokens start.
    pub tags: Vec<&'static str>,
}

impl Roles {
    pub fn unnamed(adds_bos: bool) -> Self {
        Self { adds_bos, ..Self::default() }
    }

    pub fn sentence_piece() -> Self {
        Self { unknown: Some(0), bos: Some(1), eos: Some(2), adds_bos: true, ..Self::default() }
    }

    /// T5 has no separator, and early files of XLM-RoBERTa do not say that theirs is added.
    pub fn unigram() -> Self {
        Self { eos: Some(1), adds_eos: true, adds_separator: true, ..Self::default() }
    }

    pub fn bert() -> Self {
        Self { unknown: Some(100), bos: Some(101), separator: Some(102), ..Self::default() }
    }

    /// The roles that the file gives, and `defaults` for the rest.
    pub fn read(metadata: &Metadata, defaults: Self) -> Result<Self> {
        let count = metadata.get::<&[String]>("tokenizer.ggml.tokens")?.len();
        let exists = |token: Token| (token as usize) < count;
        let token = |name: &str, default: Option<Token>| {
            let key = format!("tokenizer.ggml.{name}_token_id");
            match metadata.optional::<Token>(&key)? {
                None => Ok(default.filter(|&token| exists(token))),
                // Converters have written -1 for "none".
                Some(Token::MAX) => Ok(None),
                Some(token) if exists(token) => Ok(Some(token)),
                Some(token) => Err(Error::damaged(format!("{key} is {token}, but there are only {count} tokens"))),
            }
        };
        let eos = token("eos", defaults.eos)?;
        let mut ends = Vec::from_iter(eos);
        for name in ["eot", "eom", "fim_pad"] {
            ends.extend(token(name, None)?);
        }
        // Older files have the second name of each.
        let infill = InfillTokens {
            prefix: token("fim_pre", token("prefix", None)?)?,
            suffix: token("fim_suf", token("suffix", None)?)?,
            middle: token("fim_mid", token("middle", None)?)?,
            repository: token("fim_rep", None)?,
            file_separator: token("fim_sep", None)?,
        };
        let suppressed = metadata.optional::<Vec<i32>>("tokenizer.ggml.suppress_tokens")?.unwrap_or_default();
        Ok(Self {
            suppressed: suppressed.into_iter().map(i32::cast_unsigned).filter(|&token| exists(token)).collect(),
            tags: Vec::new(),
            bos: token("bos", defaults.bos)?,
            eos,
            unknown: token("unknown", defaults.unknown)?,
            separator: token("seperator", defaults.separator)?, // GGUF's spelling
            padding: token("padding", None)?,
            class: token("cls", None)?,
            mask: token("mask", None)?,
            adds_bos: metadata.optional("tokenizer.ggml.add_bos_token")?.unwrap_or(defaults.adds_bos),
            adds_eos: metadata.optional("tokenizer.ggml.add_eos_token")?.unwrap_or(defaults.adds_eos),
            adds_separator: metadata.optional("tokenizer.ggml.add_sep_token")?.unwrap_or(defaults.adds_separator),
            swallows_space: false,
            ends,
            infill,
        })
    }

    /// BERT puts every text between CLS and SEP, whatever the flags say.
    pub fn framed_as_bert(self) -> Self {
        let (bos, eos) = (self.class.or(self.bos), self.separator.or(self.eos));
        // In a file that adds no EOS, the separator of a pair is that same SEP, not a second one.
        Self { bos, eos, adds_bos: true, adds_eos: true, adds_separator: self.adds_separator && self.adds_eos, ..self }
    }

    /// Adds the ends of a reply and the tokens for infill that are known by name.
    pub fn with_well_known(mut self, control_named: impl Fn(&str) -> Option<Token>) -> Self {
        self.infill = self.infill.or_well_known(&control_named);
        self.ends.extend([self.infill.repository, self.infill.file_separator].into_iter().flatten());
        self.ends.extend(ENDS.iter().chain(ENDS_IF_CONTROL).filter_map(|name| control_named(name)));
        if HARMONY_ENDS.iter().any(|pair| pair.iter().all(|name| control_named(name).is_some())) {
            let end_of_message = control_named("<|end|>");
            self.ends.retain(|&token| Some(token) != end_of_message);
        }
        self.swallows_space = control_named(SIGN_OF_PHI3).is_some();
        self.ends.sort_unstable();
        self.ends.dedup();
        self
    }

    /// Whether the special token of this name swallows the white space after it.
    pub fn swallows_space_after(&self, name: &[u8]) -> bool {
        self.swallows_space && !matches!(name, b"<unk>" | b"<s>" | b"<|endoftext|>")
    }

    /// Whether a token is a control token, whatever type the file gives it. Converters often get that wrong.
    pub fn implies_control(&self, token: Token, text: &str) -> bool {
        let looks_like_tag = text.len() > 2 && text.starts_with(['<', '[', '_']);
        let is_known =
            || ENDS.contains(&text) || STARTS.contains(&text) || self.tags.iter().any(|tag| text.starts_with(tag));
        looks_like_tag && (self.bos == Some(token) || self.ends.contains(&token) || is_known())
            || self.infill.includes(token, text)
    }

    /// The tokens under the names that transformers gives them.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, Token)> {
        let roles = [
            ("bos_token", self.bos),
            ("eos_token", self.eos),
            ("unk_token", self.unknown),
            ("sep_token", self.separator),
            ("pad_token", self.padding),
            ("cls_token", self.class),
            ("mask_token", self.mask),
        ];
        roles.into_iter().filter_map(|(name, token)| Some((name, token?)))
    }
}
