//! Clients put messages where some templates refuse or drop them. Such a message takes another role, or joins the one
//! before it. Moving it elsewhere would spoil the cache.

use std::borrow::Cow;
use std::sync::OnceLock;

use chaski_text::Chat;
use serde_json::{Value, json};

use crate::Language;

#[derive(Clone, Copy)]
enum Place {
    /// A template that fails here fails for reasons of its own, so the other places tell nothing.
    Usual,
    FirstSystem,
    SecondSystem,
    LateSystem,
    UserAfterResult,
    SameRoleAgain,
}

/// For each [`Place`], the roles of a chat that has it. `call` is the assistant's.
const PROBES: [&str; 6] = [
    "user assistant user",
    "system user",
    "system system user",
    "user assistant system user",
    "user call tool user",
    "user user assistant assistant user",
];

/// Whether the usual template and the one for tools show each place, found when it first matters.
#[derive(Default)]
pub(crate) struct Places([[OnceLock<bool>; PROBES.len()]; 2]);

impl Language {
    /// The chat in a form of which the template shows every message. Most already have it.
    pub(super) fn arranged<'a>(&self, chat: &'a Chat) -> Cow<'a, Chat> {
        let has_tools = self.needs_tool_template(chat);
        let loses = |place| !self.shows(place, has_tools) && self.shows(Place::Usual, has_tools);
        let mut arranged = Cow::Borrowed(chat);
        // How many messages are arranged, and of the last its role, and whether that is not its own.
        let (mut len, mut last, mut was_recast) = (0, "", false);
        let mut is_opening = true;
        for message in &chat.messages {
            let own = message["role"].as_str().map_or("", |role| if role == "developer" { "system" } else { role });
            is_opening &= own == "system";
            let mut role = own;
            if role == "system" && loses(if is_opening { Place::FirstSystem } else { Place::LateSystem }) {
                role = "user";
            }
            if role == "user" && last == "tool" && loses(Place::UserAfterResult) {
                role = "tool";
            }
            let joins = role == last
                && match own {
                    "tool" => false,
                    _ if role != own || was_recast => true,
                    "system" => loses(Place::SecondSystem),
                    _ => loses(Place::SameRoleAgain),
                };
            if joins {
                join(&mut arranged.to_mut().messages[len - 1], message);
            } else {
                if role != own || matches!(arranged, Cow::Owned(_)) {
                    let place = &mut arranged.to_mut().messages[len];
                    *place = message.clone();
                    if role != own {
                        place["role"] = role.into();
                    }
                }
                len += 1;
            }
            (last, was_recast) = (role, role != own);
        }
        if let Cow::Owned(chat) = &mut arranged {
            chat.messages.truncate(len);
        }
        arranged
    }

    fn shows(&self, place: Place, has_tools: bool) -> bool {
        *self.places.0[usize::from(has_tools)][place as usize].get_or_init(|| {
            let function = json!({"name": "f", "description": "", "parameters": {"type": "object", "properties": {}}});
            let tools = has_tools.then(|| vec![json!({"type": "function", "function": function})]);
            let (mut chat, mut texts) = (Chat { tools, ..Chat::default() }, Vec::new());
            for role in PROBES[place as usize].split(' ') {
                let text = format!("7d1e5b90{}", texts.len());
                chat.messages.push(if role == "call" {
                    let call = json!({"id": "1", "type": "function", "function": {"name": "f", "arguments": {}}});
                    json!({"role": "assistant", "tool_calls": [call]})
                } else {
                    texts.push(text.clone());
                    let mut message = json!({"role": role, "content": text});
                    if role == "tool" {
                        message["tool_call_id"] = "1".into();
                    }
                    message
                });
            }
            let passages =
                self.template_for(&chat).and_then(|template| template.passages(&chat, &[], self.tokenizer()));
            passages.is_ok_and(|passages| texts.iter().all(|text| passages[0].text.contains(text)))
        })
    }
}

/// Adds what the `next` message says, thinks and calls, with an empty line between texts.
fn join(message: &mut Value, next: &Value) {
    let parts = |content: Value| match content {
        Value::Array(parts) => parts,
        Value::String(text) if !text.is_empty() => vec![json!({"type": "text", "text": text})],
        _ => Vec::new(),
    };
    let (mut content, more) = (parts(message["content"].take()), parts(next["content"].clone()));
    if [content.last(), more.first()].iter().all(|part| part.is_some_and(|part| part["type"] == "text")) {
        content.extend(parts("\n\n".into()));
    }
    content.extend(more);
    message["content"] = content.into();
    for name in ["reasoning_content", "tool_calls"].into_iter().filter(|name| !next[name].is_null()) {
        match (&mut message[name], &next[name]) {
            (Value::String(text), Value::String(more)) => text.extend(["\n\n", more]),
            (Value::Array(calls), Value::Array(more)) => calls.extend_from_slice(more),
            (field, more) => *field = more.clone(),
        }
    }
}
