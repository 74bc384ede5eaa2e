//! Requests do not disturb each other.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::client::{CACHE_IN_USE, Client, QUEUED, REPLY_TOKENS, RUNNING, with};
use super::process::{VAST_CONTEXT, serve};
use super::requests::{NATIVE, Reply, endless, prompt, replies, request};

#[test]
fn streams_go_on_while_a_long_prompt_is_read() {
    let server = serve("qwen3", VAST_CONTEXT);
    let mut stream = server.stream(NATIVE, &with(&endless(), json!({"grammar": "root ::= [0-9]{900000}"})));
    stream.next().unwrap();
    let is_over = AtomicBool::new(false);
    let (before, long, after) = thread::scope(|scope| {
        scope.spawn(|| assert!(stream.any(|_| is_over.load(Ordering::Relaxed))));
        let body = request(json!({"prompt": prompt(1, 1024), "max_tokens": 1}));
        let seen = (server.metrics(), server.post(NATIVE, &body), server.metrics());
        is_over.store(true, Ordering::Relaxed);
        seen
    });
    assert_eq!(long.json()["tokens_evaluated"], 1024);
    let [steps, tokens] = ["llamacpp:n_decode_total", REPLY_TOKENS].map(|name| after[name] - before[name]);
    assert_eq!(tokens, steps + 1.0, "the stream has a token in every step");
    let shared_steps = (after["llamacpp:n_busy_slots_per_decode"] - 1.0) * after["llamacpp:n_decode_total"];
    assert!(shared_steps.round() >= 16.0, "the prompt is read in small parts");
}

/// A request, and how many chunks its client reads if it leaves early.
fn visit() -> impl Strategy<Value = (Value, Option<usize>)> {
    let sampling = prop::sample::select(vec![
        json!({"temperature": 0}),
        json!({"temperature": 1.2, "top_k": 0, "repeat_penalty": 1.3}),
        json!({"mirostat": 2}),
        json!({"dry_multiplier": 0.8, "xtc_probability": 0.5, "xtc_threshold": 0.05, "dynatemp_range": 0.5}),
        json!({"grammar": "root ::= ([a-z]+ \" \"){100}"}),
        json!({"cache_prompt": false, "n": 2}),
    ]);
    let prompt = (0..2usize, 0..60usize, 2..9usize, 1..20usize)
        .prop_map(|(kind, shared, own_kind, own)| [prompt(kind, shared), prompt(own_kind, own)].concat());
    let body = (prompt, 1..40u32, 0..1000u32, sampling).prop_map(|(prompt, limit, seed, sampling)| {
        with(&request(json!({"prompt": prompt, "max_tokens": limit, "seed": seed, "n_probs": 2})), sampling)
    });
    (body, prop::option::weighted(0.3, 0..10usize))
}

/// Its four replies start together and outgrow the cache, so there is a preemption whenever the others arrive.
fn crowd() -> Value {
    request(json!({"prompt": [[11], [12], [13], [14]], "max_tokens": 70, "n_probs": 2}))
}

fn assert_as_alone(server: &Client, (body, leaves_after): &(Value, Option<usize>), alone: &[Reply]) {
    let stream = server.stream(NATIVE, body);
    match leaves_after {
        None => assert_eq!(replies(stream), alone, "{body}"),
        Some(chunks) => {
            let mut pairs = replies(stream.take(*chunks)).into_iter().zip(alone);
            assert!(pairs.all(|(start, alone)| alone.logprobs.starts_with(&start.logprobs)), "{body}");
        }
    }
}

#[test]
fn any_mix_of_arrivals_cancels_and_preemptions_gives_the_bits_of_solo_runs_and_leaks_no_page() {
    let mut runner = TestRunner::deterministic();
    for (fixture, cache_type, batch_len) in [
        ("llama", "f16", 7),
        ("gemma3", "f32", 16),
        ("qwen3", "q8_0", 33),
        ("qwen2", "q4_0", 5),
        ("gpt-oss", "f16", 12),
        ("qwen3moe", "f16", 21),
        ("qwen35", "f32", 9),
    ] {
        let mut visits = prop::collection::vec(visit(), 17).new_tree(&mut runner).unwrap().current();
        visits.push((crowd(), None));
        let types = format!("-ctk {cache_type} -ctv {cache_type}");
        let solo = serve(fixture, &format!("{types} -c 128 -np 1"));
        let alone = |body| solo.replies(NATIVE, &with(body, json!({"cache_prompt": false, "return_tokens": true})));
        let cases = Vec::from_iter(visits.iter().map(|visit| (visit, alone(&visit.0))));

        // Pages for half of what the crowd needs, and states for all of it.
        let flags = format!("{types} -b {batch_len} -np 6 --ctx-checkpoints 4");
        let memory = serve(fixture, &format!("{flags} -c 32")).metric("chaski:kv_limit_bytes");
        let server = serve(fixture, &format!("{flags} -c 128 --kv-memory {memory}B"));
        thread::scope(|scope| {
            for cases in cases.chunks(3) {
                // A recurrent model has a snapshot only for a prompt that comes again soon.
                let twice = cases.iter().flat_map(|case| [case; 2]);
                scope.spawn(|| twice.for_each(|(visit, alone)| assert_as_alone(&server, visit, alone)));
            }
        });
        [QUEUED, RUNNING, CACHE_IN_USE].into_iter().for_each(|name| server.wait_for(name, 0));
        assert!(server.metric("chaski:preemptions_total") > 0, "{fixture}");
        assert!(server.metric("llamacpp:prompt_tokens_cached_total") > 0, "{fixture}");
        assert!(server.metric("chaski:kv_committed_bytes") <= memory, "{fixture}");
    }
}

#[test]
fn a_full_queue_answers_429_with_retry_after_until_there_is_room() {
    let server = serve("qwen3", &format!("{VAST_CONTEXT} -np 1 --max-queue 1"));
    let running = server.start(NATIVE, &endless());
    server.wait_for(RUNNING, 1);
    let queued = server.stream(NATIVE, &request(json!({})));
    for stream in [false, true] {
        let answer = server.post(NATIVE, &request(json!({"stream": stream})));
        answer.refused(429, &["queue"]);
        assert_eq!(answer.header("retry-after"), Some("1"));
    }
    assert_eq!(server.metric("chaski:requests_refused_total"), 2);
    assert_eq!(server.tokenize(json!({"content": "!"})), [0]);

    drop(running);
    assert_eq!(replies(queued)[0].text, server.reply(NATIVE, &request(json!({}))).text);
}
