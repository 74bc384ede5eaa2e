//! Replies are transformers', and have the same bits however they are computed.

use std::thread;

use serde_json::{Value, json};

use super::{OMNI, audio, cases, families, path, serve, text, wav};
use crate::gpus::placements;
use crate::serve::client::{Client, assert_close, column, items, with};
use crate::serve::process::Server;
use crate::serve::requests::CHAT;

/// The projectors' weights and the cache are 16-bit floats.
const TOLERANCE: f64 = 0.01;

pub fn assert_as_transformers(server: &Client, family: &str, case: &Value) {
    let (label, answer) = (format!("{family} {}", case["name"]), server.post(CHAT, &case["request"]).json());
    assert_eq!(answer["usage"]["prompt_tokens"], case["prompt_tokens"], "{label}");
    let steps = &answer["choices"][0]["logprobs"]["content"];
    assert_eq!(column(steps, "id"), column(&case["steps"], "token"), "{label}");
    for (step, expected) in items(steps).iter().zip(items(&case["steps"])) {
        let expected = items(&expected["top"]).iter().map(|pair| pair[1].clone()).collect();
        assert_close(&column(&step["top_logprobs"], "logprob"), &expected, TOLERANCE, &label);
    }
}

fn assert_family_as_transformers(family: &str, serve: impl Fn(&str) -> Server) {
    let usual = serve("");
    for case in cases(family) {
        let flags = Vec::from_iter(items(&case["args"]).iter().map(|flag| flag.as_str().unwrap())).join(" ");
        let own = (!flags.is_empty()).then(|| serve(&flags));
        assert_as_transformers(own.as_ref().unwrap_or(&usual), family, &case);
    }
}

#[test]
fn every_fixture_gives_the_logprobs_of_transformers() {
    for family in families() {
        assert_family_as_transformers(&family, |flags| serve(&family, flags));
    }
}

#[test]
#[ignore = "needs an OpenCL driver and a Vulkan, Metal or DX12 driver"]
fn every_fixture_gives_them_with_all_and_half_of_its_layers_on_a_gpu() {
    for family in families() {
        for (placing, words) in placements(&path(&format!("{family}/model.gguf"))) {
            let serve = |flags: &str| serve(&family, &format!("{placing} {flags}")).having_logged(&words);
            assert_family_as_transformers(&family, serve);
        }
    }
}

#[test]
fn batch_sizes_threads_the_cache_and_other_requests_change_no_bit() {
    for family in families() {
        let requests = Vec::from_iter(cases(&family).into_iter().map(|mut case| case["request"].take()));
        let server = serve(&family, "");
        let cold = |request| server.reply(CHAT, &with(request, json!({"cache_prompt": false})));
        let alone = Vec::from_iter(requests.iter().map(cold));
        for (request, alone) in requests.iter().zip(&alone) {
            assert_eq!(server.reply(CHAT, request), *alone, "{family}, warm");
        }
        for flags in ["-b 1", "-b 7 -np 3", "-b 64 -t 2"] {
            let server = &serve(&family, flags);
            thread::scope(|scope| {
                for (request, alone) in requests.iter().zip(&alone).cycle().take(2 * requests.len()) {
                    let label = format!("{family} {flags}");
                    scope.spawn(move || assert_eq!(server.reply(CHAT, request), *alone, "{label}"));
                }
            });
        }
    }
}

#[test]
fn audio_of_more_tokens_than_a_batch_works_with_the_default_flags() {
    let (server, parts) = (serve(OMNI, ""), [audio(&wav(24_000)), text("What is said?")]);
    let reply = server.ask(&parts);
    assert_eq!(server.prompt_len(&parts) - server.prompt_len(&[audio(&wav(40)), parts[1].clone()]), 599);
    assert_eq!(serve(OMNI, "-b 2048").ask(&parts), reply);
}
