//! A request's tools, and which of them a reply may or must call.

use std::collections::HashSet;
use std::sync::LazyLock;

use chaski_grammar::Tool;
use serde_json::{Value, json};

use super::turn::invalid;
use crate::InvalidField;

const MAX_TOOLS: usize = 512;
const MAX_NAME_BYTES: usize = 256;

static NO_PARAMETERS: LazyLock<Value> = LazyLock::new(|| json!({"type": "object", "properties": {}}));

/// What `tool_choice` comes to.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    /// The indices of the tools that may be called.
    pub callable: Vec<usize>,
    pub is_required: bool,
    /// Whether it names the one call to make.
    pub is_single: bool,
}

/// The tool of a checked description.
pub fn tool(description: &Value) -> Tool<'_> {
    let function = &description["function"];
    Tool {
        name: function["name"].as_str().unwrap_or_default(),
        parameters: Some(&function["parameters"]).filter(|schema| !schema.is_null()).unwrap_or(&NO_PARAMETERS),
        is_strict: function["strict"] == true,
    }
}

pub fn check(tools: &[Value]) -> Result<(), InvalidField> {
    if tools.len() > MAX_TOOLS {
        return Err(invalid("tools", &format!("the list has {} items; give at most {MAX_TOOLS}", tools.len())));
    }
    let mut names = HashSet::new();
    for (index, description) in tools.iter().enumerate() {
        let Tool { name, parameters, .. } = tool(description);
        // No format could tell where a name with other characters ends.
        let is_plain = name.chars().all(|letter| letter.is_alphanumeric() || "_-.:/@".contains(letter));
        let problem = if !description["function"].is_object()
            || description["type"].as_str().is_some_and(|kind| kind != "function")
        {
            r#"only functions can be called; write {"type": "function", "function": {"name": …}}"#.to_owned()
        } else if name.is_empty() || name.len() > MAX_NAME_BYTES || !is_plain {
            format!("function.name must be 1 to {MAX_NAME_BYTES} letters, digits and characters of _-.:/@")
        } else if !parameters.is_object() {
            "function.parameters must be a JSON schema".to_owned()
        } else if !names.insert(name) {
            format!("an earlier tool is also named {name}; rename one")
        } else {
            continue;
        };
        return Err(InvalidField { name: "tools", message: format!("tools[{index}]: {problem}") });
    }
    Ok(())
}

impl Choice {
    pub fn new(choice: &Value, tools: &[Value]) -> Result<Self, InvalidField> {
        let invalid = |problem: &str| invalid("tool_choice", problem);
        let find = |named: &Value| {
            let name = tool(named).name;
            let index = tools.iter().position(|description| tool(description).name == name);
            index.ok_or_else(|| invalid(&format!("no tool is named \"{name:.100}\"; add it to tools")))
        };
        let all = || Vec::from_iter(0..tools.len());
        let allowed = &choice["allowed_tools"];
        let choice = match (choice.as_str(), allowed["tools"].as_array()) {
            _ if choice.is_null() => Self { callable: all(), ..Self::default() },
            (Some("none"), _) => Self::default(),
            (Some(mode @ ("auto" | "required")), _) => {
                Self { callable: all(), is_required: mode == "required", is_single: false }
            }
            (_, Some(named)) if named.len() <= MAX_TOOLS => {
                let callable = named.iter().map(find).collect::<Result<_, _>>()?;
                Self { callable, is_required: allowed["mode"] == "required", is_single: false }
            }
            _ if choice["function"].is_object() => {
                Self { callable: vec![find(choice)?], is_required: true, is_single: true }
            }
            _ => Err(invalid(r#"use "auto", "none", "required" or {"type": "function", "function": {"name": …}}"#))?,
        };
        if choice.is_required && choice.callable.is_empty() {
            return Err(invalid("a call is required, but there is no tool; give tools"));
        }
        Ok(choice)
    }
}
