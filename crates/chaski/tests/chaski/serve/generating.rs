//! The fields of the generating routes.

use serde_json::{Value, json};

use super::client::{column, with};
use super::process::serve;
use super::requests::{CHAT, GENERATING, NATIVE, TEXT, prompt, request, saying};

#[test]
fn a_chat_is_answered_in_openais_shape_and_unknown_fields_are_ignored() {
    let server = serve("qwen3", "--alias tiny");
    let unknown = json!({"model": "gpt-4o", "user": "me", "store": false, "id_slot": 3, "stop": null, "n": null});
    let answer = server.post(CHAT, &saying("123", unknown)).json();
    let message = json!({"role": "assistant", "content": "123", "refusal": null});
    assert_eq!(answer["choices"], json!([{"index": 0, "message": message, "logprobs": null, "finish_reason": "stop"}]));
    assert_eq!([&answer["object"], &answer["model"]], ["chat.completion", "tiny"]);
    assert!(answer["id"].as_str().unwrap().starts_with("chatcmpl-") && answer["created"].as_u64() > Some(1 << 30));

    let len = server.tokenize(json!({"content": "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"})).len();
    let counts = json!({"prompt_tokens": len, "completion_tokens": 4, "total_tokens": len + 4});
    assert_eq!(answer["usage"], with(&counts, json!({"prompt_tokens_details": {"cached_tokens": 0}})));
}

#[test]
fn a_completion_is_answered_in_llama_servers_shape() {
    let answer =
        serve("llama", "--alias tiny").post(NATIVE, &saying("1\n", json!({"prompt": [0, 1], "top_k": 7}))).json();
    let known = json!({
        "content": "1\n", "tokens": [], "stop": true, "stop_type": "eos", "stopping_word": "", "model": "tiny",
        "tokens_predicted": 3, "tokens_evaluated": 2, "tokens_cached": 4, "has_new_line": true, "truncated": false,
    });
    assert_eq!(answer, with(&answer, known));
    let (settings, timings) = (&answer["generation_settings"], &answer["timings"]);
    assert_eq!(*settings, with(settings, json!({"seed": 1, "top_k": 7, "n_predict": 100, "stream": false})));
    assert_eq!(*timings, with(timings, json!({"cache_n": 0, "prompt_n": 2, "predicted_n": 3})));
    assert!(timings.as_object().unwrap().values().all(|figure| figure.as_f64() >= Some(0.0)), "{timings}");
}

#[test]
fn response_fields_pick_from_the_answer() {
    let server = serve("qwen3", "");
    let names = ["content", "generation_settings/n_predict", "no/such/field"];
    let answer = server.post(NATIVE, &saying("12", json!({"response_fields": names}))).json();
    assert_eq!(answer, json!({"content": "12", "generation_settings/n_predict": 100}));

    let names = ["timings/predicted_n", "timings", "timings/prompt_n", "content", "content"];
    let answer = server.post(NATIVE, &saying("12", json!({"response_fields": names}))).json();
    assert_eq!([&answer["timings/predicted_n"], &answer["timings"]["predicted_n"]], [3, 3]);
    assert!(answer["timings/prompt_n"].is_u64() && answer["content"] == "12", "{answer}");
}

#[test]
fn a_seed_fixes_the_reply_and_a_random_one_is_shown() {
    let server = serve("qwen3", "");
    for route in GENERATING {
        let text = |seed: Value| server.reply(route, &request(json!({"seed": seed, "max_tokens": 24}))).text;
        assert_eq!(text(json!(5)), text(json!(5)));
        assert_ne!(text(json!(5)), text(json!(6)));
        assert_ne!(text(json!(-1)), text(json!(-1)));
        assert_ne!(text(Value::Null), text(Value::Null));
    }
    let random = server.post(NATIVE, &request(json!({"seed": -1}))).json();
    let again = with(&request(json!({})), random["generation_settings"].clone());
    assert_eq!(server.reply(NATIVE, &again).text, random["content"]);
}

#[test]
fn each_of_several_prompts_gets_n_choices_whose_seeds_count_up() {
    let server = serve("qwen3", "-np 2");
    let prompts = [json!("Hello"), json!([1, 2, 3])];
    let body = request(json!({"prompt": prompts, "n": 3}));
    for route in [TEXT, NATIVE] {
        let alone = |prompt, seed| request(json!({"prompt": prompt, "seed": seed, "return_tokens": true}));
        let bodies = prompts.iter().flat_map(|prompt| [1, 2, 3].map(|seed| alone(prompt, seed)));
        let expected = Vec::from_iter(bodies.map(|body| server.reply(route, &body)));
        assert_eq!(server.replies_both_ways(route, &body), expected);
    }
    let usage = server.post(TEXT, &body).json()["usage"].take();
    let prompt_len = server.tokenize(json!({"content": "Hello"})).len() + 3;
    assert_eq!([&usage["prompt_tokens"], &usage["completion_tokens"]], [prompt_len, 6 * 8]);
    assert_eq!(
        column(&server.post(NATIVE, &request(json!({"prompt": ["a", "b"]}))).json(), "prompt"),
        json!(["a", "b"])
    );
}

#[test]
fn a_reply_is_limited_under_any_of_three_names_or_by_the_flag() {
    let server = serve("qwen3", "-n 5");
    for (fields, len) in [
        (json!({}), 5),
        (json!({"max_tokens": -1}), 5),
        (json!({"max_tokens": 0}), 0),
        (json!({"max_tokens": 2}), 2),
        (json!({"max_tokens": 2.0}), 2),
        (json!({"max_tokens": 2, "max_completion_tokens": 3}), 3),
        (json!({"max_tokens": 2, "n_predict": 4}), 4),
    ] {
        let answer = server.post(CHAT, &with(&request(json!({"max_tokens": null})), fields)).json();
        assert_eq!(answer["usage"]["completion_tokens"], len);
        assert_eq!(answer["choices"][0]["finish_reason"], "length");
    }
}

#[test]
fn logit_bias_forces_and_bans_tokens_and_ignore_eos_bans_the_end() {
    let server = serve("qwen3", "");
    let text = |fields| server.reply(CHAT, &with(&request(json!({"max_tokens": 3})), fields)).text;
    assert_eq!(text(json!({"logit_bias": {"0": 100}})), "!!!");
    assert_eq!(text(json!({"logit_bias": [["#", 100]]})), "###");
    assert_eq!(text(json!({"logit_bias": [[0, false]], "grammar": "root ::= [!#]+"})), "###");
    assert_eq!(text(json!({"logit_bias": {"381": 100, "0": 50}, "ignore_eos": false})), "");
    assert_eq!(text(json!({"logit_bias": {"381": 100, "0": 50}, "ignore_eos": true})), "!!!");
}

#[test]
fn a_reply_ends_when_the_context_is_full() {
    let server = serve("qwen3", "-c 64 -np 4");
    let body = request(json!({"prompt": prompt(1, 50), "max_tokens": 100}));
    let answer = server.post(NATIVE, &body).json();
    assert_eq!(answer, with(&answer, json!({"tokens_predicted": 14, "truncated": true, "stop_type": "limit"})));
    assert_eq!(server.replies_both_ways(TEXT, &body)[0].ending.as_deref(), Some("length"));
}

#[test]
fn a_context_shift_goes_on_exactly_as_from_the_kept_tokens() {
    let server = serve("llama", "-c 64 --context-shift --keep 6");
    let start = [vec![json!(381)], Vec::from_iter(prompt(1, 49).into_iter().map(Value::from))].concat();
    let greedy = |prompt: &[Value], len: usize| {
        request(json!({"prompt": prompt, "max_tokens": len, "temperature": 0, "n_probs": 2, "return_tokens": true}))
    };
    for (fields, kept, dropped) in [
        (json!({}), 7, 28),
        (json!({"n_keep": 0}), 1, 31),
        (json!({"n_keep": 20, "n_discard": 10}), 21, 10),
        (json!({"n_keep": -1}), 50, 6),
    ] {
        let reply = server.reply(NATIVE, &with(&greedy(&start, 100), fields));
        assert_eq!(reply.tokens.len(), 100);
        let mut context = [&start, &reply.tokens[..14]].concat();
        context.drain(kept..kept + dropped);
        assert_eq!(server.reply(NATIVE, &greedy(&context, 5)).logprobs, reply.logprobs[14..19], "keeping {kept}");
    }
}
