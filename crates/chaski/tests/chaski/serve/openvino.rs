//! Each of OpenVINO's modes serves as the CPU back end does.

use std::thread;

use serde_json::{Value, json};

use super::client::{Client, assert_close, column, with};
use super::logprobs::assert_matches_transformers;
use super::process::{Server, serve};
use super::requests::{NATIVE, Reply, prompt, replies, request};
use crate::openvino::{MODES, fixtures};

const TOLERANCE: f64 = 0.02;

fn serve_in_mode(fixture: &str, mode: &str, flags: &str) -> Server {
    let words = [" on openvino:CPU (".to_owned(), format!("), {mode}")];
    serve(fixture, &format!("--device openvino --openvino-mode {mode} {flags}")).having_logged(&words)
}

fn greedy(prompt: impl Into<Value>) -> Value {
    request(json!({"prompt": prompt.into(), "temperature": 0, "max_tokens": 40, "n_probs": 1, "return_tokens": true}))
}

/// Returns the reply, and how much of the prompt was cached.
#[track_caller]
fn assert_as_on_cpu(server: &Client, cpu: &Client, body: &Value, label: &str) -> (Reply, u64) {
    let answer = server.post(NATIVE, body).json();
    let cached = answer["timings"]["cache_n"].as_u64().unwrap();
    let [found, expected] = [replies([answer]).remove(0), cpu.reply(NATIVE, body)];
    assert_eq!(found.tokens, expected.tokens, "{label}");
    let logprobs = |reply: &Reply| column(&json!(reply.logprobs), "logprob");
    assert_close(&logprobs(&found), &logprobs(&expected), TOLERANCE, label);
    (found, cached)
}

#[test]
#[ignore = "needs OpenVINO"]
fn every_architecture_matches_transformers_in_every_mode() {
    for mode in MODES {
        for (fixture, _) in fixtures(false) {
            assert_matches_transformers(&serve_in_mode(&fixture, mode, "-c 64"), &fixture);
        }
    }
}

#[test]
#[ignore = "needs OpenVINO"]
fn requests_at_once_get_their_own_replies_even_if_the_cache_is_too_small_for_all() {
    // Some share their start, and some are longer than a static model's chunk.
    let prompts =
        [prompt(1, 300), [prompt(1, 45), prompt(2, 30)].concat(), prompt(1, 5), prompt(3, 257), prompt(4, 120)];
    for (fixture, flags) in [("qwen3", "-c 384 --kv-memory 200K"), ("gemma4-moe", "-c 384 -b 100")] {
        let cpu = &serve(fixture, "--device cpu -c 384");
        for mode in MODES {
            let (server, label) = (&serve_in_mode(fixture, mode, flags), &format!("{fixture}, {mode}"));
            thread::scope(|scope| {
                for prompt in prompts.iter().chain(&prompts) {
                    scope.spawn(move || assert_as_on_cpu(server, cpu, &greedy(prompt.clone()), label));
                }
            });
        }
    }
}

#[test]
#[ignore = "needs OpenVINO"]
fn a_chat_goes_on_from_its_cache_and_a_stateful_model_recomputes_what_it_cannot_trim() {
    let cpu = serve("llama", "--device cpu -c 512");
    for (mode, expected) in MODES.into_iter().zip([[0, 0, 89, 45], [0, 0, 89, 0], [0, 0, 89, 45]]) {
        let server = serve_in_mode("llama", mode, "-c 512");
        let (reply, first) = assert_as_on_cpu(&server, &cpu, &greedy(prompt(1, 50)), mode);
        let next_turn = [Vec::from_iter(prompt(1, 50).into_iter().map(Value::from)), reply.tokens, vec![json!(9); 5]];
        let later = [greedy(prompt(2, 20)), greedy(next_turn.concat()), greedy([prompt(1, 45), prompt(3, 9)].concat())];
        let [other, next, edited] = later.map(|body| assert_as_on_cpu(&server, &cpu, &body, mode).1);
        assert_eq!([first, other, next, edited], expected, "{mode}");
    }
}

#[test]
#[ignore = "needs OpenVINO"]
fn a_full_context_shifts_in_every_mode() {
    let (flags, body) = ("-c 64 --context-shift", with(&greedy(prompt(1, 50)), json!({"max_tokens": 70})));
    let cpu = serve("qwen2", &format!("--device cpu {flags}"));
    for mode in MODES {
        assert_eq!(assert_as_on_cpu(&serve_in_mode("qwen2", mode, flags), &cpu, &body, mode).0.tokens.len(), 70);
    }
}
