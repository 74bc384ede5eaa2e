//! The cache saves work, and changes no answer.

use serde_json::{Value, json};

use super::client::{Client, PROMPT_TOKENS, with};
use super::process::serve;
use super::requests::{CHAT, NATIVE, TEXT, prompt, replies, request};

fn scored(prompt: impl Into<Value>) -> Value {
    request(json!({"prompt": prompt.into(), "n_probs": 3, "return_tokens": true}))
}

#[test]
fn one_prompt_on_eight_connections_gives_eight_times_the_solo_run() {
    for temperature in [0, 1] {
        let body = with(&scored(prompt(1, 100)), json!({"temperature": temperature, "max_tokens": 24}));
        let solo = serve("llama", "").replies(NATIVE, &body);
        let server = serve("llama", "-b 32");
        let streams = [(); 8].map(|()| server.stream(NATIVE, &body));
        streams.into_iter().for_each(|stream| assert_eq!(replies(stream), solo));
        assert!(server.metric(PROMPT_TOKENS) <= 100 + 7 * 4, "whole pages are computed once");
    }
}

#[test]
fn requests_a_a_b_a_all_give_the_cold_run_of_a() {
    let (a, b) = (scored(prompt(1, 70)), scored([prompt(1, 45), prompt(2, 30)].concat()));
    let [cold_a, cold_b] = [&a, &b].map(|body| serve("qwen2", "").reply(NATIVE, body));
    let server = serve("qwen2", "");
    for (body, cold, cached) in [(&a, &cold_a, 0), (&a, &cold_a, 69), (&b, &cold_b, 45), (&a, &cold_a, 69)] {
        let answer = server.post(NATIVE, body).json();
        assert_eq!(answer["timings"]["cache_n"], cached);
        assert_eq!(replies([answer])[0], *cold);
    }
}

#[test]
fn a_prompt_in_two_chunks_gives_the_logits_of_the_plain_run() {
    let body = scored(prompt(1, 70));
    let plain = serve("qwen3", "").reply(NATIVE, &body);
    assert_eq!(serve("qwen3", "-b 41").reply(NATIVE, &body), plain);

    let server = serve("qwen3", "");
    let first_chunk = server.post(NATIVE, &request(json!({"prompt": prompt(1, 41), "n_predict": 0}))).json();
    assert_eq!((&first_chunk["content"], &first_chunk["tokens_predicted"]), (&json!(""), &json!(0)));
    assert_eq!(server.reply(NATIVE, &body), plain);
    assert_eq!(server.metric(PROMPT_TOKENS), 70);
}

/// The length of the prompt, and how much of it was cached.
fn counts(server: &Client, route: &str, body: &Value) -> [usize; 2] {
    let answer = server.post(route, body).json();
    let (usage, timings) = (&answer["usage"], &answer["timings"]);
    let [len, cached] = [&usage["prompt_tokens"], &usage["prompt_tokens_details"]["cached_tokens"]];
    let [len, cached] = [len, cached].map(|count| count.as_u64().unwrap() as usize);
    assert_eq!([&timings["prompt_n"], &timings["cache_n"]], [len - cached, cached]);
    [len, cached]
}

#[test]
fn the_next_turn_on_a_sliding_window_model_processes_only_the_new_tokens() {
    let server = serve("gemma3", "");
    let turn = |role, content: &str| json!({"role": role, "content": content});
    let mut messages = vec![turn("user", &"The window slides on. ".repeat(20))];
    let first = request(json!({"messages": messages, "grammar": "root ::= [0-9]{40}", "max_tokens": 40}));
    let [first_len, _] = counts(&server, CHAT, &first);
    messages.extend([turn("assistant", &server.reply(CHAT, &first).text), turn("user", "And then?")]);

    let (next, before) = (request(json!({"messages": messages, "n_probs": 3})), server.metric(PROMPT_TOKENS));
    let [len, cached] = counts(&server, CHAT, &next);
    assert!(cached >= first_len, "{cached} of {len} after {first_len}");
    assert_eq!(server.metric(PROMPT_TOKENS) - before, len - cached);
    assert_eq!(server.reply(CHAT, &next), serve("gemma3", "").reply(CHAT, &next));
}

#[test]
fn a_reply_is_cached_with_its_prompt() {
    let server = serve("gemma3", "");
    let reply = server.reply(NATIVE, &with(&scored(prompt(1, 50)), json!({"max_tokens": 30})));
    let tokens = [Vec::from_iter(prompt(1, 50).into_iter().map(Value::from)), reply.tokens, vec![json!(9); 5]].concat();
    assert_eq!(counts(&server, TEXT, &scored(tokens)), [85, 79]);
}

#[test]
fn cache_prompt_false_computes_everything_again() {
    let server = serve("qwen3", "");
    let body = scored(prompt(1, 70));
    let uncached = with(&body, json!({"cache_prompt": false}));
    assert_eq!([&body, &body, &uncached].map(|body| counts(&server, TEXT, body)), [[70, 0], [70, 69], [70, 0]]);
    assert_eq!([PROMPT_TOKENS, "llamacpp:prompt_tokens_cached_total"].map(|name| server.metric(name)), [141, 69]);
    assert_eq!(server.reply(NATIVE, &uncached), server.reply(NATIVE, &body));
}

#[test]
fn a_full_cache_forgets_the_prompt_that_was_used_least_recently() {
    // Room for six pages, and each request fills two.
    let server = serve("qwen3", "-c 64 --kv-memory 96K");
    let cached = |kind| counts(&server, TEXT, &request(json!({"prompt": prompt(kind, 64), "max_tokens": 1})))[1];
    let found = [1, 2, 1, 3, 4, 1, 2].map(|kind| cached(kind) >= 32);
    assert_eq!(found, [false, false, true, false, false, true, false]);
    assert_eq!(["chaski:kv_committed_bytes", "chaski:kv_limit_bytes"].map(|name| server.metric(name)), [96 << 10; 2]);
}
