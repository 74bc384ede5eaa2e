//! What a template does with tools, as rendering some small chats shows.

use serde_json::{Value, json};

use super::{Chat, ChatTemplate};
use crate::Tokenizer;
use crate::reply::{CallFormat, Sign, formats};

const QUESTION: &str = "q4c0f9e27";
const DESCRIPTION: &str = "d4c0f9e27";
const INSTRUCTION: &str = "s4c0f9e27";
const ARGUMENT: &str = "a4c0f9e27";
const SHORT_IDS: [&str; 2] = ["id0000001", "id0000002"];

pub(super) struct ToolUse {
    /// The format in which it writes calls, unless it writes none that is known.
    pub native: Option<&'static CallFormat>,
    /// Whether it writes no calls at all. One that writes them in an unknown format is left to do so.
    pub needs_calls_as_text: bool,
    pub spelling: Spelling,
    pub shows_tools: bool,
    pub shows_system: bool,
    pub needs_descriptions: bool,
    pub needs_short_ids: bool,
    pub writes_one_call: bool,
}

/// How a template wants a message with calls.
#[derive(Clone, Copy, Default)]
pub(super) struct Spelling {
    pub has_text_arguments: bool,
    pub has_null_content: bool,
}

impl ToolUse {
    pub fn of(template: &ChatTemplate, tokenizer: &Tokenizer) -> Self {
        let probe = Probe { template, tokenizer };
        let spellings = [[false, false], [true, false], [false, true], [true, true]]
            .map(|[has_text_arguments, has_null_content]| Spelling { has_text_arguments, has_null_content });
        let question = json!({"role": "user", "content": QUESTION});
        let shows_tools = probe.render(vec![question.clone()], Some(tool())).contains(DESCRIPTION);
        let count = |ids, spelling| probe.calls(ids, spelling).matches(ARGUMENT).count();
        let native = spellings.into_iter().find_map(|spelling| {
            let written = Sign::of_text(&probe.calls(&SHORT_IDS[..1], spelling), tokenizer);
            Some((formats::CALLS.into_iter().find(|format| probe.is_read_by(format, &written))?, spelling))
        });
        let foreign = || spellings.into_iter().find(|&spelling| shows_tools && count(&SHORT_IDS[..1], spelling) > 0);
        let spelling = native.map(|(_, spelling)| spelling).or_else(foreign);
        let system = json!({"role": "system", "content": INSTRUCTION});
        let bare_tool = json!({"type": "function", "function": {"name": "probe"}});
        Self {
            native: native.map(|(format, _)| format),
            needs_calls_as_text: spelling.is_none(),
            spelling: spelling.unwrap_or_default(),
            shows_tools,
            shows_system: probe.render(vec![system, question.clone()], None).contains(INSTRUCTION),
            needs_descriptions: probe.render(vec![question], Some(bare_tool)).is_empty(),
            needs_short_ids: spelling.is_some_and(|spelling| count(&["call_0123456789"], spelling) == 0),
            writes_one_call: spelling.is_some_and(|spelling| count(&SHORT_IDS, spelling) < 2),
        }
    }

    pub fn format(&self) -> &'static CallFormat {
        self.native.unwrap_or(&formats::GENERIC)
    }
}

struct Probe<'a> {
    template: &'a ChatTemplate,
    tokenizer: &'a Tokenizer,
}

impl Probe<'_> {
    /// Empty if the template fails.
    fn render(&self, messages: Vec<Value>, tool: Option<Value>) -> String {
        let chat = Chat { messages, tools: tool.map(|tool| vec![tool]), ..Chat::default() };
        self.template.render(&chat).unwrap_or_default()
    }

    /// What the template writes after the question, for calls with these ids and their results.
    fn calls(&self, ids: &[&str], spelling: Spelling) -> String {
        let call = |id| json!({"id": id, "type": "function", "function": {"name": "probe", "arguments": arguments()}});
        let result = |id| json!({"role": "tool", "tool_call_id": id, "name": "probe", "content": "done"});
        let calling = json!({"role": "assistant", "tool_calls": Value::from_iter(ids.iter().map(call))});
        let messages =
            [json!({"role": "user", "content": QUESTION}), calling].into_iter().chain(ids.iter().map(result));
        let chat = Chat { messages: messages.collect(), tools: Some(vec![tool()]), ..Chat::default() };
        let mut variables = super::variables(&chat, self.template.shape);
        spelling.apply(&mut variables["messages"][1]);
        let text = super::environment::render(&self.template.environment, &variables, 0).unwrap_or_default();
        text.split_once(QUESTION).unwrap_or_default().1.to_owned()
    }

    fn is_read_by(&self, format: &'static CallFormat, written: &[Sign]) -> bool {
        format.whole_calls(written, self.tokenizer).iter().any(|(name, json)| {
            name == "probe" && serde_json::from_slice::<Value>(json).is_ok_and(|read| read == arguments())
        })
    }
}

impl Spelling {
    pub fn apply(self, message: &mut Value) {
        let Some(calls) = message.get_mut("tool_calls").and_then(Value::as_array_mut) else { return };
        let all = calls.iter_mut().filter_map(|call| call.pointer_mut("/function/arguments"));
        for arguments in all.filter(|arguments| self.has_text_arguments && !arguments.is_string()) {
            *arguments = super::json::dumps(arguments).into();
        }
        if self.has_null_content {
            message["content"] = Value::Null;
        }
    }
}

fn arguments() -> Value {
    json!({"key": ARGUMENT})
}

fn tool() -> Value {
    let properties = json!({"key": {"type": "string", "description": "A key."}});
    let parameters = json!({"type": "object", "properties": properties, "required": ["key"]});
    json!({"type": "function", "function": {"name": "probe", "description": DESCRIPTION, "parameters": parameters}})
}
