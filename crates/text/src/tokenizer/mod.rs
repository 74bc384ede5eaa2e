//! Text to tokens and back, from the vocabulary in a GGUF file.

mod byte_level;
mod charsmap;
mod families;
mod infill;
mod merge;
mod roles;
mod sentence_piece;
mod special;
mod splitter;
mod unigram;
mod vocabulary;
mod word_piece;

use chaski_gguf::Metadata;

use self::byte_level::ByteLevel;
use self::infill::InfillTokens;
use self::roles::Roles;
use self::sentence_piece::SentencePiece;
use self::special::SpecialTokens;
use self::unigram::Unigram;
use self::vocabulary::{Kind, Vocabulary};
use self::word_piece::WordPiece;
use crate::{Error, Result, Token};

/// How [`Tokenizer::encode`] treats special tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EncodeOptions {
    /// Put the tokens that the model expects around a text: BOS, EOS, or BERT's CLS and SEP.
    pub add_special: bool,
    /// Turn the text of a control token into that token. User-defined tokens match either way.
    pub parse_special: bool,
}

/// What turns the text between special tokens into tokens.
enum Algorithm {
    ByteLevel(ByteLevel),
    SentencePiece(SentencePiece),
    Unigram(Unigram),
    WordPiece(WordPiece),
}

/// A model's tokenizer.
pub struct Tokenizer {
    vocabulary: Vocabulary,
    algorithm: Algorithm,
    special: SpecialTokens,
    roles: Roles,
}

impl Tokenizer {
    /// Builds the tokenizer that the `tokenizer.ggml.*` keys describe.
    pub fn new(metadata: &Metadata) -> Result<Self> {
        Self::with_controls(metadata, Vec::new())
    }

    /// The same, but tokens that start with one of the `tags` are control tokens, whatever type the file gives them.
    pub fn with_controls(metadata: &Metadata, tags: Vec<&'static str>) -> Result<Self> {
        let read_roles = |defaults| Roles::read(metadata, defaults).map(|roles| Roles { tags, ..roles });
        let (vocabulary, algorithm, roles) = match metadata.get("tokenizer.ggml.model")? {
            "gpt2" => {
                let family = families::find(metadata)?;
                let roles = read_roles(Roles::unnamed(family.adds_bos))?;
                let vocabulary = Vocabulary::read(metadata, &roles, byte_level::spell)?;
                let algorithm = ByteLevel::new(metadata, family, &vocabulary)?;
                (vocabulary, Algorithm::ByteLevel(algorithm), roles)
            }
            "llama" => {
                let roles = read_roles(Roles::sentence_piece())?;
                let vocabulary = Vocabulary::read(metadata, &roles, sentence_piece::spell)?;
                let algorithm = SentencePiece::with_scores(metadata, &vocabulary, roles.unknown)?;
                (vocabulary, Algorithm::SentencePiece(algorithm), roles)
            }
            "gemma4" => {
                // The model needs BOS, though early files say that it does not.
                let roles = Roles { adds_bos: true, ..read_roles(Roles::default())? };
                let vocabulary = Vocabulary::read(metadata, &roles, sentence_piece::spell)?;
                let algorithm = SentencePiece::with_merges(metadata, &vocabulary, roles.unknown)?;
                (vocabulary, Algorithm::SentencePiece(algorithm), roles)
            }
            "t5" => {
                let roles = read_roles(Roles::unigram())?;
                let vocabulary = Vocabulary::read(metadata, &roles, sentence_piece::spell)?;
                let algorithm = Unigram::new(metadata, &vocabulary, roles.unknown)?;
                (vocabulary, Algorithm::Unigram(algorithm), roles)
            }
            "bert" => {
                let roles = read_roles(Roles::bert())?.framed_as_bert();
                let vocabulary = Vocabulary::read(metadata, &roles, word_piece::spell)?;
                let algorithm = WordPiece::new(metadata, &vocabulary, roles.unknown)?;
                (vocabulary, Algorithm::WordPiece(algorithm), roles)
            }
            model => return Err(Error::UnknownTokenizer(model.to_owned())),
        };
        let special = SpecialTokens::new(&vocabulary);
        let roles = roles.with_well_known(|text| special.control_named(&vocabulary, text));
        Ok(Self { vocabulary, algorithm, special, roles })
    }

    /// The number of tokens.
    pub fn vocab_size(&self) -> usize {
        self.vocabulary.len()
    }

    /// The token that begins a text (CLS, for BERT).
    pub fn bos(&self) -> Option<Token> {
        self.roles.bos
    }

    /// The token that ends a text (SEP, for BERT).
    pub fn eos(&self) -> Option<Token> {
        self.roles.eos
    }

    /// Whether the model expects [`bos`](Self::bos) before every text.
    pub fn adds_bos(&self) -> bool {
        self.roles.adds_bos && self.roles.bos.is_some()
    }

    /// Whether it expects [`eos`](Self::eos) after every text.
    pub fn adds_eos(&self) -> bool {
        self.roles.adds_eos && self.roles.eos.is_some()
    }

    /// The tokens that end a reply, in ascending order.
    pub fn end_of_generation(&self) -> &[Token] {
        &self.roles.ends
    }

    /// The tokens that the publisher says are never to be generated.
    pub fn suppressed(&self) -> &[Token] {
        &self.roles.suppressed
    }

    /// The tokens for filling in the middle of a text.
    pub fn infill(&self) -> InfillTokens {
        self.roles.infill
    }

    /// The bytes that a token stands for: a control token's name, and nothing for an unused or out-of-range token.
    pub fn piece(&self, token: Token) -> &[u8] {
        self.vocabulary.piece(token)
    }

    /// Whether the token structures the text (BOS, the end of a turn, the unknown token) and is no part of it.
    pub fn is_control(&self, token: Token) -> bool {
        self.vocabulary.kind(token) == Kind::Control
    }

    /// The control token of this name.
    pub fn control(&self, name: &str) -> Option<Token> {
        self.special.control_named(&self.vocabulary, name)
    }

    /// The tokens of a text.
    pub fn encode(&self, text: &str, options: EncodeOptions) -> Vec<Token> {
        let mut tokens = Vec::from_iter(self.roles.bos.filter(|_| options.add_special && self.roles.adds_bos));
        self.encode_into(text, true, |_| options.parse_special, &mut tokens);
        tokens.extend(self.roles.eos.filter(|_| options.add_special && self.roles.adds_eos));
        tokens
    }

    /// The text of some tokens, with control tokens shown, and without the spaces that `encode` adds.
    pub fn decode(&self, tokens: &[Token]) -> String {
        let mut bytes = Vec::new();
        let (mut starts_text, mut starts_run) = (true, true);
        for &token in tokens {
            let piece = self.piece(token);
            let is_special = self.vocabulary.kind(token).is_special();
            let has_added_space = starts_run && !is_special && self.adds_space(starts_text);
            bytes.extend(piece.strip_prefix(b" ").filter(|_| has_added_space).unwrap_or(piece));
            starts_text &= Some(token) == self.roles.bos;
            starts_run = is_special;
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The tokens of two texts with the special tokens around and between them, and where the second text starts.
    pub(crate) fn encode_pair(&self, first: &str, second: &str) -> (Vec<Token>, usize) {
        let mut tokens = self.encode(first, EncodeOptions { add_special: true, parse_special: false });
        tokens.extend(self.roles.separator.filter(|_| self.roles.adds_separator));
        let second_start = tokens.len();
        self.encode_into(second, true, |_| false, &mut tokens);
        tokens.extend(self.roles.eos.filter(|_| self.roles.adds_eos));
        (tokens, second_start)
    }

    /// Appends the tokens of a text. A control token counts only at an offset where `allows_control` says so.
    pub(crate) fn encode_into(
        &self,
        text: &str,
        starts_text: bool,
        allows_control: impl Fn(usize) -> bool,
        tokens: &mut Vec<Token>,
    ) {
        let mut run_start = 0;
        for (at, _) in text.char_indices() {
            if at < run_start || !self.special.may_start_with(text.as_bytes()[at]) {
                continue;
            }
            let found = self.special.starting(&self.vocabulary, &text[at..]);
            if let Some(token) = found.filter(|&token| !self.is_control(token) || allows_control(at)).last() {
                self.encode_run(&text[run_start..at], starts_text && run_start == 0, tokens);
                tokens.push(token);
                run_start = at + self.piece(token).len();
                if self.roles.swallows_space_after(self.piece(token)) {
                    run_start = text.len() - text[run_start..].trim_start().len();
                }
            }
        }
        self.encode_run(&text[run_start..], starts_text && run_start == 0, tokens);
    }

    /// Whether the text starts with a control token, or with the first part of one that is broken off
    /// by the end of the text or by the start of another special token.
    pub(crate) fn may_start_control(&self, text: &str) -> bool {
        let bytes = text.as_bytes();
        let Some(first) = bytes.first().filter(|&&first| self.special.may_start_with(first)) else { return false };
        let is_break = |at: usize| bytes.get(at).is_none_or(|&next| self.special.may_start_with(next));
        // Only tags count in part: were some token to start with a letter, every other word would.
        self.special.starting(&self.vocabulary, text).any(|token| self.is_control(token))
            || first.is_ascii_punctuation() && self.special.control_prefixes(&self.vocabulary, text).any(is_break)
    }

    /// The variables that name special tokens in a chat template, with their text.
    pub(crate) fn template_variables(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.roles.named().map(|(name, token)| (name, String::from_utf8_lossy(self.piece(token)).into_owned()))
    }

    /// Encodes a run of text that has no special token in it.
    fn encode_run(&self, run: &str, starts_text: bool, tokens: &mut Vec<Token>) {
        match &self.algorithm {
            _ if run.is_empty() => {}
            Algorithm::ByteLevel(algorithm) => algorithm.encode(&self.vocabulary, run, tokens),
            Algorithm::SentencePiece(algorithm) => algorithm.encode(&self.vocabulary, run, starts_text, tokens),
            Algorithm::Unigram(algorithm) => algorithm.encode(&self.vocabulary, run, tokens),
            Algorithm::WordPiece(algorithm) => algorithm.encode(&self.vocabulary, run, tokens),
        }
    }

    fn adds_space(&self, starts_text: bool) -> bool {
        match &self.algorithm {
            Algorithm::ByteLevel(_) => false,
            Algorithm::SentencePiece(algorithm) => algorithm.adds_space(starts_text),
            // After a special token, the space that it adds also stands for any that the text had.
            Algorithm::Unigram(algorithm) => starts_text && algorithm.adds_space,
            Algorithm::WordPiece(_) => starts_text,
        }
    }
}
