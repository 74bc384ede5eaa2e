//! Rewrites OpenAI's form of tools, calls and reasoning into the form that a template reads.
//!
//! It runs after the request's control tokens are marked as quoted, so those that it writes itself count.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::content::{Shape, text_part};
use super::json::dumps;
use super::tool_use::ToolUse;
use crate::reply::{Arguments, ReasoningField, call_id};

/// Without it, small models make their last call again.
const AFTER_RESULTS: &str = "\n\nNow write your answer in plain words, unless you need something else.";

/// Moves a message's `reasoning_content` to where the template looks.
pub(super) fn place_reasoning(message: &mut Value, field: ReasoningField) {
    let Some(reasoning) = message["reasoning_content"].as_str().filter(|text| !text.is_empty()) else { return };
    let reasoning = reasoning.to_owned();
    match field {
        ReasoningField::ReasoningContent => {}
        // Such a template takes content beside calls for reasoning, and refuses to have both.
        ReasoningField::Thinking if !calls(message).is_empty() && message["content"].is_string() => {
            let said = std::mem::replace(&mut message["content"], "".into());
            message["thinking"] = [&reasoning, said.as_str().unwrap_or_default()].join("\n\n").trim_end().into();
        }
        ReasoningField::Thinking => message["thinking"] = reasoning.into(),
        ReasoningField::Part => surround(message, json!({"type": "thinking", "thinking": reasoning}), ""),
    }
}

pub(super) fn uses_tools(variables: &Value) -> bool {
    let mut messages = variables["messages"].as_array().into_iter().flatten();
    variables["tools"].is_array() || messages.any(|message| !calls(message).is_empty())
}

impl ToolUse {
    /// Rewrites the messages and the tools.
    pub fn fit(&self, variables: &mut Value, shape: Shape) {
        let Value::Array(messages) = variables["messages"].take() else { return };
        let mut messages = self.fit_calls(messages, shape);
        if let Some(tools) = variables["tools"].as_array_mut() {
            let unlisted = if self.shows_tools { &[] } else { &tools[..] };
            if !unlisted.is_empty() || self.needs_calls_as_text {
                self.instruct(&mut messages, unlisted, shape);
            }
            tools.iter_mut().filter(|_| self.needs_descriptions).for_each(describe);
        }
        variables["messages"] = messages.into();
    }

    /// The same for a template that fails on the tools: they are listed in the system message, and it gets none.
    pub fn fit_hiding_tools(&self, variables: &mut Value, shape: Shape) {
        Self { shows_tools: false, needs_calls_as_text: self.native.is_none(), ..*self }.fit(variables, shape);
        variables["tools"] = json!([]);
    }

    fn fit_calls(&self, mut messages: Vec<Value>, shape: Shape) -> Vec<Value> {
        name_results(&mut messages);
        if self.needs_calls_as_text {
            messages = self.with_calls_as_text(messages, shape);
        }
        if self.writes_one_call {
            messages = one_call_each(messages);
        }
        for message in &mut messages {
            if self.needs_short_ids {
                shorten_ids(message);
            }
            if self.format().arguments != Arguments::Json {
                drop_broken_arguments(message);
            }
            self.spelling.apply(message);
        }
        messages
    }

    /// Tells the model what the template does not.
    fn instruct(&self, messages: &mut Vec<Value>, unlisted: &[Value], shape: Shape) {
        let mut paragraphs = Vec::new();
        if !unlisted.is_empty() {
            let list = Vec::from_iter(unlisted.iter().map(|tool| dumps(&tool["function"]))).join("\n");
            paragraphs.push(format!("You have these tools:\n<tools>\n{list}\n</tools>"));
        }
        if self.format().arguments == Arguments::Json {
            let example = self.format().write([("TOOL", dumps(&json!({"PARAMETER": "VALUE"})))]);
            paragraphs.push(format!("To call a tool, reply in exactly this form:\n{example}"));
        }
        paragraphs.push("You will then get its result. If no tool helps, answer as usual.".to_owned());
        let instruction = paragraphs.join("\n\n");
        match messages.first_mut() {
            Some(first) if first["role"] == "system" || first["role"] == "developer" => {
                surround(first, text_part(""), &format!("\n\n{instruction}"));
            }
            Some(first) if !self.shows_system => surround(first, text_part(&format!("{instruction}\n\n")), ""),
            _ => messages.insert(0, json!({"role": "system", "content": instruction})),
        }
        messages[0] = shape.apply(messages[0].take());
    }

    /// Calls become what the assistant says, and their results what the user says.
    fn with_calls_as_text(&self, messages: Vec<Value>, shape: Shape) -> Vec<Value> {
        let mut rewritten: Vec<Value> = Vec::new();
        let mut follows_result = false;
        let mut messages = messages.into_iter().peekable();
        while let Some(mut message) = messages.next() {
            let is_result = message["role"] == "tool";
            if is_result {
                let heading = format!("The result of {}:\n", message["name"].as_str().unwrap_or("the call"));
                let is_last = messages.peek().is_none_or(|next| next["role"] == "assistant");
                surround(&mut message, text_part(&heading), if is_last { AFTER_RESULTS } else { "" });
                message = json!({"role": "user", "content": message["content"].take()});
            } else if !calls(&message).is_empty() {
                let text = self.format().write(calls(&message).iter().map(|call| {
                    let (name, arguments) = (&call["function"]["name"], &call["function"]["arguments"]);
                    (name.as_str().unwrap_or_default(), arguments.as_str().map_or_else(|| dumps(arguments), Into::into))
                }));
                let line_break = if Shape::Text.apply(message.clone())["content"] == "" { "" } else { "\n" };
                surround(&mut message, text_part(""), &format!("{line_break}{text}"));
                message.as_object_mut().map(|fields| fields.shift_remove("tool_calls"));
            }
            // Many templates want the roles to alternate.
            match rewritten.last_mut() {
                Some(last) if follows_result && message["role"] == "user" => {
                    last["content"] = [parts(last), vec![text_part("\n\n")], parts(&mut message)].concat().into();
                }
                _ => rewritten.push(message),
            }
            follows_result = is_result;
        }
        rewritten.into_iter().map(|message| shape.apply(message)).collect()
    }
}

fn calls(message: &Value) -> &[Value] {
    message["tool_calls"].as_array().map_or(&[], Vec::as_slice)
}

fn calls_mut(message: &mut Value) -> impl Iterator<Item = &mut Value> {
    message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten()
}

/// Takes a message's content, as a list.
fn parts(message: &mut Value) -> Vec<Value> {
    match message["content"].take() {
        Value::Array(parts) => parts,
        text => vec![text_part(text.as_str().unwrap_or_default())],
    }
}

fn surround(message: &mut Value, before: Value, after: &str) {
    let all = [vec![before], parts(message), vec![text_part(after)]].concat();
    message["content"] = all.into_iter().filter(|part| *part != text_part("")).collect();
}

/// Clients name only the call that a result answers, and some templates want the tool.
fn name_results(messages: &mut [Value]) {
    let mut names = HashMap::new();
    for message in messages {
        names.extend(calls(message).iter().map(|call| (call["id"].to_string(), call["function"]["name"].clone())));
        if let Some(name) = names.get(&message["tool_call_id"].to_string())
            && message["role"] == "tool"
            && message["name"].is_null()
        {
            message["name"] = name.clone();
        }
    }
}

/// Each call gets a message of its own, which its result follows.
fn one_call_each(messages: Vec<Value>) -> Vec<Value> {
    let mut split = Vec::new();
    let mut messages = messages.into_iter().peekable();
    while let Some(mut message) = messages.next() {
        if calls(&message).len() < 2 {
            split.push(message);
            continue;
        }
        let Value::Array(all) = message["tool_calls"].take() else { continue };
        let mut results = Vec::from_iter(std::iter::from_fn(|| messages.next_if(|next| next["role"] == "tool")));
        let places: HashMap<_, _> =
            all.iter().enumerate().map(|(place, call)| (call["id"].to_string(), place)).collect();
        results.sort_by_cached_key(|result| places.get(&result["tool_call_id"].to_string()).copied());
        let mut results = results.into_iter();
        for call in all {
            message["tool_calls"] = json!([call]);
            split.push(std::mem::replace(&mut message, json!({"role": "assistant", "content": ""})));
            split.extend(results.next());
        }
        split.extend(results);
    }
    split
}

fn shorten_ids(message: &mut Value) {
    let shorten = |id: &mut Value| {
        if !id.as_str().is_some_and(|id| id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric())) {
            *id = call_id(id.to_string()).into();
        }
    };
    if message["role"] == "tool" {
        shorten(&mut message["tool_call_id"]);
    }
    calls_mut(message).filter(|call| call.is_object()).for_each(|call| shorten(&mut call["id"]));
}

/// A call that was cut short is in the chat for good, and a template that takes its arguments apart would fail on it.
fn drop_broken_arguments(message: &mut Value) {
    let all = calls_mut(message).filter_map(|call| call.pointer_mut("/function/arguments"));
    all.filter(|arguments| !arguments.is_object()).for_each(|arguments| *arguments = json!({}));
}

fn describe(tool: &mut Value) {
    let Some(function) = tool.get_mut("function").and_then(Value::as_object_mut) else { return };
    function.entry("description").or_insert("".into());
    if let Value::Object(parameters) = function.entry("parameters").or_insert(json!({"type": "object"})) {
        parameters.entry("properties").or_insert(json!({}));
    }
}
