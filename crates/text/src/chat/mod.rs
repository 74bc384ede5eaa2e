//! A model's Jinja chat template, rendered as transformers renders it.

mod content;
mod environment;
mod fitting;
mod json;
mod media;
mod objects;
mod prefill;
mod python;
mod quote;
mod source;
mod tool_use;

use std::sync::OnceLock;

use chaski_gguf::Metadata;
use minijinja::Environment;
use serde_json::{Map, Value, json};

use self::content::Shape;
pub use self::media::Slot;
pub use self::prefill::Prefill;
use self::quote::Sentinel;
use self::tool_use::ToolUse;
use crate::reply::{CallFormat, ReasoningTags, formats};
use crate::{Error, Passage, PromptWriter, Result, Token, Tokenizer};

/// The source of the ChatML template.
pub const CHATML: &str = "\
    {% for message in messages %}{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}\
    {% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";

/// What a template is rendered with.
#[derive(Clone, Debug, Default)]
pub struct Chat {
    /// Objects with a `role`, a `content`, and whatever else the template reads.
    pub messages: Vec<Value>,
    /// The JSON descriptions of the tools that the model may call.
    pub tools: Option<Vec<Value>>,
    /// End with the opening of the assistant's turn.
    pub add_generation_prompt: bool,
    /// Further variables (`chat_template_kwargs`), such as `enable_thinking`. They cannot replace the fields above.
    pub variables: Map<String, Value>,
    /// What `strftime_now` shows: seconds since 1970 began on the local clock, that is, Unix time plus the UTC offset.
    pub now: i64,
}

/// A compiled chat template.
pub struct ChatTemplate {
    environment: Environment<'static>,
    shape: Shape,
    reasoning: Option<&'static ReasoningTags>,
    /// Found at the first chat with tools.
    tool_use: OnceLock<ToolUse>,
}

impl ChatTemplate {
    /// The template that a model file carries, if any.
    pub fn source(metadata: &Metadata) -> Result<Option<&str>> {
        Ok(metadata.optional::<&str>("tokenizer.chat_template")?.filter(|source| !source.trim().is_empty()))
    }

    /// The one that it carries for chats with tools, if it has one of their own.
    pub fn tool_source(metadata: &Metadata) -> Result<Option<&str>> {
        Ok(metadata.optional("tokenizer.chat_template.tool_use")?)
    }

    /// Whether a template compiles, which does not depend on the model.
    pub fn check(source: &str) -> Result<()> {
        environment::compile(source).map(drop)
    }

    /// Compiles a template. The tokenizer supplies `bos_token`, `eos_token` and their like.
    pub fn new(source: &str, tokenizer: &Tokenizer) -> Result<Self> {
        let mut environment = environment::compile(source)?;
        for (name, text) in tokenizer.template_variables() {
            environment.add_global(name, text);
        }
        let is_mentioned =
            |tags: &&ReasoningTags| source.contains(tags.open.trim()) || source.contains(tags.close.trim());
        let reasoning = formats::REASONING.into_iter().find(is_mentioned);
        let mut template = Self { environment, shape: Shape::Text, reasoning, tool_use: OnceLock::new() };
        // Some vision templates loop over the parts of a content, and would silently drop a string.
        if !template.shows_content(Shape::Text) && template.shows_content(Shape::Parts) {
            template.shape = Shape::Parts;
        }
        Ok(template)
    }

    /// The tags around the model's reasoning, if the template mentions any.
    pub fn reasoning(&self) -> Option<&'static ReasoningTags> {
        self.reasoning
    }

    /// The format in which the model calls tools: the template's own, or the generic one.
    pub fn calls(&self, tokenizer: &Tokenizer) -> &'static CallFormat {
        self.tool_use(tokenizer).format()
    }

    /// Whether the template writes several calls in one message, so that the model has learnt to.
    pub fn has_parallel_calls(&self, tokenizer: &Tokenizer) -> bool {
        let tool_use = self.tool_use(tokenizer);
        tool_use.native.is_some() && !tool_use.writes_one_call
    }

    /// What the template makes of a chat just as it is. Give a model [`Self::encode`].
    pub fn render(&self, chat: &Chat) -> Result<String> {
        environment::render(&self.environment, &variables(chat, self.shape), chat.now)
    }

    /// The prompt as tokens. Control tokens come from the template alone, and BOS is never doubled.
    pub fn encode(&self, chat: &Chat, tokenizer: &Tokenizer) -> Result<Vec<Token>> {
        let mut writer = PromptWriter::new(tokenizer);
        self.passages(chat, &[], tokenizer)?.iter().for_each(|passage| writer.write(passage));
        Ok(writer.finish().0)
    }

    /// The prompt's text before, between and after the tokens of the slots, of which the chat has one for each of its
    /// `{"type": "image"}` and `{"type": "audio"}` parts. Tools, calls and reasoning are fitted to the template.
    pub fn passages(&self, chat: &Chat, slots: &[Slot], tokenizer: &Tokenizer) -> Result<Vec<Passage>> {
        let variables = variables(chat, self.shape);
        let sentinel = Sentinel::absent_from(&variables);
        let mut variables = sentinel.mark(variables, tokenizer);
        if let (Some(tags), Some(messages)) = (self.reasoning, variables["messages"].as_array_mut()) {
            messages.iter_mut().for_each(|message| fitting::place_reasoning(message, tags.field));
        }
        let render = |variables: &Value| -> Result<_> {
            let rendered = self.render_fitted(variables, chat.now, tokenizer);
            let (text, quoted) = sentinel.remove(&rendered.map_err(|error| sentinel.remove_from_error(error))?);
            Ok(media::around(&Passage { text, quoted }, slots))
        };
        match render(&variables) {
            Ok(Some(passages)) => return Ok(passages),
            Err(error) if slots.is_empty() => return Err(error),
            _ => {}
        }
        let mut slots = slots.iter();
        for message in variables["messages"].as_array_mut().into_iter().flatten() {
            media::spell_out(message, &mut slots);
            *message = self.shape.apply(message.take());
        }
        render(&variables)?.ok_or(Error::HiddenMedia)
    }

    fn tool_use(&self, tokenizer: &Tokenizer) -> &ToolUse {
        self.tool_use.get_or_init(|| ToolUse::of(self, tokenizer))
    }

    fn render_fitted(&self, variables: &Value, now: i64, tokenizer: &Tokenizer) -> Result<String> {
        let render = |variables: &Value| environment::render(&self.environment, variables, now);
        if !fitting::uses_tools(variables) {
            return render(variables);
        }
        let tool_use = self.tool_use(tokenizer);
        let render_after = |fit: fn(&ToolUse, &mut Value, Shape)| {
            let mut fitted = variables.clone();
            fit(tool_use, &mut fitted, self.shape);
            render(&fitted).map(|text| match tool_use.format().lost_header {
                Some([end, header]) if fitted["add_generation_prompt"] == true && text.ends_with(end) => text + header,
                _ => text,
            })
        };
        // Some templates fail on schemas as common as one with `"type": ["string", "null"]`, and one that was written
        // for a single kind of chat may fail on any other.
        render_after(ToolUse::fit).or_else(|error| match error {
            Error::Render(_) => {
                render_after(ToolUse::fit_hiding_tools).or_else(|_| render(variables)).map_err(|_| error)
            }
            error => Err(error),
        })
    }

    fn shows_content(&self, shape: Shape) -> bool {
        const PROBE: &str = "4c0f9e27";
        let chat = Chat { messages: vec![json!({"role": "user", "content": PROBE})], ..Chat::default() };
        environment::render(&self.environment, &variables(&chat, shape), 0).is_ok_and(|text| text.contains(PROBE))
    }
}

/// Everything of the request that the template sees, as one object.
fn variables(chat: &Chat, shape: Shape) -> Value {
    let mut variables = chat.variables.clone();
    variables.entry("documents").or_insert(Value::Null);
    variables.insert("messages".into(), chat.messages.iter().map(|message| shape.apply(message.clone())).collect());
    variables.insert("tools".into(), chat.tools.clone().into());
    variables.insert("add_generation_prompt".into(), chat.add_generation_prompt.into());
    variables.into()
}
