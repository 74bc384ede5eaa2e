//! Output constrained by a JSON schema, a grammar, or the tools that may be called.
//!
//! Schemas and GBNF are both compiled to context-free rules over regular lexemes, which llguidance then runs.
//!
//! Internal to chaski: this API may change in any release.

mod calls;
mod error;
mod gbnf;
mod guide;
mod lark;
mod limits;
mod markers;
mod matcher;
mod references;
mod regexes;
mod rules;
mod schema;
mod vocabulary;

use std::collections::HashMap;
use std::sync::Arc;

use chaski_text::Tokenizer;
use chaski_text::reply::{CallFormat, Signature};
use serde_json::Value;

pub use self::calls::Tool;
use self::error::catch_panic;
pub use self::error::{Error, Result};
pub use self::guide::{Budget, Guide};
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

    /// A matcher for one call of any of the tools, or with `is_parallel` for one or more. With it comes what the parser
    /// must know of each tool to read them back.
    pub fn calls(
        &self,
        format: &CallFormat,
        tools: &[Tool],
        is_parallel: bool,
    ) -> Result<(Matcher, HashMap<String, Signature>)> {
        let calls = catch_panic(|| calls::compile(format, tools, is_parallel, &self.vocabulary.tokenizer))??;
        Ok((Matcher::new(&self.vocabulary, calls.grammar, calls.references, Effort::SCHEMA)?, calls.signatures))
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
