//! A request's messages, checked and put in the form that chat templates expect.

use chaski_media::Modality;
use chaski_text::Chat;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::body::{self, Body};
use super::files::{File, MAX_TEXT_BYTES};
use super::{Arrival, Fault, Result, Service};
use crate::Turn;

/// What a template sees is copied several times on its way there.
const MAX_CHAT_VALUES: usize = 1 << 18;

#[derive(Deserialize, JsonSchema)]
pub struct ChatFields {
    messages: Vec<Message>,
}

/// The template also sees any other field, such as `name` or `tool_call_id`.
#[derive(Deserialize, JsonSchema)]
struct Message {
    role: Role,
    content: Option<Content>,
    /// What the assistant thought. `reasoning` is the same.
    reasoning_content: Option<String>,
    tool_calls: Option<Vec<PastCall>>,
}

#[derive(Deserialize, JsonSchema)]
struct PastCall {
    function: PastFunction,
}

#[derive(Deserialize, JsonSchema)]
struct PastFunction {
    #[expect(dead_code, reason = "only its type is checked")]
    name: String,
    /// An object, or its JSON.
    arguments: Option<Value>,
}

/// Templates build control tokens out of the role, so it cannot be free text.
#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Role {
    System,
    Developer,
    User,
    Assistant,
    Tool,
    Function,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or a list of parts that each have a type")]
enum Content {
    Text(#[expect(dead_code, reason = "only its type is checked")] String),
    Parts(Vec<ContentPart>),
}

#[derive(Deserialize, JsonSchema)]
struct ContentPart {
    /// `text`, `refusal`, `image_url` or `input_audio`, which is also the name of the part's other field; or
    /// `tool_reference`, with a `name`.
    r#type: String,
    text: Option<String>,
    refusal: Option<String>,
    name: Option<String>,
    image_url: Option<ImageUrl>,
    input_audio: Option<InputAudio>,
}

/// A `data:` URL, or with `--media-urls` an http(s) one. The bytes tell the format, and `detail` has no effect.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum ImageUrl {
    Plain(String),
    Object { url: Option<String> },
}

/// The bytes tell the format, so `format` has no effect.
#[derive(Deserialize, JsonSchema)]
struct InputAudio {
    /// Base64, or a URL as for an image.
    data: Option<String>,
    /// The same.
    url: Option<String>,
}

impl Service {
    /// The chat, and the files of its image and audio parts.
    pub(super) fn chat(&self, body: &Body, arrival: &Arrival) -> Result<(Turn, Vec<File>)> {
        let values = ["messages", "tools", "chat_template_kwargs"].map(|name| count_values(&body.json[name]));
        Fault::at_most(values.iter().sum(), MAX_CHAT_VALUES, "JSON values in its messages and tools")?;
        let fields: ChatFields = body.fields()?;
        if fields.messages.is_empty() {
            return Err(Fault::field("messages", "the list is empty; give at least one message"));
        }
        if body.json["functions"].get(0).is_some() && body.json["tools"].is_null() {
            return Err(Fault::field(
                "functions",
                "this former spelling is not supported; give the functions in tools",
            ));
        }
        let knows_developer = self.language.template_source().contains("developer");
        let (mut messages, mut files) = (Vec::new(), Vec::new());
        for (index, message) in fields.messages.iter().enumerate() {
            let name = format!("messages[{index}]");
            let checked = message.for_template(&body.json["messages"][index], knows_developer);
            let mut shown = checked.map_err(|cause| Fault::field(&name, cause))?;
            let parts = if let Some(Content::Parts(parts)) = &message.content { &parts[..] } else { &[] };
            for (index, part) in parts.iter().enumerate() {
                let name = format!("{name}.content[{index}]");
                if let Some(text) = part.other_text() {
                    shown["content"][index] = json!({"type": "text", "text": text});
                } else if let Some((modality, source)) = part.media().map_err(|cause| Fault::field(&name, cause))? {
                    files.push(self.file(body, name, Some(modality), source)?);
                    shown["content"][index] = json!({"type": modality.to_string()});
                }
            }
            messages.push(shown);
        }
        let others = [&body.json["tools"], &body.json["chat_template_kwargs"]];
        Fault::at_most(messages.iter().chain(others).map(count_bytes).sum(), MAX_TEXT_BYTES, "bytes of text")?;
        parse_arguments(&mut messages)?;
        let (variables, now) = (self.options.template_variables.clone(), arrival.time + i64::from(arrival.utc_offset));
        let chat = Chat { messages, variables, now, ..Chat::default() };
        Ok((Turn::new(chat, body.fields()?, &self.options.chat)?, files))
    }
}

fn count_values(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(count_values).sum::<usize>() + 1,
        Value::Object(fields) => fields.values().map(count_values).sum::<usize>() + 1,
        _ => 1,
    }
}

fn count_bytes(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(count_bytes).sum(),
        Value::Object(fields) => fields.iter().map(|(name, field)| name.len() + count_bytes(field)).sum(),
        _ => value.as_str().map_or(0, str::len),
    }
}

/// OpenAI sends a tool call's arguments as a string of JSON, and templates want the object.
fn parse_arguments(messages: &mut [Value]) -> Result<()> {
    let calls = messages.iter_mut().filter_map(|message| message.get_mut("tool_calls")?.as_array_mut()).flatten();
    let all = Vec::from_iter(calls.filter_map(|call| call.pointer_mut("/function/arguments")));
    body::check_size(&Vec::from_iter(all.iter().filter_map(|arguments| Some(arguments.as_str()?.as_bytes()))))?;
    for arguments in all {
        if let Some(Ok(object @ Value::Object(_))) = arguments.as_str().map(serde_json::from_str) {
            *arguments = object;
        }
    }
    Ok(())
}

impl Message {
    fn for_template(&self, sent: &Value, knows_developer: bool) -> Result<Value, String> {
        let mut message = sent.as_object().ok_or("a message must be an object")?.clone();
        if self.role != Role::Assistant && !message.contains_key("content") {
            return Err("it has no content".to_owned());
        }
        // Clients send back `"tool_calls": null` and the like, which templates take for the real thing.
        message.retain(|name, value| !value.is_null() && (name != "tool_calls" || *value != Value::Array(vec![])));
        let role = match self.role {
            Role::Developer if knows_developer => "developer",
            Role::System | Role::Developer => "system",
            Role::User => "user",
            Role::Assistant => "assistant",
            Role::Tool | Role::Function => "tool",
        };
        message.insert("role".into(), role.into());
        if let Some(reasoning @ Value::String(_)) =
            message.get("reasoning").filter(|_| self.reasoning_content.is_none())
        {
            message.insert("reasoning_content".into(), reasoning.clone());
        }
        let shown_calls = message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
        for (shown, call) in shown_calls.zip(self.tool_calls.iter().flatten()) {
            let shown = shown.as_object_mut().filter(|call| call.get("function").is_some_and(Value::is_object));
            let shown = shown.ok_or("a tool call and its function must be objects")?;
            shown.entry("type").or_insert("function".into());
            if call.function.arguments.as_ref().is_none_or(|arguments| arguments == "") {
                shown["function"]["arguments"] = json!({});
            }
        }
        Ok(message.into())
    }
}

impl ContentPart {
    /// Text that comes under another type. All tools are shown from the start, so a reference needs only its name.
    fn other_text(&self) -> Option<&str> {
        match &*self.r#type {
            "refusal" => self.refusal.as_deref(),
            "tool_reference" => self.name.as_deref(),
            _ => None,
        }
    }

    /// The kind and the source of the part's file, unless it is text.
    fn media(&self) -> Result<Option<(Modality, &str)>, String> {
        match &*self.r#type {
            "text" if self.text.is_some() => Ok(None),
            "text" => Err("a text part has no text".to_owned()),
            "image_url" => match &self.image_url {
                Some(ImageUrl::Plain(url) | ImageUrl::Object { url: Some(url) }) => Ok(Some((Modality::Image, url))),
                _ => Err("an image part has no image_url.url".to_owned()),
            },
            "input_audio" => {
                let source = self.input_audio.as_ref().and_then(|audio| audio.data.as_ref().or(audio.url.as_ref()));
                Ok(Some((Modality::Audio, source.ok_or("an audio part has no input_audio.data")?)))
            }
            other => {
                Err(format!("a part of the type \"{other:.40}\" cannot be read; use text, image_url or input_audio"))
            }
        }
    }
}
