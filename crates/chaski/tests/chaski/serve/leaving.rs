//! A client that leaves takes its work with it. Each request here would otherwise run for hours.

use serde_json::{Value, json};

use super::client::{CACHE_IN_USE, PROMPT_TOKENS, QUEUED, REPLY_TOKENS, RUNNING, with};
use super::process::{Server, VAST_CONTEXT, serve, wait_until};
use super::requests::{NATIVE, endless, request, saying};

/// Runs a test with a streamed request, and with one that is not.
fn streamed_or_not(test: impl Fn(&Server, Value)) {
    for stream in [true, false] {
        let server = serve("qwen3", &format!("{VAST_CONTEXT} -np 1 -b 16"));
        test(&server, with(&endless(), json!({"stream": stream})));
        assert_eq!([RUNNING, QUEUED, CACHE_IN_USE].map(|name| server.metric(name)), [0; 3]);

        let before = server.metric(REPLY_TOKENS);
        server.reply(NATIVE, &request(json!({"max_tokens": 3})));
        assert_eq!(server.metric(REPLY_TOKENS), before + 3);
    }
}

#[test]
fn a_client_that_leaves_the_queue_is_never_served() {
    streamed_or_not(|server, body| {
        let first = server.start(NATIVE, &with(&endless(), json!({"prompt": [1, 2, 3]})));
        server.wait_for(RUNNING, 1);
        let second = server.start(NATIVE, &with(&body, json!({"n": 2})));
        server.wait_for(QUEUED, 2);
        drop(second);
        server.wait_for(QUEUED, 0);
        drop(first);
        server.wait_for(RUNNING, 0);
        assert_eq!(server.metric(PROMPT_TOKENS), 3);
    });
}

#[test]
fn a_client_that_leaves_in_prefill_stops_the_prompt() {
    streamed_or_not(|server, body| {
        let client = server.start(NATIVE, &with(&body, json!({"prompt": vec![7; 50_000]})));
        server.wait_for(RUNNING, 1);
        drop(client);
        server.wait_for(RUNNING, 0);
        assert!((1..50_000).contains(&server.metric(PROMPT_TOKENS)));
        assert_eq!(server.metric(REPLY_TOKENS), 0);
    });
}

#[test]
fn a_client_that_leaves_in_decode_stops_the_reply() {
    streamed_or_not(|server, body| {
        let client = server.start(NATIVE, &body);
        wait_until("a reply", || server.metric(REPLY_TOKENS) > 2);
        drop(client);
        server.wait_for(RUNNING, 0);
    });
}

#[test]
fn a_stop_string_stops_the_work_too() {
    let server = serve("qwen3", VAST_CONTEXT);
    let body = saying("", json!({"grammar": "root ::= \"1.\" \"2\"{900000}", "stop": ".", "max_tokens": -1}));
    assert_eq!(server.reply(NATIVE, &body).text, "1");
    server.wait_for(RUNNING, 0);
}
