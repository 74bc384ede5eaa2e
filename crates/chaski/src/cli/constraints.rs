//! The flags that hold a reply to a JSON schema or a grammar.

use std::path::PathBuf;

use anyhow::{Context, Result};
use chaski::ReplyOptions;

use crate::input::read_prose;

#[derive(clap::Args)]
#[group(multiple = false)]
#[command(next_help_heading = "The form of a reply")]
pub struct ConstraintFlags {
    /// Reply with JSON that is valid under this schema; {} for any JSON
    #[arg(short, long, value_name = "SCHEMA")]
    json_schema: Option<String>,

    /// The same, from a file [also -jf]
    #[arg(long, value_name = "FILE")]
    json_schema_file: Option<PathBuf>,

    /// Reply with a text that this grammar allows
    #[arg(long, value_name = "GBNF")]
    grammar: Option<String>,

    /// The same, from a file
    #[arg(long, value_name = "FILE")]
    grammar_file: Option<PathBuf>,
}

impl ConstraintFlags {
    pub fn add_to(&self, options: ReplyOptions) -> Result<ReplyOptions> {
        if let Some(gbnf) = self.grammar.clone().or(read_prose(self.grammar_file.as_deref())?) {
            return Ok(options.grammar(gbnf));
        }
        let file = self.json_schema_file.as_deref();
        let Some(schema) = self.json_schema.clone().or(read_prose(file)?) else { return Ok(options) };
        options.json_schema(schema).context(file.map_or("--json-schema".to_owned(), |path| path.display().to_string()))
    }
}
