//! MiniJinja, set up as transformers sets up Jinja.

use std::error::Error as _;
use std::fmt::Write;

use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, ErrorKind, Value};

use super::source::prepare;
use super::{json, python};
use crate::{Error, Result, with_stack};

const NAME: &str = "template";

/// One unit pays for an instruction, or for 64 bytes. Some templates are quadratic in the number of messages.
const FUEL: u64 = 50_000_000;

/// Seven times the longest that publishers have written.
const MAX_SOURCE_BYTES: usize = 128 << 10;
/// MiniJinja recurses along a chain of operators, such as `a+a+a`.
const STACK_PER_BYTE: usize = 1024;

/// Marks an error as coming from `raise_exception`.
#[derive(Debug, thiserror::Error)]
#[error("raised by the template")]
struct Raised;

pub(super) fn compile(source: &str) -> Result<Environment<'static>> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(Error::InvalidTemplate(format!("it is longer than the limit of {} KiB", MAX_SOURCE_BYTES >> 10)));
    }
    let invalid = |error| Error::InvalidTemplate(describe(&error));
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(invalid)?);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_fuel(Some(FUEL));
    environment.add_filter("tojson", json::tojson);
    environment.add_function("raise_exception", raise_exception);
    python::install(&mut environment);
    let added = with_stack(STACK_PER_BYTE * source.len(), || environment.add_template_owned(NAME, prepare(source)));
    added
        .map_err(|cause| Error::InvalidTemplate(format!("there is no room to compile it: {cause}")))?
        .map_err(invalid)?;
    Ok(environment)
}

/// `variables` is a JSON object.
pub(super) fn render(environment: &Environment, variables: &serde_json::Value, now: i64) -> Result<String> {
    let clock = ("strftime_now", Value::from_function(move |format: &str| strftime(now, format)));
    let variables = variables.as_object().into_iter().flatten();
    let context = Value::from_pairs(variables.map(|(name, value)| (name.as_str(), json::import(value))).chain([clock]));
    environment.get_template(NAME).and_then(|template| template.render(context)).map_err(|error| {
        match error.source().filter(|source| source.is::<Raised>()) {
            Some(_) => Error::Refused(one_line(error.detail().unwrap_or_default())),
            None => Error::Render(describe(&error)),
        }
    })
}

fn raise_exception(message: &Value) -> Result<Value, minijinja::Error> {
    Err(minijinja::Error::new(ErrorKind::InvalidOperation, message.to_string()).with_source(Raised))
}

fn strftime(now: i64, format: &str) -> Result<String, minijinja::Error> {
    let invalid = || python::invalid(format!("cannot show the time {now} as {format:?}"));
    let time = chrono::DateTime::from_timestamp(now, 0).ok_or_else(invalid)?.naive_utc();
    // Python's `datetime.now()` has no time zone, and shows nothing for one.
    let format = format.replace("%z", "").replace("%Z", "");
    let mut text = String::new();
    write!(text, "{}", time.format(&format)).map_err(|_| invalid())?;
    Ok(text)
}

fn describe(error: &minijinja::Error) -> String {
    let line = error.line().map(|line| format!("line {line}: ")).unwrap_or_default();
    let detail = error.detail().map(|detail| format!(": {}", one_line(detail))).unwrap_or_default();
    format!("{line}{}{detail}", error.kind())
}

fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
