//! A response's tools as plain functions, and the way back.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::service::translation::{Field, Function, Translation};
use crate::service::{Fault, Result};

/// The one parameter of the function that stands for a custom tool.
pub const FREE_INPUT: &str = "input";

/// A namespace is repeated in the name of each of its tools.
const MAX_NAMESPACE_BYTES: usize = 256;

/// The offered tools, under the names that the model sees.
pub type Tools = BTreeMap<String, Tool>;

/// A tool as the client knows it.
#[derive(Clone, Default)]
pub struct Tool {
    pub name: String,
    pub namespace: Option<String>,
    /// It takes free text, and not JSON.
    pub is_custom: bool,
}

pub fn shown_name(namespace: Option<&str>, name: &str) -> String {
    namespace.map_or_else(|| name.to_owned(), |namespace| format!("{}__{name}", namespace.trim_end_matches('_')))
}

/// A tool of OpenAI's own has no schema, and most run on its servers. The model can do without, unless it must call one.
pub fn offer(chat: &mut Translation, listed: &[Field], choice: &Field) -> Result<Tools> {
    let (mut tools, mut left_out) = (Tools::new(), None);
    for (namespace, field) in flattened(listed)? {
        let kind = field.kind(None)?;
        if kind != "function" && kind != "custom" {
            left_out.get_or_insert(field);
            continue;
        }
        let name = field.get("name").text()?;
        let tool = Tool { name: name.into(), namespace: namespace.map(str::to_owned), is_custom: kind == "custom" };
        chat.offer(function(&tool, &field)?, &field);
        tools.insert(shown_name(namespace, name), tool);
    }
    match (choice.value, left_out) {
        (Value::Null, _) => {}
        (Value::Object(_), _) if choice.kind(None)? == "allowed_tools" => {
            let limits = json!({"mode": mode(&choice.get("mode"))?, "tools": allowed(choice, &tools)?});
            chat.set("tool_choice", json!({"type": "allowed_tools", "allowed_tools": limits}), "tool_choice");
        }
        (Value::Object(_), _) => chat.force(forced(choice, &tools)?),
        (mode, Some(tool)) if mode == "required" && tools.is_empty() => return Err(cannot_force(&tool)),
        _ => chat.set("tool_choice", mode(choice)?, "tool_choice"),
    }
    Ok(tools)
}

fn mode<'a>(field: &Field<'a>) -> Result<&'a str> {
    let mode = field.value.as_str().filter(|mode| ["auto", "none", "required"].contains(mode));
    mode.ok_or_else(|| field.fault("must be auto, none or required"))
}

/// The functions that `choice` lists, by their own names or by their namespaces'.
fn allowed(choice: &Field, tools: &Tools) -> Result<Vec<Value>> {
    let names = BTreeSet::from_iter(choice.get("tools").items()?.iter().filter_map(|tool| tool.value["name"].as_str()));
    let is_listed = |tool: &Tool| tool.namespace.iter().chain([&tool.name]).any(|name| names.contains(&**name));
    let listed = tools.iter().filter(|(_, tool)| is_listed(tool));
    Ok(listed.map(|(name, _)| json!({"type": "function", "function": {"name": name}})).collect())
}

/// Each tool, with its namespace.
fn flattened<'a>(listed: &[Field<'a>]) -> Result<Vec<(Option<&'a str>, Field<'a>)>> {
    let mut tools = Vec::new();
    for tool in listed {
        if tool.kind(None)? == "namespace" {
            let namespace = tool.get("name").text()?;
            if namespace.len() > MAX_NAMESPACE_BYTES {
                return Err(tool.get("name").fault(format_args!("must have at most {MAX_NAMESPACE_BYTES} bytes")));
            }
            tools.extend(tool.get("tools").items()?.into_iter().map(|inner| (Some(namespace), inner)));
        } else {
            tools.push((None, tool.clone()));
        }
    }
    Ok(tools)
}

fn function(tool: &Tool, field: &Field) -> Result<Function> {
    let parameters = if tool.is_custom {
        let description = match field.get("format").get("definition").optional_text()? {
            Some(grammar) => format!("Plain text that follows this grammar:\n{grammar}"),
            None => "Plain text.".to_owned(),
        };
        let properties = json!({FREE_INPUT: {"type": "string", "description": description}});
        json!({"type": "object", "properties": properties, "required": [FREE_INPUT], "additionalProperties": false})
    } else {
        field.get("parameters").object()?.clone()
    };
    Ok(Function {
        name: shown_name(tool.namespace.as_deref(), &tool.name),
        description: field.get("description").optional_text()?.map(str::to_owned),
        parameters,
        strict: field.get("strict").flag()?,
    })
}

/// The name that the model sees for the tool that `choice` names, with or without its namespace.
fn forced<'a>(choice: &Field, tools: &'a Tools) -> Result<&'a str> {
    if !matches!(choice.kind(None)?, "function" | "custom") {
        return Err(cannot_force(choice));
    }
    let name = shown_name(choice.get("namespace").optional_text()?, choice.get("name").text()?);
    let found = tools.get_key_value(&name).or_else(|| tools.iter().find(|(_, tool)| tool.name == name));
    found.map(|(shown, _)| &**shown).ok_or_else(|| choice.fault(format_args!("there is no tool \"{name:.100}\"")))
}

fn cannot_force(tool: &Field) -> Fault {
    tool.unsupported("tool_choice can only force a function or a custom tool")
}
