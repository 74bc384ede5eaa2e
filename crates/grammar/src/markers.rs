//! The markers of a reply's format, as regular expressions.

use std::collections::BTreeSet;

use chaski_text::reply::{Item, LONGEST_GAP, LONGEST_ID, Marker, Sign};
use chaski_text::{Token, Tokenizer};
use llguidance::derivre::RegexAst;

use crate::Result;
use crate::references::{self, References};
use crate::regexes::{Regex, Regexes};

/// Compiles markers, and notes the control tokens in them.
pub struct Markers<'a> {
    tokenizer: &'a Tokenizer,
    controls: BTreeSet<Token>,
}

impl<'a> Markers<'a> {
    pub fn new(tokenizer: &'a Tokenizer) -> Self {
        Self { tokenizer, controls: BTreeSet::new() }
    }

    /// What the parser takes for any of some patterns.
    pub fn any_of(
        &mut self,
        patterns: impl IntoIterator<Item = impl AsRef<str>>,
        regexes: &mut Regexes,
    ) -> Result<Regex> {
        let options = patterns.into_iter().map(|pattern| self.one(pattern.as_ref(), regexes));
        let options = options.collect::<Result<Vec<_>>>()?;
        regexes.any_of(&options)
    }

    pub fn one(&mut self, pattern: &str, regexes: &mut Regexes) -> Result<Regex> {
        let marker = Marker::new(pattern, self.tokenizer);
        self.controls.extend(marker.controls());
        let parts = marker.0.into_iter().map(|item| match item {
            Item::Gap => regexes.parse(&format!(r"[ \n\t]{{0,{LONGEST_GAP}}}")),
            Item::Id => regexes.parse(&format!("[0-9A-Za-z]{{1,{LONGEST_ID}}}")),
            Item::Sign(sign) => regexes.add(&RegexAst::ByteLiteral(spelling(&[sign]))),
        });
        let parts = parts.collect::<Result<Vec<_>>>()?;
        regexes.sequence(&parts)
    }

    pub fn references(self) -> References {
        let named = self.controls.into_iter().map(|token| token..=token).collect();
        References::new(named, self.tokenizer.vocab_size() as Token)
    }
}

/// What the parser reads for some signs.
pub fn spelling(signs: &[Sign]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for &sign in signs {
        match sign {
            Sign::Byte(byte) => bytes.push(byte),
            Sign::Control(token) => bytes.extend(references::spelling(token)),
        }
    }
    bytes
}
