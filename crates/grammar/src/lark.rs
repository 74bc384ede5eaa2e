//! Grammars in llguidance's own notation.

use chaski_text::with_stack;
use llguidance::api::{GrammarInit, TopLevelGrammar};

use crate::error::{catch_panic, first_line};
use crate::vocabulary::Vocabulary;
use crate::{Error, Result, limits};

/// llguidance recurses along every chain of rules. This is room for the longest that a byte of Lark can add to.
const STACK_PER_BYTE: usize = 4096;

pub fn compile(text: &str, vocabulary: &Vocabulary) -> Result<GrammarInit> {
    limits::check(text.len(), limits::LARK_BYTES, "bytes of Lark")?;
    // llguidance's schema compiler takes its options from the schema, and copies `$ref`s without a bound.
    if text.contains("%json") {
        return Err(Error::Lark("%json is not supported: send a schema in place of the grammar".into()));
    }
    let compile = || {
        let source = GrammarInit::Serialized(TopLevelGrammar::from_lark(text.to_owned()));
        let (tokens, limits) = (vocabulary.factory.tok_env().clone(), limits::Effort::GRAMMAR.parser_limits());
        let compiled = catch_panic(|| source.to_internal(Some(tokens), limits))?;
        let (grammar, lexer) = compiled.map_err(|error| Error::Lark(first_line(error)))?;
        Ok(GrammarInit::Internal(grammar, lexer))
    };
    with_stack(STACK_PER_BYTE * text.len(), compile).map_err(Error::too_complex)?
}
