//! Speculative decoding. A server sizes its drafts by the clock, so these tests count only on those that any pace allows:
//! a reply's first trial of the draft model, and a long repeat.

use chaski::{LoadOptions, Message, Model, ReplyOptions};
use chaski_glue::LoadRequest;
use serde_json::{Value, json};

use crate::common::{Sandbox, TEMPLATE, expected, model};
use crate::glue::client::{Glue, completion, loading};
use crate::serve::client::{Client, PROMPT_TOKENS, items, with};
use crate::serve::process::{Server, serve, serve_in};
use crate::serve::requests::{GENERATING, NATIVE, Reply, prompt, replies, request, saying};

/// A model with random weights says this only under a grammar.
fn refrain() -> String {
    "the ferry leaves at noon, ".repeat(5)
}

/// The one choice of an answer, and how many tokens were drafted for it and kept.
fn with_counts(answer: Value) -> (Reply, [u64; 2]) {
    let counts = ["draft_n", "draft_n_accepted"].map(|field| answer["timings"][field].as_u64().unwrap_or(0));
    let [reply] = replies([answer]).try_into().unwrap();
    (reply, counts)
}

fn ask(server: &Client, body: &Value) -> (Reply, [u64; 2]) {
    with_counts(server.post(NATIVE, &with(body, json!({"return_tokens": true}))).json())
}

/// Serves a fixture that is its own draft model.
fn serve_twice(fixture: &str, flags: &str) -> Server {
    let sandbox = Sandbox::new();
    sandbox.write_edited("draft.gguf", fixture, |_, _| {});
    serve_in(sandbox, &model(fixture), &format!("-md draft.gguf {flags}"))
}

#[test]
fn a_prompt_in_two_chunks_with_drafts_of_0_2_and_3_has_the_logits_of_the_plain_run() {
    for fixture in ["llama", "gemma3", "qwen35"] {
        let expected = expected(fixture);
        let body = request(json!({"prompt": expected.prompt, "max_tokens": 24, "temperature": 0, "n_probs": 1024}));
        let (plain, _) = ask(&serve(fixture, ""), &body);
        assert_eq!(plain.tokens[..expected.tokens.len()], expected.tokens);
        assert!(items(&plain.logprobs[0]["top_logprobs"]).len() > 300);
        for len in [0, 2, 3] {
            let flags = format!("-b {} --draft-max {len} --draft-min {len}", expected.prompt.len().div_ceil(2));
            let (reply, [drafted, accepted]) = ask(&serve_twice(fixture, &flags), &body);
            assert!(reply == plain, "{fixture}, {len}");
            assert!(drafted.checked_rem(len).unwrap_or(drafted) == 0 && drafted >= len && accepted == drafted);
        }
    }
}

#[test]
fn seeded_replies_are_the_same_with_a_quantized_cache_and_past_a_context_shift() {
    let flags = "-c 64 --context-shift -ctk q8_0 -ctv q8_0";
    let (plain, drafting) = (serve("qwen3", flags), serve_twice("qwen3", &format!("{flags} --spec-type ngram,draft")));
    for (seed, fields) in [json!({}), json!({"mirostat": 2}), json!({"dry_multiplier": 0.8, "xtc_probability": 0.5})]
        .into_iter()
        .enumerate()
    {
        let body = request(json!({"prompt": prompt(seed, 20), "seed": seed, "max_tokens": 120, "n_probs": 3}));
        let body = with(&body, fields);
        let (reply, [_, accepted]) = ask(&drafting, &body);
        assert_eq!(reply, ask(&plain, &body).0);
        assert!(accepted > 0);
    }
}

#[test]
fn a_rejected_draft_costs_a_model_with_windows_or_a_recurrent_state_no_token() {
    // The draft model knows nothing of the grammar, and the n-grams expect the refrain to go on.
    let text = format!("{0}but not today, {0}or so", refrain());
    let body = saying(&text, json!({"prompt": prompt(1, 70), "max_tokens": 400, "temperature": 0, "n_probs": 2}));
    for fixture in ["gemma3", "qwen35"] {
        let (plain, _) = ask(&serve(fixture, ""), &body);
        for server in [serve(fixture, "--spec-type ngram"), serve_twice(fixture, "--draft-min 3 --draft-max 3")] {
            let (reply, [drafted, accepted]) = ask(&server, &body);
            assert!(reply == plain && accepted < drafted, "{fixture}: {accepted} of {drafted}");
            assert_eq!(server.metric(PROMPT_TOKENS), 70);
            let continued = Value::from_iter(prompt(1, 70).into_iter().map(Value::from).chain(reply.tokens));
            ask(&server, &request(json!({"prompt": continued})));
            assert_eq!(server.metric(PROMPT_TOKENS), 70 + 1);
        }
    }
}

#[test]
fn ngrams_draft_a_repeat_under_a_grammar_on_every_route() {
    let (plain, drafting) = (serve("qwen3", ""), serve("qwen3", "--spec-type ngram"));
    for route in GENERATING {
        let body = saying(&refrain(), json!({"max_tokens": 200, "temperature": 0, "n_probs": 2}));
        assert_eq!(drafting.replies_both_ways(route, &body), plain.replies_both_ways(route, &body));
        let (reply, [drafted, accepted]) = with_counts(drafting.post(route, &body).json());
        assert!(reply.text == refrain() && 0 < accepted && accepted <= drafted, "{route}: {accepted} of {drafted}");
        assert_eq!(plain.post(route, &body).json()["timings"].get("draft_n"), None);
    }
}

#[test]
fn a_request_can_shorten_its_drafts_or_do_without() {
    for len in [0, 1, 2] {
        // It ends before a second draft, and has room for one more token in the first.
        let body = request(json!({"speculative.n_max": len, "max_tokens": len + 3}));
        assert_eq!(ask(&serve_twice("llama", ""), &body).1, [len; 2]);
    }
}

#[test]
fn a_model_drafts_after_a_long_prompt_in_each_of_the_first_replies() {
    let server = serve_twice("llama", "-c 1024");
    for kind in 0..4 {
        let (_, [drafted, accepted]) = ask(&server, &request(json!({"prompt": prompt(kind, 600), "max_tokens": 8})));
        assert!(drafted > 0 && accepted == drafted, "{kind}");
    }
}

#[test]
fn a_least_length_gives_a_draft_in_every_step_and_metrics_count_them() {
    let server = serve_twice("llama", "--draft-max 2 --draft-min 4");
    assert_eq!(ask(&server, &request(json!({"max_tokens": 31}))).1, [20, 20]);
    let count = |name| server.metric(&format!("llamacpp:spec_decode_num_{name}_total"));
    assert_eq!(["drafts", "draft_tokens", "accepted_tokens"].map(count), [10, 20, 20]);
}

#[test]
fn a_stop_string_in_the_middle_of_a_draft_ends_the_reply_there() {
    let (plain, drafting) = (serve("qwen3", ""), serve("qwen3", "--spec-type ngram"));
    let stop = format!("{} the fer", refrain()[..3 * refrain().len() / 5].trim_end());
    let body = saying(&refrain(), json!({"max_tokens": 200, "temperature": 0, "stop": [&stop[4..]]}));
    let [found, expected] = [drafting, plain].map(|server| server.post(NATIVE, &body).json());
    assert_eq!(found["content"], "the ");
    assert_eq!(found["tokens_predicted"], expected["tokens_predicted"]);
    assert!(found["timings"]["draft_n_accepted"].as_u64() > Some(0));
}

#[test]
fn glue_drafts_with_a_model() {
    let mut glue = Glue::start();
    let draft =
        LoadRequest { spec_draft_model: Some(model("qwen3")), spec_draft_n_max: Some(2), ..loading(&model("qwen3")) };
    glue.load(draft);
    let body = request(json!({"max_tokens": 5, "logprobs": 2}));
    let (reply, counts) = with_counts(glue.result(completion(&body)));
    assert_eq!((reply, counts), (Glue::with("qwen3").reply(completion(&body)), [2, 2]));
    glue.assert_is("qwen3");
}

#[test]
fn the_rust_api_gives_the_same_replies_with_drafts() {
    let load = |options: LoadOptions| Model::load(model("qwen3"), &options.threads(1).chat_template(TEMPLATE)).unwrap();
    let plain = load(LoadOptions::new());
    let drafting = load(LoadOptions::new().ngram_drafts(true).draft_model(model("qwen3")));
    let (messages, greedy) = ([Message::user(refrain())], ReplyOptions::new().max_tokens(60).ignore_eos(true));
    for options in [greedy.clone().temperature(0.8).seed(3), greedy.logit_bias(100, 50.0)] {
        let [found, expected] = [&drafting, &plain].map(|model| model.chat(&messages, &options).unwrap());
        assert_eq!((found.text, found.usage.generated_tokens), (expected.text, 60));
        assert!((1..=found.usage.drafted_tokens).contains(&found.usage.accepted_tokens));
        assert_eq!(drafting.chat(&messages, &options.max_draft(0)).unwrap().usage.drafted_tokens, 0);
    }
}
