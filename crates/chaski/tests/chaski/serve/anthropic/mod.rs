//! `/v1/messages`. What the model reads is checked against the chat completion that means the same.

mod errors;
mod replies;
mod requests;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::client::{Client, with};
use super::process::{Server, command, serve_in};
use super::requests::{CHAT, request};
use crate::common::{Sandbox, media_fixture, model};

pub const MESSAGES: &str = "/v1/messages";
const COUNT: &str = "/v1/messages/count_tokens";

/// Shows all that a chat has, and thinks unless it is told not to.
const TEMPLATE: &str = r#"{%- if tools %}{{ tools | tojson }} Call them in <tool_call></tool_call>.{% endif %}
{{- reasoning_effort or '' }}
{%- for message in messages %}<|im_start|>{{ message.role + '\n' + (message.tool_call_id or '') }}
    {%- if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}
    {{- message.content }}
    {%- for call in message.tool_calls or [] %}
        {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}
        {{- call.function.arguments | tojson + '}\n</tool_call>' }}
    {%- endfor %}<|im_end|>
{%- endfor %}
{%- if add_generation_prompt %}<|im_start|>{{ 'assistant\n' }}
    {%- if enable_thinking is false %}<think></think>{% else %}<think>{% endif %}
{%- endif %}"#;

pub fn serve_agent() -> Server {
    serve_template(TEMPLATE)
}

pub fn serve_template(template: &str) -> Server {
    let sandbox = Sandbox::new();
    sandbox.write("chat.jinja", template);
    serve_in(sandbox, &model("qwen3"), "--chat-template-file chat.jinja")
}

/// A model that sees, and a picture for it in base64.
pub fn serve_vision() -> (Server, String) {
    let sandbox = Sandbox::new();
    let mut command = command(&sandbox, &media_fixture("qwen3vl/model.gguf"), "");
    command.args(["--mmproj", &media_fixture("qwen3vl/mmproj.gguf")]);
    let picture = BASE64_STANDARD.encode(std::fs::read(media_fixture("gemma3/image.png")).unwrap());
    (Server::spawn(command, sandbox).loaded(), picture)
}

/// Takes only one argument's one value, so that random weights soon end a call.
pub fn schema() -> Value {
    let city = json!({"type": "string", "enum": ["Cusco \"é\""]});
    json!({"type": "object", "properties": {"city": city}, "required": ["city"], "additionalProperties": false})
}

/// Lets a reply fail once its stream has begun: no token that the grammar wants is allowed.
pub fn doomed() -> Value {
    let banned = Value::from_iter((0..384).filter(|&token| token != 64).map(|token| json!([token, false])));
    json!({"grammar": "root ::= \"a\" [b-z]", "logit_bias": banned, "ignore_eos": false})
}

impl Client {
    /// Puts the prompt of a chat completion in the cache, and returns its length.
    #[track_caller]
    pub fn cache_chat(&self, fields: Value) -> u64 {
        let answer = self.post(CHAT, &with(&request(fields), json!({"max_tokens": 1})));
        answer.json()["usage"]["prompt_tokens"].as_u64().unwrap()
    }
}
