//! Probabilities, against transformers.

use serde_json::{Value, json};

use super::client::{Client, assert_close, column, items, numbers, with};
use super::process::serve;
use super::requests::{CHAT, NATIVE, TEXT, request, saying};
use crate::common::{Expected, FIXTURES, expected, model};
use crate::gpus::placements;

const TOLERANCE: f64 = 0.02;

fn greedy(expected: &Expected) -> Value {
    json!({"prompt": expected.prompt, "n_predict": expected.tokens.len(), "temperature": 0, "ignore_eos": true})
}

/// The answer's log-probabilities of the tokens that transformers finds likeliest, and transformers' own.
fn top_logprobs(steps: &[Value], expected: &Expected) -> (Value, Value) {
    let pairs = steps.iter().zip(&expected.top).flat_map(|(step, top)| {
        let found = |id: u32| items(&step["top_logprobs"]).iter().find(|entry| entry["id"] == id);
        top.iter().map(move |&(id, logprob)| (found(id).map_or(json!(-99), |entry| entry["logprob"].clone()), logprob))
    });
    let (found, expected): (Vec<_>, Vec<_>) = pairs.unzip();
    (found.into(), expected.into())
}

#[track_caller]
pub fn assert_matches_transformers(server: &Client, fixture: &str) {
    let expected = expected(fixture);
    let reply = server.reply(NATIVE, &with(&greedy(&expected), json!({"n_probs": 10, "return_tokens": true})));
    assert_eq!(reply.tokens, expected.tokens, "{fixture}");
    let (found, expected) = top_logprobs(&reply.logprobs, &expected);
    assert_close(&found, &expected, TOLERANCE, fixture);
}

#[test]
fn every_architecture_matches_transformers_with_f16_and_f32_caches() {
    for fixture in FIXTURES {
        for flags in ["", "-ctk f32 -ctv f32"] {
            assert_matches_transformers(&serve(fixture, flags), fixture);
        }
    }
}

#[test]
#[ignore = "needs an OpenCL driver and a Vulkan, Metal or DX12 driver"]
fn every_architecture_matches_transformers_with_all_and_some_of_it_on_a_gpu() {
    let mixtures = ["deepseek2", "gemma4-moe", "gpt-oss", "qwen35moe", "qwen3moe"];
    let dense = ["gemma4", "lfm2", "mistral3", "phi3", "qwen35", "qwen35-fused"];
    for fixture in FIXTURES.into_iter().chain(mixtures).chain(dense) {
        for (flags, words) in placements(&model(fixture)) {
            assert_matches_transformers(&serve(fixture, &flags).having_logged(&words), fixture);
        }
    }
}

#[test]
fn a_smaller_cache_type_takes_less_memory_and_strays_further() {
    let expected = expected("qwen3");
    let [f32, f16, q8_0, q4_0] = ["f32", "f16", "q8_0", "q4_0"].map(|kind| {
        let server = serve("qwen3", &format!("-ctk {kind} -ctv {kind}"));
        let reply = server.reply(NATIVE, &with(&greedy(&expected), json!({"n_predict": 1, "n_probs": 384})));
        let (found, expected) = top_logprobs(&reply.logprobs, &expected);
        let error = numbers(&found).iter().zip(numbers(&expected)).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
        (server.metric("chaski:kv_committed_bytes"), error)
    });
    // Two pages of 32 tokens, each with 8 heads of 32 numbers in all layers' keys and values.
    assert_eq!([f32.0, f16.0, q8_0.0, q4_0.0], [128, 64, 34, 18].map(|head_bytes| 2 * 32 * 8 * head_bytes));
    assert!(f32.1 < f16.1 && f16.1 < q8_0.1 && q8_0.1 < q4_0.1, "{:?}", [f32, f16, q8_0, q4_0]);
}

#[test]
fn echo_scores_the_prompt_as_transformers_does_even_if_it_is_cached() {
    let (server, expected) = (serve("qwen2", ""), expected("qwen2"));
    let tokens = [&expected.prompt[..], &expected.tokens].concat();
    let body = json!({"prompt": tokens, "echo": true, "logprobs": 10, "max_tokens": 0});
    let scores = server.replies_both_ways(TEXT, &body).remove(0).logprobs;
    assert_eq!(column(&json!(scores), "id"), json!(tokens[1..]));
    let (found, expected) = top_logprobs(&scores[expected.prompt.len() - 1..], &expected);
    assert_close(&found, &expected, TOLERANCE, "echo");
}

#[test]
fn the_lists_of_an_echo_line_up_with_its_text() {
    for (fixture, flags, prompt) in [
        ("qwen3", "", "1<|im_end|> é2"),
        ("llama", "", "1 é<|eot_id|>2"),
        ("gemma3", "--override-kv tokenizer.ggml.add_space_prefix=bool:true", "the é<end_of_turn> 2"),
    ] {
        let server = serve(fixture, flags);
        let body = saying("3é4", json!({"prompt": prompt, "echo": true, "logprobs": 2}));
        let choice = server.post(TEXT, &body).json()["choices"][0].take();
        let (text, lists) = (choice["text"].as_str().unwrap(), &choice["logprobs"]);
        assert_eq!(text, format!("{prompt}3é4"));
        let joined = String::from_iter(items(&lists["tokens"]).iter().map(|token| token.as_str().unwrap()));
        assert_eq!(joined.replace("\u{fffd}\u{fffd}", "é"), text);
        for (token, offset) in items(&lists["tokens"]).iter().zip(numbers(&lists["text_offset"])) {
            let (token, rest) = (token.as_str().unwrap(), String::from_iter(text.chars().skip(offset as usize)));
            assert!(rest.starts_with(&token.replace('\u{fffd}', "é")), "{fixture}: {token:?} at {offset} in {lists}");
        }
        for name in ["token_logprobs", "top_logprobs"] {
            let (first, rest) = items(&lists[name]).split_first().unwrap();
            assert!(first.is_null() && !rest.contains(first) && rest.len() + 1 == items(&lists["tokens"]).len());
        }
        for name in ["tokens", "token_logprobs", "top_logprobs", "text_offset"] {
            let parts = server.stream(TEXT, &body).map(|chunk| chunk["choices"][0]["logprobs"][name].clone());
            let joined = parts.filter(Value::is_array).flat_map(|part| items(&part).to_vec());
            assert_eq!(Value::from_iter(joined), lists[name], "{fixture}");
        }
    }
}

#[test]
fn post_sampling_probs_are_of_what_the_samplers_left() {
    let (server, expected) = (serve("llama", ""), expected("llama"));
    let fields = json!({"n_predict": 1, "temperature": 1, "top_k": 3, "n_probs": 10, "post_sampling_probs": true});
    let step = server.reply(NATIVE, &with(&greedy(&expected), fields)).logprobs.remove(0);
    let (ids, weights): (Vec<_>, Vec<_>) =
        expected.top[0][..3].iter().map(|(id, logprob)| (*id, logprob.exp())).unzip();
    let shares = weights.iter().map(|weight| weight / weights.iter().sum::<f32>());
    assert_eq!(column(&step["top_probs"], "id"), json!(ids));
    assert_close(&column(&step["top_probs"], "prob"), &shares.collect(), 0.005, "top 3");
    assert!(items(&step["top_probs"]).iter().any(|top| top["id"] == step["id"] && top["prob"] == step["prob"]));
}

#[test]
fn a_chat_has_logprobs_only_if_asked_and_as_many_alternatives_as_asked() {
    let server = serve("qwen3", "");
    let logprobs = |fields| server.post(CHAT, &saying("!", fields)).json()["choices"][0]["logprobs"].take();
    assert_eq!(logprobs(json!({})), Value::Null);
    let entry = logprobs(json!({"logprobs": true}))["content"][0].take();
    let known = json!({"id": 0, "token": "!", "bytes": [33], "top_logprobs": []});
    assert_eq!(entry, with(&known, json!({"logprob": entry["logprob"]})));

    let body = request(json!({"logprobs": true, "top_logprobs": 1000, "max_tokens": 1}));
    let all = numbers(&column(&server.reply(CHAT, &body).logprobs[0]["top_logprobs"], "logprob"));
    assert!(all.len() == 384 && all.is_sorted_by(|a, b| a >= b));
    assert!((all.iter().map(|logprob| logprob.exp()).sum::<f64>() - 1.0).abs() < 1e-4);
}

#[test]
fn logprobs_have_what_openai_always_gives() {
    let server = serve("qwen3", "");
    let lists = server.post(TEXT, &saying("!", json!({"logprobs": 0}))).json()["choices"][0]["logprobs"].take();
    assert_eq!(lists["top_logprobs"][0], json!({"!": lists["token_logprobs"][0]}));
    let choice = server.post(CHAT, &request(json!({"logprobs": true}))).json()["choices"][0].take();
    assert_eq!(["message", "logprobs"].map(|name| choice[name].get("refusal")), [Some(&Value::Null); 2]);
}
