//! Gathers another API's blocks and items into the messages of a chat.

use serde::Serialize;
use serde_json::{Value, json};

use super::{Field, Wording};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    User,
    Assistant,
    Tool,
}

/// Messages whose roles alternate, as many templates demand.
#[derive(Default)]
pub struct Dialogue {
    turns: Vec<Turn>,
}

/// One message.
pub struct Turn {
    role: Role,
    /// The client's field that began it.
    origin: String,
    pieces: Vec<Piece>,
    starts_paragraph: bool,
    reasoning: String,
    calls: Vec<Value>,
    /// The call whose result it is.
    call_id: Option<String>,
}

enum Piece {
    Text(String),
    Image { url: String, origin: String },
}

impl Dialogue {
    /// A new turn, or a new paragraph of the last one if that has this role.
    pub fn turn(&mut self, role: Role, origin: &Field) -> &mut Turn {
        if self.turns.last().is_none_or(|turn| turn.role != role) {
            self.turns.push(Turn::new(role, origin));
        }
        self.turns.last_mut().expect("there is a turn").paragraph()
    }

    /// A turn for the result of a call.
    pub fn result(&mut self, call_id: &str, origin: &Field) -> &mut Turn {
        self.turns.push(Turn { call_id: Some(call_id.to_owned()), ..Turn::new(Role::Tool, origin) });
        self.turns.last_mut().expect("there is a turn")
    }

    pub(super) fn into_messages(self, wording: &mut Wording) -> Vec<Value> {
        let turns = self.turns.into_iter().enumerate();
        turns.map(|(index, turn)| turn.into_message(&format!("messages[{index}]"), wording)).collect()
    }
}

impl Turn {
    fn new(role: Role, origin: &Field) -> Self {
        Self {
            role,
            origin: origin.path.clone(),
            pieces: Vec::new(),
            starts_paragraph: false,
            reasoning: String::new(),
            calls: Vec::new(),
            call_id: None,
        }
    }

    /// Puts an empty line before the next text, if that follows text.
    pub fn paragraph(&mut self) -> &mut Self {
        self.starts_paragraph = true;
        self
    }

    pub fn say(&mut self, more: &str) {
        match self.pieces.last_mut() {
            _ if more.is_empty() => return,
            Some(Piece::Text(text)) => text.extend([if self.starts_paragraph { "\n\n" } else { "" }, more]),
            _ => self.pieces.push(Piece::Text(more.to_owned())),
        }
        self.starts_paragraph = false;
    }

    /// Adds an image, by its URL or its base64.
    pub fn show(&mut self, url: &str, origin: &Field) {
        self.pieces.push(Piece::Image { url: url.to_owned(), origin: origin.path.clone() });
    }

    pub fn think(&mut self, more: &str) {
        let is_further = !self.reasoning.is_empty() && !more.is_empty();
        self.reasoning.extend([if is_further { "\n\n" } else { "" }, more]);
    }

    pub fn call(&mut self, id: &str, name: &str, arguments: &str) {
        self.calls.push(json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}));
    }

    fn into_message(self, place: &str, wording: &mut Wording) -> Value {
        wording.note(place, &self.origin);
        let parts = self.pieces.into_iter().enumerate().map(|(index, piece)| match piece {
            Piece::Text(text) => Value::from_iter([("type", "text".to_owned()), ("text", text)]),
            Piece::Image { url, origin } => {
                wording.note(&format!("{place}.content[{index}]"), &origin);
                Value::from_iter([("type", "image_url".to_owned()), ("image_url", url)])
            }
        });
        let mut parts = Vec::from_iter(parts);
        let mut message = json!({"role": self.role});
        message["content"] = match &mut parts[..] {
            [] => "".into(),
            [part] if part["type"] == "text" => part["text"].take(),
            _ => parts.into(),
        };
        if !self.reasoning.is_empty() {
            message["reasoning_content"] = self.reasoning.into();
        }
        if !self.calls.is_empty() {
            message["tool_calls"] = self.calls.into();
        }
        if let Some(id) = self.call_id {
            message["tool_call_id"] = id.into();
        }
        message
    }
}
