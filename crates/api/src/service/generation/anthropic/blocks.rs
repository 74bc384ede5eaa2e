//! From the parts of a reply to Anthropic's content blocks, whole or as they grow.

use chaski_text::Part;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use super::reply::Event;
use crate::service::translation::carried;

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schemars(rename = "ContentBlock")]
pub enum Block {
    Thinking {
        thinking: String,
        /// Holds the thinking if that is omitted.
        signature: String,
    },
    Text {
        text: String,
    },
    ToolUse {
        id: String,
        name: String,
        /// Empty if the reply was cut off within it.
        input: Map<String, Value>,
    },
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type")]
#[schemars(rename = "ContentBlockDelta")]
pub enum Delta {
    #[serde(rename = "thinking_delta")]
    Thinking { thinking: String },
    #[serde(rename = "signature_delta")]
    Signature { signature: String },
    #[serde(rename = "text_delta")]
    Text { text: String },
    #[serde(rename = "input_json_delta")]
    InputJson { partial_json: String },
}

/// The blocks of a whole reply.
pub fn whole(parts: &[Part], hides_thinking: bool) -> Vec<Block> {
    let blocks = parts.iter().enumerate().filter_map(|(index, part)| {
        Some(match part {
            Part::Reasoning(text) => {
                let (shown, hidden) = if hides_thinking { ("", &**text) } else { (&**text, "") };
                Block::Thinking { thinking: shown.to_owned(), signature: carried::pack(hidden) }
            }
            Part::Content(text) => Block::Text { text: text.clone() },
            Part::Call { id, name, .. } => {
                let json = if let Some(Part::Arguments { json, .. }) = parts.get(index + 1) { json } else { "" };
                Block::ToolUse {
                    id: id.clone(),
                    name: name.clone(),
                    input: serde_json::from_str(json).unwrap_or_default(),
                }
            }
            Part::Arguments { .. } => return None,
        })
    });
    blocks.collect()
}

/// The blocks of a stream. Each is closed before the next begins.
#[derive(Default)]
pub struct Blocks {
    closed: usize,
    open: Option<Kind>,
    hidden_thinking: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Thinking,
    Text,
    ToolUse,
}

impl Blocks {
    pub fn add(&mut self, part: Part, hides_thinking: bool, events: &mut Vec<Event>) {
        let delta = match part {
            Part::Reasoning(thinking) => {
                self.be_in(
                    Kind::Thinking,
                    Block::Thinking { thinking: String::new(), signature: String::new() },
                    events,
                );
                if hides_thinking {
                    self.hidden_thinking += &thinking;
                    // A client would take a long silence for a dead stream.
                    return events.push(Event::Ping);
                }
                Delta::Thinking { thinking }
            }
            Part::Content(text) => {
                self.be_in(Kind::Text, Block::Text { text: String::new() }, events);
                Delta::Text { text }
            }
            Part::Call { id, name, .. } => {
                self.close(events);
                return self.be_in(Kind::ToolUse, Block::ToolUse { id, name, input: Map::new() }, events);
            }
            Part::Arguments { json, .. } => Delta::InputJson { partial_json: json },
        };
        events.push(Event::ContentBlockDelta { index: self.closed, delta });
    }

    pub fn close(&mut self, events: &mut Vec<Event>) {
        let (Some(kind), index) = (self.open.take(), self.closed) else { return };
        if kind == Kind::Thinking {
            let signature = carried::pack(&std::mem::take(&mut self.hidden_thinking));
            events.push(Event::ContentBlockDelta { index, delta: Delta::Signature { signature } });
        }
        events.push(Event::ContentBlockStop { index });
        self.closed += 1;
    }

    fn be_in(&mut self, kind: Kind, content_block: Block, events: &mut Vec<Event>) {
        if self.open != Some(kind) {
            self.close(events);
            self.open = Some(kind);
            events.push(Event::ContentBlockStart { index: self.closed, content_block });
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parts() -> Vec<Part> {
        let call = |index, id: &str| Part::Call { index, id: id.into(), name: "f".into() };
        let arguments = |index, json: &str| Part::Arguments { index, json: json.into() };
        let words = [Part::Reasoning("Hm".into()), Part::Content("So".into())];
        [&words[..], &[call(0, "a"), arguments(0, r#"{"x": 1}"#), call(1, "b"), arguments(1, r#"{"x"#)]].concat()
    }

    fn events(hides_thinking: bool) -> Value {
        let (mut blocks, mut events) = (Blocks::default(), Vec::new());
        parts().into_iter().for_each(|part| blocks.add(part, hides_thinking, &mut events));
        blocks.close(&mut events);
        json!(events)
    }

    #[test]
    fn each_block_starts_empty_grows_and_stops_before_the_next() {
        let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
        let delta = |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        let stop = |index| json!({"type": "content_block_stop", "index": index});
        let expected = json!([
            start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
            delta(0, json!({"type": "thinking_delta", "thinking": "Hm"})),
            delta(0, json!({"type": "signature_delta", "signature": "Y2hhc2tpOg=="})),
            stop(0),
            start(1, json!({"type": "text", "text": ""})),
            delta(1, json!({"type": "text_delta", "text": "So"})),
            stop(1),
            start(2, json!({"type": "tool_use", "id": "a", "name": "f", "input": {}})),
            delta(2, json!({"type": "input_json_delta", "partial_json": r#"{"x": 1}"#})),
            stop(2),
            start(3, json!({"type": "tool_use", "id": "b", "name": "f", "input": {}})),
            delta(3, json!({"type": "input_json_delta", "partial_json": r#"{"x"#})),
            stop(3),
        ]);
        assert_eq!(events(false), expected);
    }

    #[test]
    fn a_call_that_was_cut_off_has_no_input_and_omitted_thinking_is_in_the_signature() {
        let (blocks, events) = (json!(whole(&parts(), true)), events(true));
        assert_eq!([&blocks[2]["input"], &blocks[3]["input"]], [&json!({"x": 1}), &json!({})]);
        assert_eq!(blocks[0], json!({"type": "thinking", "thinking": "", "signature": "Y2hhc2tpOkht"}));
        assert_eq!([&events[1]["type"], &events[2]["delta"]["signature"]], ["ping", "Y2hhc2tpOkht"]);
    }
}
