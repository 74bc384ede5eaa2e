//! Chats and text completions.

use chaski_glue::{CompletionRequest, LoadRequest};
use serde_json::json;

use super::client::{Glue, chat, completion, loading};
use crate::common::{FIXTURES, model};
use crate::serve::client::with;
use crate::serve::requests::{endless, prompt, replies, request, saying};

#[test]
fn every_architecture_matches_transformers_when_one_replaces_another() {
    let mut glue = Glue::start();
    for fixture in FIXTURES {
        glue.load(loading(&model(fixture)));
        glue.assert_is(fixture);
    }
}

#[test]
fn chunks_join_to_the_whole_answer() {
    let mut glue = Glue::with("qwen3");
    for kind in [chat, completion] {
        for (body, text) in
            [(saying("é🦙 ok", json!({})), "é🦙 ok"), (saying("one, two", json!({"stop": ", t"})), "one")]
        {
            let whole = glue.reply(kind(&body));
            assert_eq!((&*whole.text, whole.ending.as_deref()), (text, Some("stop")));
            assert_eq!(glue.reply(kind(&with(&body, json!({"stream": true})))), whole);
        }
    }
}

#[test]
fn a_request_may_have_several_choices() {
    let mut glue = Glue::with("qwen3");
    let alone = [1, 2, 3].map(|seed| glue.reply(chat(&request(json!({"seed": seed})))));
    glue.begin(chat(&request(json!({"n": 3, "stream": true}))));
    assert_eq!(replies(glue.finish().unwrap()), alone);
}

#[test]
fn a_poll_is_one_step() {
    let mut glue = Glue::start();
    glue.load(LoadRequest { n_batch: Some(64), n_ubatch: Some(32), ..loading(&model("qwen3")) });
    glue.begin(completion(&request(json!({"prompt": prompt(0, 128), "max_tokens": 5}))));
    let idle_polls = std::iter::repeat_with(|| glue.poll()).take_while(|poll| poll.has_more);
    assert_eq!(Vec::from_iter(idle_polls.map(|poll| poll.data_json)), [""; 128 / 32 + 3]);
}

#[test]
fn a_new_job_replaces_a_running_one_and_finds_its_prompt_cached() {
    let mut glue = Glue::with("qwen3");
    for polls in 0..4 {
        glue.begin(completion(&with(&endless(), json!({"prompt": prompt(1, 700), "stream": true}))));
        assert!((0..polls).all(|_| glue.poll().has_more));
        glue.assert_is("qwen3");
    }
    let answer = glue.result(completion(&request(json!({"prompt": prompt(1, 700)}))));
    assert_eq!(answer["usage"]["prompt_tokens_details"]["cached_tokens"], 699);
}

#[test]
fn a_refused_job_says_why_at_its_first_poll() {
    let mut glue = Glue::with("qwen3");
    glue.begin(completion(&endless()));
    let error = glue.fails(completion(&json!({"prompt": prompt(0, 1025)})), &["1025 tokens", "1024", "raise n_ctx"]);
    assert_eq!((&error["type"], &error["n_ctx"]), (&json!("exceed_context_size_error"), &json!(1024)));
    let error = glue.fails(chat(&json!({"messages": []})), &["messages", "empty"]);
    assert_eq!(error["type"], "invalid_request_error");
    for (json, cause) in [("", "not valid JSON"), ("[1]", "JSON object"), ("{}", "prompt")] {
        glue.fails(CompletionRequest { data_json: json.into(), ..CompletionRequest::default() }, &[cause]);
    }
    for messages in [json!(1), json!([1]), json!([{"role": "user", "content": [1, {"type": "text"}]}])] {
        glue.fails(chat(&json!({"messages": messages, "logit_bias": [1, null]})), &["messages"]);
    }
    glue.assert_is("qwen3");
}

#[test]
fn wllamas_names_for_sampling_take_effect() {
    let mut glue = Glue::with("qwen3");
    let common = request(json!({"max_tokens": 40}));
    let mut text = |fields| glue.reply(completion(&with(&common, fields))).text;
    let usual = text(json!({}));
    for (theirs, ours) in [
        (json!({"temp": 0}), json!({"temperature": 0})),
        (json!({"temp": 5, "temperature": 0}), json!({"temperature": 0})),
        (json!({"typ_p": 0.2}), json!({"typical_p": 0.2})),
        (json!({"penalty_repeat": 0.2, "penalty_last_n": 3}), json!({"repeat_penalty": 0.2, "repeat_last_n": 3})),
        (json!({"penalty_freq": -2}), json!({"frequency_penalty": -2})),
        (json!({"penalty_present": -2}), json!({"presence_penalty": -2})),
        (json!({"samplers_sequence": ["temp"]}), json!({"samplers": ["temperature"]})),
        (json!({"logit_bias": [{"token": 40, "bias": 50}]}), json!({"logit_bias": {"40": 50}})),
    ] {
        let (found, expected) = (text(theirs.clone()), text(ours));
        assert!(found == expected && found != usual, "{theirs}");
    }
}
