//! What is encoded when, and what goes on meanwhile.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::json;

use super::{ENCODED, asking, bmp, chat, families, image, serve, text};
use crate::serve::client::{REPLY_TOKENS, with};
use crate::serve::process::VAST_CONTEXT;
use crate::serve::requests::{CHAT, NATIVE, endless};

#[test]
fn an_image_is_encoded_once_and_never_taken_for_another() {
    for family in families() {
        let (server, [first, second]) = (serve(&family, ""), [1, 2].map(|seed| image(&bmp(60, seed))));
        let reply = server.ask(&[first.clone(), text("What is it?")]);
        let encoded = server.metric(ENCODED);
        assert!(encoded > 0);

        let again = server.post(CHAT, &asking(&[first.clone(), text("Where is it?")])).json();
        assert!(again["timings"]["cache_n"].as_u64().unwrap() as usize > encoded, "{family}");
        let moved = [text("Now look here."), first, text("What is it?")];
        let from_cached_rows = server.ask(&moved);
        assert_eq!(server.metric(ENCODED), encoded, "{family}");

        let other = [second, text("What is it?")];
        let other_reply = server.ask(&other);
        assert_ne!(other_reply.logprobs, reply.logprobs, "{family}");
        assert_eq!(server.metric(ENCODED), 2 * encoded, "{family}");
        let fresh = serve(&family, "");
        assert_eq!((fresh.ask(&other), fresh.ask(&moved)), (other_reply, from_cached_rows), "{family}");
    }
}

#[test]
fn the_choices_of_a_request_share_its_media() {
    let (server, parts) = (serve("qwen3vl", ""), [image(&bmp(128, 1))]);
    let replies = server.replies_both_ways(CHAT, &with(&asking(&parts), json!({"n": 3})));
    let solo = serve("qwen3vl", "");
    assert_eq!(replies, vec![solo.ask(&parts); 3]);
    assert_eq!(server.metric(ENCODED), solo.metric(ENCODED));
}

#[test]
fn streams_go_on_while_an_image_is_encoded() {
    let server = serve("qwen25vl", &format!("{VAST_CONTEXT} --image-max-tokens 400"));
    let mut stream = server.stream(NATIVE, &with(&endless(), json!({"grammar": "root ::= [0-9]{900000}"})));
    stream.next().unwrap();
    let (is_over, request) = (AtomicBool::new(false), with(&asking(&[image(&bmp(560, 1))]), json!({"max_tokens": 1})));
    let (before, answer, after) = thread::scope(|scope| {
        scope.spawn(|| assert!(stream.any(|_| is_over.load(Ordering::Relaxed))));
        let seen = (server.metrics(), server.post(CHAT, &request), server.metrics());
        is_over.store(true, Ordering::Relaxed);
        seen
    });
    assert_eq!((answer.status, after[ENCODED]), (200, 400.0));
    let [steps, tokens] = ["llamacpp:n_decode_total", REPLY_TOKENS].map(|name| after[name] - before[name]);
    assert_eq!(tokens, steps + 1.0, "the stream has a token in every step");
}

#[test]
fn a_reply_shifts_past_an_image() {
    for family in ["gemma3", "qwen3vl"] {
        let messages = json!([{"role": "user", "content": [text("Look."), image(&bmp(128, 1)), text("Well?")]}]);
        let unshifted = serve(family, "").reply(CHAT, &with(&chat(messages.clone()), json!({"max_tokens": 20})));
        // The second cuts into the image, and the third keeps it.
        for keep in [0, 20, -1] {
            let request = with(&chat(messages.clone()), json!({"max_tokens": 200, "n_keep": keep}));
            let [reply, in_small_batches] = ["", "-b 5"]
                .map(|flags| serve(family, &format!("-c 96 --context-shift {flags}")).reply(CHAT, &request));
            assert_eq!((reply.logprobs.len(), &reply.logprobs[..20]), (200, &unshifted.logprobs[..]), "{family}");
            assert_eq!(reply, in_small_batches, "{family} {keep}");
        }
    }
}
