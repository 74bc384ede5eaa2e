//! The tokens, each held once, as the bytes that it stands for.

use std::hash::BuildHasher;

use chaski_gguf::{FromValue, Metadata};
use foldhash::fast::FixedState;
use hashbrown::HashTable;

use super::roles::Roles;
use crate::{Error, Result, Token};

/// Appends the bytes that a token stands for, given its spelling in the file.
pub(super) type Spell = fn(&str, &mut Vec<u8>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Normal,
    /// Includes the unknown token.
    Control,
    UserDefined,
    /// One byte of a character that has no token.
    Byte,
    Unused,
}

impl Kind {
    fn from_gguf(token_type: i32) -> Self {
        match token_type {
            1 => Self::Normal,
            2 | 3 => Self::Control,
            4 => Self::UserDefined,
            6 => Self::Byte,
            _ => Self::Unused,
        }
    }

    /// Whether the token is looked for in the raw text, before that is split into words.
    pub fn is_special(self) -> bool {
        matches!(self, Self::Control | Self::UserDefined)
    }
}

pub(super) struct Vocabulary {
    bytes: Vec<u8>,
    /// Where each piece starts in `bytes`, and where the last one ends.
    bounds: Vec<usize>,
    kinds: Vec<Kind>,
    /// The tokens that words are made of, by piece. No control token is here, so no merge can make one.
    index: HashTable<Token>,
}

impl Vocabulary {
    pub fn read(metadata: &Metadata, roles: &Roles, spell: Spell) -> Result<Self> {
        let texts: &[String] = metadata.get("tokenizer.ggml.tokens")?;
        if texts.is_empty() {
            return Err(Error::damaged("the vocabulary is empty".into()));
        }
        let types = per_token::<i32>(metadata, "tokenizer.ggml.token_type", texts.len())?;
        let mut kinds = types
            .map_or_else(|| vec![Kind::Normal; texts.len()], |types| types.into_iter().map(Kind::from_gguf).collect());
        let mut bytes = Vec::new();
        let mut bounds = Vec::with_capacity(texts.len() + 1);
        bounds.push(0);
        for ((token, text), kind) in (0..).zip(texts).zip(&mut kinds) {
            if roles.implies_control(token, text) {
                *kind = Kind::Control;
            }
            match kind {
                Kind::Normal => spell(text, &mut bytes),
                Kind::Control | Kind::UserDefined => bytes.extend(text.as_bytes()),
                Kind::Byte => bytes.push(parse_byte(text)?),
                Kind::Unused => {}
            }
            bounds.push(bytes.len());
        }
        bytes.shrink_to_fit();
        let mut vocabulary = Self { bytes, bounds, kinds, index: HashTable::new() };
        vocabulary.index = vocabulary.build_index();
        Ok(vocabulary)
    }

    pub fn len(&self) -> usize {
        self.kinds.len()
    }

    pub fn kind(&self, token: Token) -> Kind {
        self.kinds.get(token as usize).copied().unwrap_or(Kind::Unused)
    }

    pub fn piece(&self, token: Token) -> &[u8] {
        match self.bounds.get(token as usize..) {
            Some(&[start, end, ..]) => &self.bytes[start..end],
            _ => &[],
        }
    }

    pub fn tokens_of(&self, kind: Kind) -> impl Iterator<Item = Token> {
        (0..).zip(&self.kinds).filter_map(move |(token, &other)| (other == kind).then_some(token))
    }

    /// By byte, the token that stands for it in a character that has none.
    pub fn byte_tokens(&self) -> Vec<Option<Token>> {
        let mut byte_tokens = vec![None; 256];
        for token in self.tokens_of(Kind::Byte) {
            byte_tokens[usize::from(self.piece(token)[0])] = Some(token);
        }
        byte_tokens
    }

    /// The normal or user-defined token that stands for these bytes.
    pub fn find(&self, piece: &[u8]) -> Option<Token> {
        self.index.find(hash(piece), |&token| self.piece(token) == piece).copied()
    }

    fn build_index(&self) -> HashTable<Token> {
        let mut index = HashTable::with_capacity(self.len());
        // Of two tokens with the same bytes, the normal one is the one that merges refer to.
        for token in self.tokens_of(Kind::Normal).chain(self.tokens_of(Kind::UserDefined)) {
            let piece = self.piece(token);
            let entry = index.entry(hash(piece), |&other| self.piece(other) == piece, |&other| hash(self.piece(other)));
            entry.or_insert(token);
        }
        index
    }
}

/// An optional array with one item for each of `count` tokens.
pub(super) fn per_token<T>(metadata: &Metadata, key: &str, count: usize) -> Result<Option<Vec<T>>>
where
    T: for<'a> FromValue<'a>,
{
    match metadata.optional::<Vec<T>>(key)? {
        Some(items) if items.len() != count => {
            Err(Error::damaged(format!("{key} has {} items for {count} tokens", items.len())))
        }
        items => Ok(items),
    }
}

fn hash(piece: &[u8]) -> u64 {
    FixedState::default().hash_one(piece)
}

fn parse_byte(text: &str) -> Result<u8> {
    let digits = text.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
    let byte = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
    byte.ok_or_else(|| Error::damaged(format!("the byte token {text:?} is not of the form <0x41>")))
}
