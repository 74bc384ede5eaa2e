//! Python's behaviour, where templates rely on it and MiniJinja's differs.

use minijinja::value::{Kwargs, Rest, Tuple, ValueKind, ValueOrKwargs, from_args};
use minijinja::{Environment, Error, ErrorKind, State, Value, filters};

use super::objects::Generator;

const MAX_INDENT: i64 = 256;

pub(super) fn install(environment: &mut Environment) {
    environment.set_unknown_method_callback(call_method);
    environment.set_formatter(|out, _, value| Ok(out.write_str(&display(value))?));
    environment.add_filter("string", |value: &Value| match value.kind() {
        ValueKind::String => value.clone(),
        _ => display(value).into(),
    });
    environment
        .add_filter("trim", |value: &Value, set: Option<&str>| display(value).trim_matches(stripped(set)).to_owned());
    environment.add_filter("indent", indent);
    environment.add_filter(
        "int",
        |state: &State, value: &Value, default: Option<Value>, base: Option<u32>, keywords: Kwargs| {
            let default = default.or(keywords.get("default")?).unwrap_or(0.into());
            filters::int(state, value, Some(default), base, keywords)
        },
    );
    environment.add_filter("loop_subject", |value: Value| match value.kind() {
        ValueKind::None => Err(invalid("cannot loop over none")),
        _ => Ok(value),
    });
    for (name, filter) in [
        ("map", Value::from_function(filters::map)),
        ("select", Value::from_function(filters::select)),
        ("reject", Value::from_function(filters::reject)),
        ("selectattr", Value::from_function(filters::selectattr)),
        ("rejectattr", Value::from_function(filters::rejectattr)),
    ] {
        environment.add_filter(name, move |state: &mut State, arguments: Rest<ValueOrKwargs>| {
            let items = filter.call(state, &arguments.into_values())?.try_iter()?.collect();
            Ok::<_, Error>(Value::from_object(Generator(items)))
        });
    }
    environment.add_test("sequence", |value: &Value| value.is_undefined() || value.len().is_some());
    environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
}

pub(super) fn invalid(detail: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, detail.into())
}

/// An argument that may be given by position or by name. `none` counts as absent.
pub(super) fn argument(positional: &[Value], keywords: &Kwargs, at: usize, name: &str) -> Result<Option<Value>, Error> {
    match positional.get(at) {
        Some(value) => Ok(Some(value.clone()).filter(|value| !value.is_none())),
        None => keywords.get(name),
    }
}

/// One level of indentation, given as text or as a number of spaces.
pub(super) fn indentation(indent: Value) -> Result<String, Error> {
    match (indent.as_str(), indent.as_i64()) {
        (Some(text), _) => Ok(text.to_owned()),
        (_, Some(width @ ..=MAX_INDENT)) => Ok(" ".repeat(width.max(0) as usize)),
        _ => Err(invalid(format!("cannot indent by {indent}"))),
    }
}

/// `str.isspace`
pub(super) fn is_space(letter: char) -> bool {
    letter.is_whitespace() || matches!(letter, '\x1C'..='\x1F')
}

/// `repr` of a float. Rust turns to an exponent at the same sizes, but writes it without padding or a plus.
pub(super) fn float_repr(number: f64) -> String {
    let text = format!("{number:?}").to_lowercase();
    match text.split_once('e') {
        Some((digits, exponent)) => format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or_default()),
        None => text,
    }
}

/// `str`
fn display(value: &Value) -> String {
    match value.kind() {
        ValueKind::Number if !value.is_integer() => value.clone().try_into().map(float_repr).unwrap_or_default(),
        _ => value.to_string(),
    }
}

/// The filter `indent(width=4, first=False, blank=False)`, which keeps a final line break.
fn indent(text: &str, arguments: Rest<ValueOrKwargs>) -> Result<String, Error> {
    let arguments = arguments.into_values();
    let (positional, keywords): (&[Value], Kwargs) = from_args(&arguments)?;
    let argument = |at, name| argument(positional, &keywords, at, name);
    let margin = indentation(argument(0, "width")?.unwrap_or(4.into()))?;
    let first = argument(1, "first")?.is_some_and(|flag| flag.is_true());
    let blank = argument(2, "blank")?.is_some_and(|flag| flag.is_true());
    keywords.assert_all_used()?;
    let indent_line = |(at, line): (usize, &str)| {
        let is_indented = if at == 0 { first } else { blank || !line.is_empty() };
        if is_indented { [&margin, line].concat() } else { line.to_owned() }
    };
    Ok(Vec::from_iter(format!("{text}\n").lines().enumerate().map(indent_line)).join("\n"))
}

/// What `strip` removes.
fn stripped(set: Option<&str>) -> impl Fn(char) -> bool {
    move |letter| set.map_or(is_space(letter), |set| set.contains(letter))
}

fn call_method(state: &mut State, value: &Value, method: &str, arguments: &[Value]) -> Result<Value, Error> {
    let own = match (value.as_str(), value.kind(), method) {
        (Some(text), ..) => string_method(text, method, arguments)?,
        (_, ValueKind::Map | ValueKind::Seq, "copy") => Some(value.clone()),
        (_, ValueKind::Seq, "index") => {
            let (wanted,): (&Value,) = from_args(arguments)?;
            let at = value.try_iter()?.position(|item| item == *wanted);
            Some(at.ok_or_else(|| invalid(format!("{wanted:?} is not in the list")))?.into())
        }
        _ => None,
    };
    own.map_or_else(|| minijinja_contrib::pycompat::unknown_method_callback(state, value, method, arguments), Ok)
}

/// `None` for the methods that are left to `minijinja_contrib`.
fn string_method(text: &str, method: &str, arguments: &[Value]) -> Result<Option<Value>, Error> {
    let optional = || from_args::<(Option<&str>,)>(arguments).map(|(argument,)| argument);
    let required = || from_args::<(&str,)>(arguments).map(|(argument,)| argument);
    let triple = |parts: [&str; 3]| Value::from(Tuple::from(parts.map(Value::from)));
    let position = |found: Option<usize>| match found {
        Some(at) => Ok(Value::from(text[..at].chars().count())),
        None => Err(invalid("substring not found")),
    };
    Ok(Some(match method {
        "strip" => text.trim_matches(stripped(optional()?)).into(),
        "lstrip" => text.trim_start_matches(stripped(optional()?)).into(),
        "rstrip" => text.trim_end_matches(stripped(optional()?)).into(),
        "removeprefix" => text.strip_prefix(required()?).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(required()?).unwrap_or(text).into(),
        "index" => position(text.find(required()?))?,
        "rindex" => position(text.rfind(required()?))?,
        "partition" => {
            let separator = required()?;
            triple(text.split_once(separator).map_or([text, "", ""], |(head, tail)| [head, separator, tail]))
        }
        "rpartition" => {
            let separator = required()?;
            triple(text.rsplit_once(separator).map_or(["", "", text], |(head, tail)| [head, separator, tail]))
        }
        "split" => {
            let (separator, most_parts) = split_arguments(arguments)?;
            split(text, separator.as_deref(), most_parts).into_iter().collect()
        }
        "rsplit" => {
            let reverse = |text: &str| String::from_iter(text.chars().rev());
            let (separator, most_parts) = split_arguments(arguments)?;
            let (text, separator) = (reverse(text), separator.as_deref().map(reverse));
            split(&text, separator.as_deref(), most_parts).into_iter().rev().map(reverse).collect()
        }
        _ => return Ok(None),
    }))
}

fn split_arguments(arguments: &[Value]) -> Result<(Option<String>, usize), Error> {
    let (separator, most_cuts, keywords): (Option<String>, Option<i64>, Kwargs) = from_args(arguments)?;
    let separator = separator.or(keywords.get("sep")?);
    let most_cuts = most_cuts.or(keywords.get("maxsplit")?).and_then(|cuts| usize::try_from(cuts).ok());
    keywords.assert_all_used()?;
    if separator.as_deref() == Some("") {
        return Err(invalid("empty separator"));
    }
    Ok((separator, most_cuts.map_or(usize::MAX, |cuts| cuts.saturating_add(1))))
}

fn split<'a>(text: &'a str, separator: Option<&str>, most_parts: usize) -> Vec<&'a str> {
    if let Some(separator) = separator {
        return text.splitn(most_parts, separator).collect();
    }
    let mut parts = Vec::new();
    let mut rest = text.trim_start_matches(is_space);
    while !rest.is_empty() {
        let (part, tail) = rest.split_once(is_space).filter(|_| parts.len() + 1 < most_parts).unwrap_or((rest, ""));
        parts.push(part);
        rest = tail.trim_start_matches(is_space);
    }
    parts
}
