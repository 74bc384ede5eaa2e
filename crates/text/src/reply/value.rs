//! An argument that is written between tags, where a string has no quotes.

use std::collections::HashMap;

use super::literal::{Literal, escape, json_word};

/// The types that an argument may have. A text is a string unless it looks like one of the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are JSON's")]
pub struct Kinds {
    pub null: bool,
    pub boolean: bool,
    pub integer: bool,
    pub fraction: bool,
    pub string: bool,
    pub array: bool,
    pub object: bool,
}

/// The types of a tool's arguments.
#[derive(Clone, Debug, Default)]
pub struct Signature {
    /// Of those that its schema names.
    pub named: HashMap<String, Kinds>,
    /// Of any other.
    pub others: Kinds,
}

impl Kinds {
    /// Nothing but a string.
    pub const STRING: Self = Self {
        string: true,
        null: false,
        boolean: false,
        integer: false,
        fraction: false,
        array: false,
        object: false,
    };

    fn has_scalar(self, text: &[u8]) -> bool {
        match json_word(text) {
            b"null" => self.null,
            b"true" | b"false" => self.boolean,
            _ if !is_numeric(text) || serde_json::from_slice::<serde_json::Number>(text).is_err() => false,
            _ => self.fraction || self.integer && text[1..].iter().all(u8::is_ascii_digit),
        }
    }
}

fn is_numeric(text: &[u8]) -> bool {
    text.iter().all(|byte| b"0123456789+-.eE".contains(byte))
}

#[derive(Clone)]
pub(super) enum Value {
    /// With what has come of it.
    Undecided(Kinds, Vec<u8>),
    String,
    Json(Literal),
}

impl Value {
    pub fn new(kinds: Kinds, json: &mut Vec<u8>) -> Self {
        if kinds == Kinds::STRING {
            json.push(b'"');
            Self::String
        } else if kinds.string {
            Self::Undecided(kinds, Vec::new())
        } else {
            Self::Json(Literal::default())
        }
    }

    /// Not inside a string of JSON, which may quote the closing tag.
    pub fn may_end(&self) -> bool {
        !matches!(self, Self::Json(literal) if !literal.is_balanced())
    }

    pub fn push(&mut self, byte: u8, json: &mut Vec<u8>) {
        match self {
            Self::String => escape(byte, json),
            Self::Json(literal) => literal.push(byte, json),
            Self::Undecided(kinds, text) => {
                text.push(byte);
                let kinds = match text[0] {
                    b'[' if kinds.array => Kinds::default(),
                    b'{' if kinds.object => Kinds::default(),
                    _ if text.len() <= "false".len() || is_numeric(&[byte]) && is_numeric(&text[..1]) => return,
                    _ => Kinds::STRING,
                };
                self.decide(kinds, json);
            }
        }
    }

    pub fn end(&mut self, json: &mut Vec<u8>) {
        if let Self::Undecided(kinds, text) = self {
            let kinds = if kinds.has_scalar(text) { Kinds::default() } else { Kinds::STRING };
            self.decide(kinds, json);
        }
        match self {
            Self::Json(literal) => literal.end_word(json),
            _ => json.push(b'"'),
        }
    }

    fn decide(&mut self, kinds: Kinds, json: &mut Vec<u8>) {
        if let Self::Undecided(_, text) = std::mem::replace(self, Self::new(kinds, json)) {
            text.into_iter().for_each(|byte| self.push(byte, json));
        }
    }
}
