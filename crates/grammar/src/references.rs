//! GBNF's references to whole tokens.
//!
//! llguidance's own take the first reference that fits and drop every other reading. So to the parser, a token that is
//! matched by reference is one more kind of character: a marker byte, then a code point that stands for its id.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

use chaski_text::Token;
use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

pub const MARKER: u8 = 0xfe;

/// The references of one grammar.
#[derive(Default)]
pub struct References {
    /// The tokens that some reference lists. Characters never match them.
    pub named: Vec<RangeInclusive<Token>>,
    /// Runs of tokens that no reference tells apart. They cover the vocabulary, if there is any reference.
    pub runs: Vec<Range<Token>>,
}

impl References {
    pub fn new(named: Vec<RangeInclusive<Token>>, vocab_size: Token) -> Self {
        let cuts: BTreeSet<_> = named.iter().flat_map(|run| [0, *run.start(), run.end() + 1, vocab_size]).collect();
        let runs = cuts.iter().zip(cuts.iter().skip(1)).map(|(&start, &end)| start..end).collect();
        Self { named, runs }
    }

    pub fn names(&self, token: Token) -> bool {
        self.named.iter().any(|range| range.contains(&token))
    }
}

/// What the parser reads for a token that a reference matches.
pub fn spelling(token: Token) -> [u8; 5] {
    let mut bytes = [MARKER; 5];
    code_point(token).encode_utf8(&mut bytes[1..]);
    bytes
}

/// The code points of some tokens.
pub fn class(ranges: &[RangeInclusive<Token>]) -> ClassUnicode {
    ClassUnicode::new(ranges.iter().map(|run| ClassUnicodeRange::new(code_point(*run.start()), code_point(*run.end()))))
}

/// Those of four bytes are a million in a row, which is more than any vocabulary has tokens.
fn code_point(token: Token) -> char {
    char::from_u32(token.saturating_add(0x1_0000)).unwrap_or(char::MAX)
}
