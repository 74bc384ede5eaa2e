//! Output constrained by a JSON schema or a grammar.
//!
//! Schemas and GBNF are both compiled to context-free rules over regular lexemes, which llguidance then runs.
//!
//! Internal to chaski: this API may change in any release.

mod error;
mod gbnf;
mod lark;
mod limits;
mod matcher;
mod references;
mod regexes;
mod rules;
mod schema;
mod vocabulary;

use std::sync::Arc;

use chaski_text::Tokenizer;
use serde_json::Value;

use self::error::catch_panic;
pub use self::error::{Error, Result};
use self::limits::Effort;
pub use self::matcher::Matcher;
use self::references::References;
use self::vocabulary::Vocabulary;

/// Compiles constraints for one vocabulary. Indexing that takes a moment, so make one and share it.
pub struct Grammars {
    vocabulary: Arc<Vocabulary>,
}

impl Grammars {
    /// Indexes a tokenizer's vocabulary.
    pub fn new(tokenizer: Arc<Tokenizer>) -> Self {
        Self { vocabulary: Arc::new(Vocabulary::new(tokenizer)) }
    }

    /// A matcher for JSON that is valid under a schema.
    pub fn json_schema(&self, schema: &Value) -> Result<Matcher> {
        self.compile_schema(schema, true)
    }

    /// The same, but keywords that cannot always be enforced are passed over, so that the JSON may break them.
    pub fn lenient_json_schema(&self, schema: &Value) -> Result<Matcher> {
        self.compile_schema(schema, false)
    }

    fn compile_schema(&self, schema: &Value, is_strict: bool) -> Result<Matcher> {
        let grammar = catch_panic(|| schema::compile(schema, is_strict))??;
        Matcher::new(&self.vocabulary, grammar, References::default(), Effort::SCHEMA)
    }

    /// A matcher for a grammar in GBNF, or in Lark if it starts with `%llguidance`.
    pub fn gbnf(&self, text: &str) -> Result<Matcher> {
        let text = text.trim_start_matches('\u{feff}');
        let (grammar, references) = if text.trim_start().starts_with("%llguidance") {
            (lark::compile(text, &self.vocabulary)?, References::default())
        } else {
            catch_panic(|| gbnf::compile(text, &self.vocabulary))??
        };
        Matcher::new(&self.vocabulary, grammar, references, Effort::GRAMMAR)
    }
}
