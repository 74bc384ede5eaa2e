//! GBNF, llama.cpp's notation for grammars.
//!
//! GBNF speaks of single characters, while llguidance is fast only with long lexemes, and its lexer takes the longest
//! match and never goes back. So every part that is regular starts as one lexeme, and then the lexemes that could run
//! past the end of another are broken up until none can. At worst that ends with single characters, which never do.

mod lower;
mod overrun;
mod parse;
mod scanner;
mod tree;

use llguidance::api::GrammarInit;

use crate::references::References;
use crate::vocabulary::Vocabulary;
use crate::{Error, Result, limits};

pub fn compile(text: &str, vocabulary: &Vocabulary) -> Result<(GrammarInit, References)> {
    limits::check(text.len(), limits::SOURCE_BYTES, "bytes")?;
    let parsed = parse::parse(text, vocabulary)?;
    let (rules, regexes) = lower::lower(parsed.tree, parsed.root)?;
    let endless = |_: &[usize]| Error::Grammar {
        line: parsed.root_line,
        problem: "no text completes the rule root; give every recursive rule an alternative that ends".into(),
    };
    let references = References::new(parsed.named_tokens, vocabulary.tokenizer.vocab_size() as u32);
    Ok((rules.finish(regexes, &[0], endless)?, references))
}
