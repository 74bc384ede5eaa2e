//! What arrays and objects share: brackets, commas, and the white space beside them.

use super::Compiler;
use crate::Result;
use crate::regexes::{Count, Regex, Regexes};
use crate::rules::Symbol;

/// Enough for compact, spaced and indented JSON. There is one place for it between any two tokens, never two.
const SPACE: &str = r"( |\n( {0,40}|\t{0,20}))?";

pub struct Punctuation {
    pub array: Brackets,
    pub object: Brackets,
    pub colon: Symbol,
}

#[derive(Clone, Copy)]
pub struct Brackets {
    pub open: Symbol,
    comma: Symbol,
    close: Symbol,
    close_empty: Symbol,
}

impl Punctuation {
    pub fn new(regexes: &mut Regexes) -> Result<Self> {
        let mut lexeme = |source: String| regexes.parse(&source).map(Symbol::Lexeme);
        let mut brackets = |open: char, close: char| -> Result<_> {
            Ok(Brackets {
                open: lexeme(format!(r"\{open}{SPACE}"))?,
                comma: lexeme(format!(",{SPACE}"))?,
                close: lexeme(format!(r"{SPACE}\{close}"))?,
                close_empty: lexeme(format!(r"\{close}"))?,
            })
        };
        Ok(Self { array: brackets('[', ']')?, object: brackets('{', '}')?, colon: lexeme(format!(" ?:{SPACE}"))? })
    }
}

impl Brackets {
    /// For items that bring their own tags.
    pub const NONE: Self = {
        let nothing = Symbol::Lexeme(Regex::EMPTY_STRING);
        Self { open: nothing, comma: nothing, close: nothing, close_empty: nothing }
    };

    /// One more item after some that are written, and what comes after it.
    pub fn item(self, written: u32, item: Symbol, rest: &[Symbol]) -> Vec<Symbol> {
        [&[self.comma][..usize::from(written > 0)], &[item], rest].concat()
    }

    pub fn close(self, written: u32) -> Vec<Symbol> {
        vec![if written > 0 { self.close } else { self.close_empty }]
    }
}

impl Compiler<'_> {
    /// The end of a container: as many items of one kind as bring those that are written to the count, and a bracket.
    pub(super) fn ending(&mut self, brackets: Brackets, written: u32, item: Option<Symbol>, count: Count) -> Symbol {
        let mut alternatives = Vec::from_iter((written >= count.min).then(|| brackets.close(written)));
        if let Some(item) = item.filter(|_| count.reaches(written + 1)) {
            let another = self.rules.add(vec![brackets.item(1, item, &[])]);
            let others = self.rules.repeat(another, count.after(written + 1));
            alternatives.push(brackets.item(written, item, &[others, brackets.close]));
        }
        self.rules.add(alternatives)
    }
}
