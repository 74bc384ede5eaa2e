//! Reasoning in a reply.

use serde_json::json;

use super::*;

const THOUGHT: &str = "<think>\nHm, é.\n</think>\n\nYes.";

#[test]
fn reasoning_goes_where_the_format_says() {
    let server = server("--reasoning-format none");
    let with_format = |format: Value| said(&server, &writing(THOUGHT, json!({"reasoning_format": format})));
    assert_eq!(with_format(Value::Null), Said::new("", THOUGHT, &[], "stop"));
    assert_eq!(with_format("deepseek".into()), Said::new("Hm, é.", "Yes.", &[], "stop"));
    assert_eq!(with_format("deepseek-legacy".into()), Said::new("Hm, é.", THOUGHT, &[], "stop"));
    server.post(CHAT, &asking(json!({"reasoning_format": "xml"}))).refused(400, &["reasoning_format", "deepseek"]);
}

#[test]
fn reasoning_that_the_prompt_opens_is_reasoning_though_it_is_cut_short() {
    let answer = server("--reasoning on").post(CHAT, &asking(json!({"max_tokens": 9, "ignore_eos": true}))).json();
    assert_eq!(answer["usage"]["completion_tokens_details"]["reasoning_tokens"], 9);
    let said = Said::of([answer]);
    assert!(!said.reasoning.is_empty() && said.content.is_empty() && said.ending == "length", "{said:?}");
}

#[test]
fn thinking_and_a_json_format_give_free_reasoning_and_then_valid_content() {
    let server = server("--reasoning on --reasoning-budget 12 --reasoning-budget-message [Enough]");
    let format = json!({"type": "json_schema", "json_schema": {"schema": weather_schema()}});
    for seed in 0..4 {
        let free = said(&server, &asking(json!({"seed": seed, "max_tokens": 12, "ignore_eos": true})));
        let said = said(&server, &asking(json!({"seed": seed, "response_format": format, "ignore_eos": true})));
        let thought = free.reasoning.trim_end_matches('\u{fffd}');
        assert!(said.reasoning.starts_with(thought) && said.reasoning.ends_with("[Enough]"), "{said:?} after {free:?}");
        assert_is_valid("weather", &said.content);
    }
}

#[test]
fn a_grammar_holds_the_content_unless_it_provides_for_reasoning() {
    let server = server("--reasoning on");
    let fields = json!({"reasoning_budget_tokens": 0, "reasoning_budget_message": "No time."});
    assert_eq!(said(&server, &writing("Yes.", fields)), Said::new("No time.", "Yes.", &[], "stop"));
    assert_eq!(said(&server, &writing("Hm.</think>Yes.", json!({}))), Said::new("Hm.", "Yes.", &[], "stop"));
}

#[test]
fn bad_budgets_are_refused() {
    let server = server("");
    server.post(CHAT, &asking(json!({"reasoning_budget_tokens": -2}))).refused(400, &["reasoning_budget_tokens"]);
    let long = json!({"reasoning_budget_message": "a".repeat(5000)});
    server.post(CHAT, &asking(long)).refused(400, &["reasoning_budget_message", "4096"]);
}

#[test]
fn run_shows_reasoning_on_standard_error() {
    let run = |more: &[&str]| {
        let flags = ["-rea", "on", "--reasoning-budget", "0", "--reasoning-budget-message", "No time.", "-n", "40"];
        sandbox(TEMPLATE).run(&[&["run", "agent.gguf", "Hi"], &flags[..], more].concat())
    };
    let apart = run(&[]);
    assert!(apart.stderr.starts_with("No time.\n\n") && !apart.stdout.contains("think>"), "{apart:?}");
    assert!(run(&["--reasoning-format", "none"]).text().starts_with("<think>\nNo time.\n</think>"));
}
