//! What `/metrics` counts. `tests/router` has Prometheus' own parser read it.

use serde_json::json;

use super::client::{CACHE_IN_USE, Client, REPLY_TOKENS, RUNNING, with};
use super::process::{VAST_CONTEXT, serve, wait_until};
use super::requests::{NATIVE, endless, request, saying};

/// The name that one of vLLM's has for a model called `tiny`.
fn vllm(name: &str) -> String {
    format!("vllm:{name}{{engine=\"0\",model_name=\"tiny\"}}")
}

/// How many times were taken to a first token, to a next one, and to an end.
fn timings(server: &Client) -> [usize; 3] {
    ["time_to_first_token", "inter_token_latency", "e2e_request_latency"]
        .map(|name| server.metric(&vllm(&format!("{name}_seconds_count"))))
}

#[test]
fn tokens_are_counted_and_each_reply_is_timed() {
    let server = serve("qwen3", "--alias tiny");
    server.replies(NATIVE, &request(json!({"prompt": [1, 2, 3], "n": 2, "cache_prompt": false})));
    let counted = ["llamacpp:prompt_tokens_total", REPLY_TOKENS, "llamacpp:n_decode_total", "llamacpp:n_tokens_max"];
    assert_eq!(counted.map(|name| server.metric(name)), [6, 16, 8, 10]);
    assert_eq!(timings(&server), [2, 14, 2]);
    assert!(server.metrics().values().all(|value| value.is_finite() && *value >= 0.0));
    assert!(server.get("/metrics").header("content-type").unwrap().starts_with("text/plain; version=0.0.4"));
}

#[test]
fn a_reply_that_a_stop_string_ends_is_timed_and_one_that_is_left_is_not() {
    let server = serve("qwen3", &format!("{VAST_CONTEXT} --alias tiny"));
    server.stream(NATIVE, &endless()).next().unwrap();
    let body = saying("", json!({"grammar": "root ::= \"1.\" \"2\"{900000}", "stop": ".", "max_tokens": -1}));
    server.reply(NATIVE, &body);
    server.wait_for(RUNNING, 0);
    assert_eq!(timings(&server)[2], 1);
}

#[test]
fn a_gateway_sees_the_queue_and_the_share_of_the_cache_in_use() {
    let server = serve("qwen3", &format!("{VAST_CONTEXT} -np 1 --alias tiny"));
    let clients = server.start(NATIVE, &with(&endless(), json!({"n": 3})));
    wait_until("a reply", || server.metric(REPLY_TOKENS) > 0);
    let seen = server.metrics();
    assert_eq!(["num_requests_running", "num_requests_waiting"].map(|name| seen[&vllm(name)]), [1.0, 2.0]);
    let shares = ["kv_cache_usage_perc", "gpu_cache_usage_perc"].map(vllm);
    let share = seen[CACHE_IN_USE] / seen["chaski:kv_limit_bytes"];
    assert!(share > 0.0 && shares.iter().all(|name| seen[name] == share));

    // What is only remembered counts as free.
    drop(clients);
    server.wait_for(RUNNING, 0);
    assert!(server.metrics()[&shares[0]] == 0.0 && server.metric("chaski:kv_committed_bytes") > 0);
}
