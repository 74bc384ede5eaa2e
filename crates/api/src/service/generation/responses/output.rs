//! From the parts of a reply to a response's items, and the events of their growth.

use chaski_text::Part;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::free_input::FreeInput;
use super::tools::{Tool, Tools};
use crate::service::Arrival;
use crate::service::translation::carried;

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Status {
    InProgress,
    Completed,
    Incomplete,
    Failed,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schemars(rename = "OutputItem")]
pub enum Item {
    Reasoning {
        id: String,
        status: Status,
        /// Always empty.
        summary: [(); 0],
        content: Vec<Content>,
        #[serde(skip_serializing_if = "Option::is_none")]
        encrypted_content: Option<String>,
    },
    Message {
        id: String,
        status: Status,
        role: &'static str,
        content: Vec<Content>,
    },
    FunctionCall {
        id: String,
        status: Status,
        call_id: String,
        name: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        namespace: Option<String>,
        arguments: String,
    },
    CustomToolCall {
        id: String,
        status: Status,
        call_id: String,
        name: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        namespace: Option<String>,
        input: String,
    },
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schemars(rename = "OutputContent")]
pub enum Content {
    ReasoningText { text: String },
    OutputText { text: String, annotations: [(); 0], logprobs: [(); 0] },
}

/// An event's type after `response.`, and its fields.
pub type Happening = (String, Value);

/// The items so far. Each is closed before the next begins.
#[derive(Clone)]
pub struct Output {
    id: u64,
    tools: Tools,
    carries_reasoning: bool,
    entries: Vec<Entry>,
    free_input: FreeInput,
}

#[derive(Clone)]
struct Entry {
    id: String,
    kind: Kind,
    /// Of a call, its arguments or its input.
    text: String,
    status: Status,
}

#[derive(Clone)]
enum Kind {
    Reasoning,
    Message,
    Call { id: String, tool: Tool },
}

impl Kind {
    /// How its item's id starts, what its text's events are called, and the field that has the whole text.
    fn names(&self) -> [&'static str; 3] {
        match self {
            Self::Reasoning => ["rs", "reasoning_text", "text"],
            Self::Message => ["msg", "output_text", "text"],
            Self::Call { tool, .. } if tool.is_custom => ["ctc", "custom_tool_call_input", "input"],
            Self::Call { .. } => ["fc", "function_call_arguments", "arguments"],
        }
    }
}

impl Entry {
    fn content(&self) -> Option<Content> {
        let text = self.text.clone();
        match self.kind {
            Kind::Reasoning => Some(Content::ReasoningText { text }),
            Kind::Message => Some(Content::OutputText { text, annotations: [], logprobs: [] }),
            Kind::Call { .. } => None,
        }
    }

    fn item(&self, carries_reasoning: bool) -> Item {
        let (id, status, is_closed) = (self.id.clone(), self.status, !matches!(self.status, Status::InProgress));
        let content = Vec::from_iter(self.content().filter(|_| is_closed));
        match self.kind.clone() {
            Kind::Reasoning => {
                let encrypted_content = (carries_reasoning && is_closed).then(|| carried::pack(&self.text));
                Item::Reasoning { id, status, summary: [], content, encrypted_content }
            }
            Kind::Message => Item::Message { id, status, role: "assistant", content },
            Kind::Call { id: call_id, tool: Tool { name, namespace, is_custom: true } } => {
                Item::CustomToolCall { id, status, call_id, name, namespace, input: self.text.clone() }
            }
            Kind::Call { id: call_id, tool: Tool { name, namespace, .. } } => {
                Item::FunctionCall { id, status, call_id, name, namespace, arguments: self.text.clone() }
            }
        }
    }
}

impl Output {
    pub fn new(arrival: &Arrival, tools: Tools, carries_reasoning: bool) -> Self {
        Self { id: arrival.random[1], tools, carries_reasoning, entries: Vec::new(), free_input: FreeInput::default() }
    }

    pub fn items(&self) -> Vec<Item> {
        self.entries.iter().map(|entry| entry.item(self.carries_reasoning)).collect()
    }

    pub fn add(&mut self, part: Part, events: &mut Vec<Happening>) {
        let more = match (part, self.entries.last().map(|entry| &entry.kind)) {
            (Part::Reasoning(text), Some(Kind::Reasoning)) | (Part::Content(text), Some(Kind::Message)) => text,
            (Part::Reasoning(text), _) => {
                self.open(Kind::Reasoning, events);
                text
            }
            (Part::Content(text), _) => {
                self.open(Kind::Message, events);
                text
            }
            (Part::Call { id, name, .. }, _) => {
                let tool = self.tools.get(&name).cloned().unwrap_or(Tool { name, ..Tool::default() });
                self.free_input = FreeInput::default();
                return self.open(Kind::Call { id, tool }, events);
            }
            (Part::Arguments { json, .. }, Some(Kind::Call { tool, .. })) if tool.is_custom => {
                self.free_input.push(&json)
            }
            (Part::Arguments { json, .. }, _) => json,
        };
        if let Some(entry) = self.entries.last_mut().filter(|_| !more.is_empty()) {
            entry.text += &more;
            let name = format!("{}.delta", entry.kind.names()[1]);
            events.push((name, self.text_fields("delta", more)));
        }
    }

    /// Ends the last item, if there is one.
    pub fn close(&mut self, status: Status, events: &mut Vec<Happening>) {
        let Some(entry) = self.entries.last_mut() else { return };
        entry.status = status;
        let ([_, name, field], text, content) = (entry.kind.names(), entry.text.clone(), entry.content());
        events.push((format!("{name}.done"), self.text_fields(field, text)));
        events.extend(content.map(|part| ("content_part.done".to_owned(), self.fields("part", json!(part)))));
        events.push(self.item_event("output_item.done"));
    }

    fn open(&mut self, kind: Kind, events: &mut Vec<Happening>) {
        self.close(Status::Completed, events);
        let id = format!("{}_{:016x}{:04x}", kind.names()[0], self.id, self.entries.len());
        self.entries.push(Entry { id, kind, text: String::new(), status: Status::InProgress });
        events.push(self.item_event("output_item.added"));
        let content = self.last().1.content();
        events.extend(content.map(|part| ("content_part.added".to_owned(), self.fields("part", json!(part)))));
    }

    fn last(&self) -> (usize, &Entry) {
        (self.entries.len() - 1, self.entries.last().expect("an item has begun"))
    }

    fn item_event(&self, name: &str) -> Happening {
        let (index, entry) = self.last();
        (name.to_owned(), json!({"output_index": index, "item": entry.item(self.carries_reasoning)}))
    }

    /// A field, and those that tell where in the output it belongs.
    fn fields(&self, name: &str, value: Value) -> Value {
        let (index, entry) = self.last();
        let mut fields = json!({"item_id": entry.id, "output_index": index, name: value});
        if !matches!(entry.kind, Kind::Call { .. }) {
            fields["content_index"] = 0.into();
        }
        fields
    }

    fn text_fields(&self, name: &str, text: String) -> Value {
        let mut fields = self.fields(name, text.into());
        match &self.last().1.kind {
            Kind::Message => fields["logprobs"] = json!([]),
            Kind::Call { tool, .. } if name == "arguments" => fields["name"] = json!(tool.name),
            _ => {}
        }
        fields
    }
}
