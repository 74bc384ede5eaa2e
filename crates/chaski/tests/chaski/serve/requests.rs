//! What the three generating routes are asked, and their answers in one form.

use serde_json::{Value, json};

use super::client::{Client, items, with};

pub const CHAT: &str = "/v1/chat/completions";
pub const TEXT: &str = "/v1/completions";
pub const NATIVE: &str = "/completion";
pub const GENERATING: [&str; 3] = [CHAT, TEXT, NATIVE];

/// A short, seeded request that each of the three routes takes, with other or further fields.
pub fn request(fields: Value) -> Value {
    let messages = json!([{"role": "user", "content": "Hello"}]);
    let common = json!({"prompt": "Hello", "messages": messages, "max_tokens": 8, "seed": 1, "ignore_eos": true});
    with(&common, fields)
}

/// Makes a model with random weights say a text.
pub fn saying(text: &str, fields: Value) -> Value {
    let grammar = format!("root ::= {}", json!(text));
    with(&request(json!({"grammar": grammar, "max_tokens": 100, "ignore_eos": false})), fields)
}

/// A reply that ends only with the context.
pub fn endless() -> Value {
    request(json!({"max_tokens": -1}))
}

/// Ordinary tokens of any fixture. Prompts of different kinds differ from their first token on.
pub fn prompt(kind: usize, len: usize) -> Vec<usize> {
    (0..len).map(|index| 10 + (kind + index * 31 + index * index * kind) % 359).collect()
}

/// One choice, joined from its chunks if it was streamed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub text: String,
    /// Only `/completion` gives them.
    pub tokens: Vec<Value>,
    /// Each token's id, log-probability and alternatives.
    pub logprobs: Vec<Value>,
    pub ending: Option<String>,
}

pub fn replies(bodies: impl IntoIterator<Item = Value>) -> Vec<Reply> {
    let mut replies = Vec::<Reply>::new();
    for body in bodies {
        let choices = body.get("choices").unwrap_or(&body);
        for choice in if choices.is_array() { items(choices) } else { std::slice::from_ref(choices) } {
            let index = choice["index"].as_u64().unwrap_or_else(|| panic!("{choice} has no index")) as usize;
            replies.resize(replies.len().max(index + 1), Reply::default());
            let reply = &mut replies[index];
            let text = |places: &[&str]| places.iter().find_map(|place| choice.pointer(place)?.as_str());
            let list = |place| choice.pointer(place).map_or(&[][..], items).to_vec();
            assert_eq!(reply.ending, None, "{choice} comes after the end");
            reply.text += text(&["/content", "/text", "/message/content", "/delta/content"]).unwrap_or_default();
            reply.tokens.extend(list("/tokens"));
            reply.logprobs.extend([list("/completion_probabilities"), list("/logprobs/content")].concat());
            reply.ending = text(&["/finish_reason", "/stop_type"]).map(str::to_owned);
        }
    }
    replies
}

impl Client {
    #[track_caller]
    pub fn replies(&self, route: &str, body: &Value) -> Vec<Reply> {
        replies([self.post(route, body).json()])
    }

    #[track_caller]
    pub fn reply(&self, route: &str, body: &Value) -> Reply {
        let [reply] = self.replies(route, body).try_into().unwrap();
        reply
    }

    /// Asks with and without streaming, which must give the same.
    #[track_caller]
    pub fn replies_both_ways(&self, route: &str, body: &Value) -> Vec<Reply> {
        let body = with(body, json!({"return_tokens": true}));
        let whole = self.replies(route, &body);
        assert_eq!(replies(self.stream(route, &body)), whole, "{route} {body}");
        whole
    }
}
