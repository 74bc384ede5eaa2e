//! The fields of `load_req` that say what becomes of a chat's reply.

use chaski_glue::LoadRequest;
use serde_json::json;

use super::*;
use crate::common::model;
use crate::glue::client::{Glue, chat, loading};

const THOUGHT: &str = "<think>Hm.</think>Yes.";

fn answer(change: fn(&mut LoadRequest), body: &Value) -> Value {
    let mut load = LoadRequest { chat_template: Some(TEMPLATE.into()), ..loading(&model("qwen3")) };
    change(&mut load);
    let mut glue = Glue::start();
    glue.load(load);
    glue.result(chat(body))
}

#[test]
fn reasoning_is_told_apart_unless_the_format_or_the_parser_is_off() {
    let said = |change| Said::of([answer(change, &writing(THOUGHT, json!({})))]);
    assert_eq!(said(|_| {}), Said::new("Hm.", "Yes.", &[], "stop"));
    assert_eq!(said(|load| load.reasoning_format = Some("none".into())), Said::new("", THOUGHT, &[], "stop"));
    assert_eq!(said(|load| load.skip_chat_parsing = Some(true)), Said::new("", THOUGHT, &[], "stop"));
}

#[test]
fn a_spent_budget_ends_reasoning_with_its_message() {
    let hurried = |load: &mut LoadRequest| {
        (load.reasoning, load.reasoning_budget_tokens) = (Some(true), Some(0));
        load.reasoning_budget_message = Some("No time.".into());
    };
    assert_eq!(Said::of([answer(hurried, &writing("Yes.", json!({})))]), Said::new("No time.", "Yes.", &[], "stop"));
}

#[test]
fn without_prefill_a_last_message_of_the_assistant_is_closed() {
    let messages = json!([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well"}]);
    let body = asking(json!({"messages": messages, "max_tokens": 1}));
    let prompt_len = |change| answer(change, &body)["usage"]["prompt_tokens"].as_u64().unwrap();
    assert!(prompt_len(|load| load.prefill_assistant = Some(false)) > prompt_len(|_| {}));
}
