//! How strings, keys and words are written. Tool calls have notations besides JSON.

use llguidance::derivre::{JsonQuoteOptions, RegexAst};

use super::Compiler;
use crate::Result;
use crate::regexes::Regex;

/// The compiled form of [`chaski_text::reply::Arguments`].
#[derive(Clone, Copy)]
pub enum Notation {
    Json,
    Marked(Regex),
    /// For the outermost object. What is inside is JSON.
    Pairs(PairTags),
}

#[derive(Clone, Copy)]
pub struct PairTags {
    pub before_key: Regex,
    pub before_string: Regex,
    pub before_json: Regex,
    pub after_value: Regex,
    pub is_padded: bool,
}

/// Where a string stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Value,
    Key,
    /// Between the tags of a pair.
    PairValue,
    PairKey,
}

/// Any bytes. Ruling out any text instead would leave states that take a search to be found dead.
pub const ANYTHING: Regex = Regex::ANY_BYTE_STRING;

const BARE_KEY: &str = r#"[^\s:,{}\[\]<"]+( [^\s:,{}\[\]<"]+)*"#;
const PAIR_KEY: &str = r#"[^<>"\n]+"#;

impl Compiler<'_> {
    /// The strings whose content matches. Only what JSON must escape is escaped.
    pub(super) fn quote(&mut self, content: Regex, role: Role) -> Result<Regex> {
        match (role, self.notation) {
            (Role::PairValue, _) => Ok(content),
            (Role::PairKey, _) => self.narrowed(content, PAIR_KEY),
            (_, Notation::Marked(mark)) => {
                let inside = self.without(content, mark)?;
                let marked = self.regexes.sequence(&[mark, inside, mark])?;
                let bare = if role == Role::Key { self.narrowed(content, BARE_KEY)? } else { Regex::NO_MATCH };
                self.regexes.any_of(&[marked, bare])
            }
            _ => {
                let content = Box::new(RegexAst::ExprRef(content));
                self.regexes.add(&RegexAst::JsonQuote(content, JsonQuoteOptions::regular()))
            }
        }
    }

    /// Templates that do not write JSON print Python's words, and so their models do.
    pub(super) fn word(&mut self, json: &str, python: &str) -> Result<Regex> {
        let has_python = !matches!(self.notation, Notation::Json);
        self.regexes.parse(&if has_python { format!("{json}|{python}") } else { json.to_owned() })
    }

    /// The texts that do not hold a marker.
    pub(super) fn without(&mut self, texts: Regex, marker: Regex) -> Result<Regex> {
        let holding = self.regexes.sequence(&[ANYTHING, marker, ANYTHING])?;
        self.regexes.except(texts, &[holding])
    }

    fn narrowed(&mut self, texts: Regex, source: &str) -> Result<Regex> {
        let allowed = self.regexes.parse(source)?;
        self.regexes.all_of(&[texts, allowed])
    }
}
