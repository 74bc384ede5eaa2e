//! Models with window layers or a recurrent state compute only what is new, and give the bits of a cold run.

use chaski::{LoadOptions, Message, Model, ReplyOptions};
use serde_json::{Value, json};

use super::client::{Client, PROMPT_TOKENS, items, with};
use super::process::serve;
use super::requests::{CHAT, NATIVE, prompt, replies, request};
use crate::common::{TEMPLATE, model};

/// The second has ChatML's control tokens, and the first spells them out.
pub const STATEFUL: [&str; 2] = ["gemma3", "qwen35"];
const COMMITTED: &str = "chaski:kv_committed_bytes";
const LIMIT: &str = "chaski:kv_limit_bytes";

/// A request, and how many of its tokens earlier ones have had, in whole messages.
pub struct Step {
    pub name: &'static str,
    pub body: Value,
    pub known: usize,
}

/// Longer than what a server remembers behind a window.
fn long(words: &str) -> String {
    words.repeat(800 / words.len())
}

fn turn(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

/// What an agent asks, one after the other.
pub fn conversation(server: &Client) -> Vec<Step> {
    // A digit is a token of its own, so that the reply is the same tokens in the next prompt.
    let bias = json!([[server.tokenize(json!({"content": "7"})).pop(), 100]]);
    let chat = |messages: &[&Value]| {
        request(json!({"messages": messages, "logit_bias": bias, "max_tokens": 40, "n_probs": 3}))
    };
    let len = |messages: &[&Value], is_opened: bool| {
        let body = json!({"messages": messages, "add_generation_prompt": is_opened, "max_tokens": 1});
        server.post(CHAT, &body).json()["usage"]["prompt_tokens"].as_u64().unwrap() as usize
    };
    let (system, first) = (&turn("system", &long("Keep the log. ")), &turn("user", &long("Who is there? ")));
    let reply = &turn("assistant", &server.reply(CHAT, &chat(&[system, first])).text);
    let [second, edited] = &[long("And then? "), "Why?".to_owned()].map(|text| turn("user", &text));
    let (history, shortened) = ([system, first, reply], &turn("assistant", "So."));
    let step = |name, messages: &[&Value], known| Step { name, body: chat(messages), known };
    let opened = len(&[system, first], true);
    vec![
        step("first", &[system, first], 0),
        step("repeated", &[system, first], opened - 1),
        step("next", &[system, first, reply, second], opened + 39),
        step("edited", &[system, first, reply, edited], len(&history, false) - 1),
        step(
            "rendered anew",
            &[system, first, reply, edited, shortened, second],
            len(&[&history[..], &[edited]].concat(), false) - 1,
        ),
        step("another chat", &[system, second], len(&[system], false) - 1),
    ]
}

/// Of a chat, whose reply is that of a run without the cache.
#[track_caller]
pub fn cached_tokens(server: &Client, cold: &Client, body: &Value) -> usize {
    let answer = server.post(CHAT, body).json();
    let cached = answer["timings"]["cache_n"].as_u64().unwrap() as usize;
    assert_eq!(replies([answer]), cold.replies(CHAT, &with(body, json!({"cache_prompt": false}))));
    cached
}

#[test]
fn a_chat_costs_only_its_new_tokens_however_it_goes_on() {
    for fixture in STATEFUL {
        let (server, cold) = (serve(fixture, ""), serve(fixture, ""));
        for Step { name, body, known } in conversation(&cold) {
            let cached = cached_tokens(&server, &cold, &body);
            assert!(cached >= known, "{fixture}, {name}: {cached} of {known}");
        }
    }
}

#[test]
fn raw_prompts_and_the_other_dialects_have_their_messages_found_too() {
    let server = serve("qwen35", "--checkpoint-min-step 100000");
    let opening = |kind| format!("<|im_start|>system\n{kind}{}<|im_end|>\n", "Keep the log. ".repeat(9));
    for (kind, route) in [NATIVE, "/v1/messages", "/v1/responses"].into_iter().enumerate() {
        let system = format!("{kind}{}", "Keep the log. ".repeat(9));
        let cached = ["Who?", "When?"].map(|question| {
            let (before, messages) = (server.metric("llamacpp:prompt_tokens_cached_total"), [turn("user", question)]);
            let body = match kind {
                0 => json!({"prompt": format!("{}<|im_start|>user\n{question}", opening(kind)), "n_predict": 1}),
                1 => json!({"system": system, "messages": messages, "max_tokens": 1}),
                _ => json!({"instructions": system, "input": messages, "max_output_tokens": 16}),
            };
            server.post(route, &body).json();
            server.metric("llamacpp:prompt_tokens_cached_total") - before
        });
        let len = server.tokenize(json!({"content": opening(kind), "parse_special": true})).len();
        assert_eq!(cached, [0, len], "{route}");
    }
}

#[test]
fn the_rust_api_goes_on_from_an_edited_message() {
    for fixture in STATEFUL {
        let model = Model::load(model(fixture), &LoadOptions::new().threads(1).chat_template(TEMPLATE)).unwrap();
        let [first, edited] = [long("Who is there? "), "Why?".to_owned()].map(|question| {
            let messages = [Message::system(long("Keep the log. ")), Message::user(question)];
            model.chat(&messages, &ReplyOptions::new().max_tokens(2)).unwrap().usage
        });
        assert!(first.cached_tokens == 0 && edited.prompt_tokens - edited.cached_tokens < 60, "{fixture}: {edited:?}");
    }
}

#[test]
fn the_flags_say_how_many_snapshots_a_raw_prompt_leaves_and_where() {
    let cached = |flags| {
        let server = serve("qwen35", flags);
        [2, 3, 4].map(|kind| {
            let tokens = [prompt(1, 300), prompt(kind, 50)].concat();
            let body = request(json!({"prompt": tokens, "max_tokens": 1}));
            server.post(NATIVE, &body).json()["timings"]["cache_n"].clone()
        })
    };
    assert_eq!(cached(""), [0, 256, 300]);
    assert_eq!(cached("--checkpoint-min-step 140"), [0, 280, 300]);
    assert_eq!(cached("--ctx-checkpoints 0"), [0, 0, 0]);
}

#[test]
fn window_layers_take_little_memory_in_a_long_context_unless_they_are_to_keep_it_all() {
    let [windowed, full] = ["", "--swa-full"].map(|flags| {
        let server = serve("gemma3", &format!("-c 4096 -np 1 {flags}"));
        let body = request(json!({"prompt": prompt(1, 3000), "n_probs": 3}));
        let (reply, bytes) = (server.reply(NATIVE, &body), [COMMITTED, LIMIT].map(|name| server.metric(name)));
        let (before, fork) = (server.metric(PROMPT_TOKENS), [prompt(1, 1111), prompt(2, 9)].concat());
        server.reply(NATIVE, &request(json!({"prompt": fork})));
        (reply, bytes, server.metric(PROMPT_TOKENS) - before)
    });
    assert_eq!(windowed.0, full.0);
    // Five of its six layers have a window, and a page of a layer is 4 KiB.
    assert_eq!(full.1, [94, 128].map(|pages| pages * 6 * 4096));
    assert!(windowed.1[0] < full.1[0] * 2 / 3 && windowed.1[1] < full.1[1] * 2 / 3, "{:?}", windowed.1);
    assert!(full.2 == 9 && windowed.2 <= 9 + 256, "{}", windowed.2);
}

#[test]
fn states_stay_within_the_cache_s_memory_however_many_ask() {
    let (server, roomy) = (serve("qwen35", "-c 256 --kv-memory 1M"), serve("qwen35", "-c 256"));
    let body = request(json!({"prompt": Vec::from_iter((0..40).map(|kind| prompt(kind, 60))), "n_probs": 2}));
    assert_eq!(server.replies(NATIVE, &body), roomy.replies(NATIVE, &body));
    assert!(server.metric(COMMITTED) <= server.metric(LIMIT) && server.metric(LIMIT) <= 1 << 20);
}

#[test]
fn a_context_shift_gives_the_reply_of_the_shortened_prompt_and_embeddings_ignore_the_batch() {
    for fixture in STATEFUL {
        let server = serve(fixture, "-c 64 --context-shift");
        let ask = |prompt: Value, max_tokens| {
            let fields = json!({"prompt": prompt, "max_tokens": max_tokens, "temperature": 0, "n_probs": 2});
            server.reply(NATIVE, &request(with(&fields, json!({"return_tokens": true, "n_keep": 20, "n_discard": 10}))))
        };
        let reply = ask(json!(prompt(1, 60)), 8);
        let kept = [&prompt(1, 60)[..20], &prompt(1, 60)[30..]].concat();
        let shortened = kept.into_iter().map(Value::from).chain(reply.tokens[..4].to_vec());
        assert_eq!(ask(shortened.collect(), 4).logprobs, reply.logprobs[4..], "{fixture}");

        let server = serve(fixture, "--embeddings --pooling last -b 50");
        let texts = Vec::from_iter((2..12).map(|kind| [prompt(1, 70), prompt(kind, 9)].concat()));
        let embed =
            |server: &Client, input| server.post("/v1/embeddings", &json!({"input": input})).json()["data"].take();
        let (together, alone) = (embed(&server, &texts[..]), serve(fixture, "--embeddings --pooling last"));
        assert_eq!(items(&together)[9]["embedding"], embed(&alone, &texts[9..])[0]["embedding"], "{fixture}");
    }
}
