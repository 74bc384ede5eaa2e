//! What the text of a reply must look like.

use std::fmt::Display;

use chaski_api::{Form, Language};
use serde_json::Value;

use super::ReplyOptions;
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Debug)]
pub(super) enum FormSource {
    Schema(Value),
    Grammar(String),
}

impl ReplyOptions {
    /// Holds the text to a JSON schema, given as text or as a `serde_json::Value`. Reasoning before it stays free.
    pub fn json_schema(self, schema: impl Display) -> Result<Self> {
        Ok(Self { form: Some(FormSource::Schema(crate::tool::parse_schema(schema)?)), ..self })
    }

    /// Holds the text to a GBNF grammar, in place of any schema. A faulty one is refused when a reply starts.
    pub fn grammar(self, gbnf: impl Into<String>) -> Self {
        Self { form: Some(FormSource::Grammar(gbnf.into())), ..self }
    }

    pub(crate) fn form(&self, language: &Language) -> Result<Option<Form>> {
        let (matcher, grammar) = match &self.form {
            None => return Ok(None),
            Some(FormSource::Schema(schema)) => (language.grammars().json_schema(schema), None),
            Some(FormSource::Grammar(gbnf)) => (language.grammars().gbnf(gbnf), Some(gbnf.clone())),
        };
        Ok(Some(Form { matcher: matcher.map_err(|cause| Error::unnamed(ErrorKind::InvalidInput, cause))?, grammar }))
    }
}
