//! A stream says what the whole answer says, and nothing that it would have to take back.

use serde_json::{Value, json};

use super::client::with;
use super::process::serve;
use super::requests::{CHAT, GENERATING, NATIVE, TEXT, request, saying};

#[test]
fn a_stream_joins_to_the_text_tokens_and_logprobs_of_the_whole_answer() {
    let server = serve("qwen3", "");
    let wishes = [json!({"logprobs": true, "top_logprobs": 2}), json!({"logprobs": 2}), json!({"n_probs": 2})];
    for (route, wishes) in GENERATING.into_iter().zip(wishes) {
        let replies = server.replies_both_ways(route, &with(&request(json!({"n": 2, "max_tokens": 24})), wishes));
        assert_eq!(replies.len(), 2);
        for reply in replies {
            let bytes = reply.logprobs.iter().map(|entry| serde_json::from_value::<Vec<u8>>(entry["bytes"].clone()));
            assert_eq!(String::from_utf8_lossy(&Vec::from_iter(bytes.flat_map(Result::unwrap))), reply.text);
            assert_eq!((reply.logprobs.len(), reply.tokens.len()), (24, if route == NATIVE { 24 } else { 0 }));
        }
    }
}

#[test]
fn an_openai_stream_has_one_id_and_ends_with_the_usage_if_asked_and_then_done() {
    let server = serve("qwen3", "");
    for (route, object) in [(CHAT, "chat.completion.chunk"), (TEXT, "text_completion")] {
        let body = request(json!({"n": 2, "cache_prompt": false}));
        let chunks =
            Vec::from_iter(server.stream(route, &with(&body, json!({"stream_options": {"include_usage": true}}))));
        let (last, others) = chunks.split_last().unwrap();
        assert_eq!((&last["choices"], &last["usage"]), (&json!([]), &server.post(route, &body).json()["usage"]));
        assert!(others.iter().all(|chunk| chunk["id"] == last["id"] && chunk["object"] == object));
        assert!(others.iter().all(|chunk| chunk.get("usage") == Some(&Value::Null)));

        assert!(server.stream(route, &body).all(|chunk| chunk["choices"][0].is_object() && chunk["id"] != last["id"]));
        assert!(server.post(route, &with(&body, json!({"stream": true}))).text.ends_with("\n\ndata: [DONE]\n\n"));
    }
}

#[test]
fn a_chat_stream_opens_with_the_role_and_closes_with_an_empty_delta() {
    let server = serve("qwen3", "");
    let choices = server.stream(CHAT, &saying("Hi", json!({}))).map(|chunk| chunk["choices"][0].clone());
    let shown = Value::from_iter(choices.map(|choice| json!([choice["delta"], choice["finish_reason"]])));
    let opening = json!({"role": "assistant", "content": ""});
    assert_eq!(shown, json!([[opening, null], [{"content": "H"}, null], [{"content": "i"}, null], [{}, "stop"]]));
}

#[test]
fn a_character_of_several_tokens_comes_whole_wherever_max_tokens_ends() {
    for fixture in ["qwen3", "gemma3"] {
        let server = serve(fixture, "");
        for route in GENERATING {
            let text = |limit| server.replies_both_ways(route, &saying("a🦀b", json!({"max_tokens": limit})));
            let texts = [1, 2, 4, 5, 6].map(|limit| text(limit).remove(0).text);
            assert_eq!(texts, ["a", "a\u{fffd}", "a\u{fffd}", "a🦀", "a🦀b"], "{fixture} {route}");
        }
    }
}

#[test]
fn the_text_ends_before_a_stop_string_of_several_tokens_and_no_part_of_it_is_sent() {
    let server = serve("qwen3", "");
    assert!(server.tokenize(json!({"content": "🦀END"})).len() > 4);
    for route in GENERATING {
        let body = saying("one 🦀EN two 🦀END three", json!({"stop": ["never", "🦀END"], "n_probs": 1}));
        let reply = server.replies_both_ways(route, &body).remove(0);
        assert_eq!(reply.text, "one 🦀EN two ");
        assert_eq!(reply.ending.unwrap(), if route == NATIVE { "word" } else { "stop" });
        assert!(reply.logprobs.last().unwrap()["token"].as_str().unwrap().ends_with(' '));
    }
    assert_eq!(server.post(NATIVE, &saying("a.b", json!({"stop": "."}))).json()["stopping_word"], ".");
}

#[test]
fn the_first_half_of_a_stop_string_is_sent_when_the_reply_ends_on_it() {
    let server = serve("qwen3", "");
    for route in GENERATING {
        let text = |body| server.replies_both_ways(route, &with(&body, json!({"stop": "END"}))).remove(0).text;
        assert_eq!(text(saying("1EN", json!({}))), "1EN");
        assert_eq!(text(saying("1END", json!({"max_tokens": 3}))), "1EN");
    }
}

#[test]
fn progress_is_streamed_for_each_batch_of_the_prompt_if_asked() {
    let server = serve("qwen3", "-b 16");
    let body = request(json!({"prompt": vec![7; 40], "return_progress": true}));
    let progress = |route, body: &Value| {
        let reports = server.stream(route, body).filter_map(|chunk| chunk.get("prompt_progress").cloned());
        Value::from_iter(reports.map(|report| json!([report["cache"], report["processed"], report["total"]])))
    };
    assert_eq!(progress(NATIVE, &body), json!([[0, 0, 40], [0, 16, 40], [0, 32, 40], [0, 40, 40]]));
    assert_eq!(progress(TEXT, &body), json!([[39, 39, 40], [39, 40, 40]]));
    assert_eq!(progress(CHAT, &body)[1][1], 16);
    assert_eq!(progress(NATIVE, &request(json!({}))), json!([]));

    let chunks = server.stream(NATIVE, &with(&body, json!({"timings_per_token": true, "cache_prompt": false})));
    let read = chunks.take(5).map(|chunk| chunk["timings"]["prompt_n"].clone());
    assert_eq!(Value::from_iter(read), json!([0, 16, 32, 40, 40]));
}

#[test]
fn timings_come_with_the_end_or_with_every_token() {
    let server = serve("qwen3", "");
    for route in GENERATING {
        let counts = |per_token: bool| {
            let chunks = server.stream(route, &saying("123", json!({"timings_per_token": per_token, "max_tokens": 3})));
            Vec::from_iter(chunks.filter_map(|chunk| chunk["timings"]["predicted_n"].as_u64()))
        };
        assert_eq!((counts(false), counts(true)), (vec![3], vec![1, 2, 3, 3]), "{route}");
    }
}
