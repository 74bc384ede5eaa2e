//! JSON schemas.

use llguidance::api::{GrammarInit, TopLevelGrammar};
use serde_json::Value;

use crate::Result;

pub fn compile(schema: &Value) -> Result<GrammarInit> {
    Ok(GrammarInit::Serialized(TopLevelGrammar::from_json_schema(schema.clone())))
}
