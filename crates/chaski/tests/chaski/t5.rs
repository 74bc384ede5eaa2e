//! T5 on every way in, against transformers. `tools/make_t5_fixtures.py` writes the fixtures.

use std::thread;

use chaski::{LoadOptions, Message, Model, ReplyOptions};
use serde_json::{Value, json};

use crate::common::{Sandbox, fixture, model};
use crate::glue::client::{Glue, chat, loading};
use crate::serve::client::{Client, assert_close, column, items, with};
use crate::serve::process::{Server, assert_does_not_start, serve_in, serve_real};
use crate::serve::requests::{CHAT, GENERATING, NATIVE, TEXT};

const GATED: &str = "gated/model.gguf";

fn path(file: &str) -> String {
    fixture("../t5", file)
}

fn read(file: &str) -> Value {
    serde_json::from_slice(&std::fs::read(path(file)).unwrap()).unwrap()
}

fn cases(name: &str) -> Vec<Value> {
    items(&read(&format!("{name}/expected.json"))["cases"]).to_vec()
}

fn serve(file: &str, flags: &str) -> Server {
    serve_in(Sandbox::new(), &path(file), flags)
}

/// The greedy request for a case, which each of the generating routes takes.
fn asking(case: &Value) -> Value {
    let (prompt, max_tokens) = (&case["prompt"], items(&case["tokens"]).len());
    let messages = json!([{"role": "user", "content": prompt}]);
    json!({"prompt": prompt, "messages": messages, "max_tokens": max_tokens, "temperature": 0, "n_probs": 1})
}

#[track_caller]
fn assert_matches_transformers(server: &Client, cases: &[Value], label: &str) {
    for case in cases {
        let reply = server.reply(NATIVE, &asking(case));
        let steps = Value::from(reply.logprobs);
        assert_eq!((&column(&steps, "id"), &json!(reply.text)), (&case["tokens"], &case["text"]), "{label}");
        assert_close(&column(&steps, "logprob"), &case["logprobs"], 0.02, label);
    }
}

#[test]
fn replies_match_transformers_from_gguf_and_from_safetensors() {
    for name in ["gated", "relu"] {
        for (file, flags) in [("model.gguf", ""), ("hf", "-b 16 --spec-type ngram")] {
            let file = format!("{name}/{file}");
            assert_matches_transformers(&serve(&file, flags), &cases(name), &file);
        }
    }
}

#[test]
#[ignore = "needs a download of 310 MB from huggingface.co"]
fn a_real_model_gives_the_greedy_text_of_transformers() {
    let expected = read("real.json");
    assert_matches_transformers(&serve_real(expected["model"].as_str().unwrap()), items(&expected["cases"]), "real");
}

#[test]
fn every_route_gives_the_reply_and_counts_the_encoders_tokens() {
    let (server, case) = (serve(GATED, ""), &cases("gated")[0]);
    let (body, prompt_len) = (asking(case), items(&case["ids"]).len());
    assert_eq!(server.post(TEXT, &body).json()["usage"]["prompt_tokens_details"]["cached_tokens"], 0);
    for route in GENERATING {
        assert_eq!(server.replies_both_ways(route, &body)[0].text, case["text"], "{route}");
    }
    let usage = server.post(CHAT, &body).json()["usage"].take();
    assert_eq!([&usage["prompt_tokens"], &usage["prompt_tokens_details"]["cached_tokens"]], [prompt_len; 2]);
    assert_eq!(usage["completion_tokens"], body["max_tokens"]);

    let closed = format!("{}</s>", case["prompt"].as_str().unwrap());
    for prompt in [case["ids"].clone(), closed.into()] {
        assert_eq!(server.reply(NATIVE, &with(&body, json!({"prompt": prompt}))).text, case["text"]);
    }
    let messages = json!([{"role": "system", "content": "The ferry"}, {"role": "user", "content": "leaves at 7."}]);
    assert_eq!(server.reply(CHAT, &with(&body, json!({"messages": messages}))).text, case["text"]);
    let constrained = with(&body, json!({"grammar": "root ::= \"the sea\""}));
    assert_eq!(server.reply(NATIVE, &constrained).text, "the sea");
}

#[test]
fn the_command_the_rust_api_and_glue_give_the_reply() {
    let case = &cases("gated")[0];
    let [prompt, text] = ["prompt", "text"].map(|field| case[field].as_str().unwrap());
    assert_eq!(Sandbox::new().run(&["run", &path(GATED), prompt, "-n", "10"]).text(), format!("{text}\n"));

    let model = Model::load(path(GATED), &LoadOptions::new()).unwrap();
    let reply = model.chat(&[Message::user(prompt)], &ReplyOptions::new().max_tokens(10)).unwrap();
    assert_eq!((&*reply.text, reply.usage.prompt_tokens), (text, items(&case["ids"]).len()));

    let mut glue = Glue::start();
    let loaded = glue.load(loading(&path(GATED)));
    assert_eq!((loaded.has_encoder, loaded.token_decoder_start, loaded.add_eos_token), (true, 0, true));
    assert_eq!(glue.reply(chat(&asking(case))).text, text);
    glue.sandbox.write_edited_file("m.gguf", &path(GATED), |keys, _| keys.set("t5.decoder_start_token_id", 7u32));
    assert_eq!(glue.load(loading("m.gguf")).token_decoder_start, 7);
    assert_ne!(glue.reply(chat(&asking(case))).text, text);
}

#[test]
fn requests_that_run_together_or_lose_their_pages_have_the_bits_of_each_alone() {
    let long = json!({"max_tokens": 70, "ignore_eos": true, "temperature": 1, "seed": 1});
    let bodies = Vec::from_iter(cases("gated").iter().map(|case| with(&asking(case), long.clone())));
    let alone = serve(GATED, "-t 1");
    let crowded = serve(GATED, "-t 2 -b 24 -c 288 --kv-memory 150K");
    thread::scope(|scope| {
        for body in bodies.iter().chain(&bodies) {
            let (client, expected) = (Client::clone(&crowded), alone.reply(NATIVE, body));
            scope.spawn(move || assert_eq!(client.reply(NATIVE, body), expected));
        }
    });
}

#[test]
fn the_prompt_and_the_reply_share_the_context_which_never_shifts() {
    for flags in ["-c 40", "-c 40 --context-shift"] {
        let server = serve(GATED, flags);
        let asking = |len| json!({"prompt": vec![9; len], "ignore_eos": true, "return_tokens": true});
        for len in [30, 39] {
            let reply = server.reply(NATIVE, &asking(len));
            assert_eq!((reply.tokens.len(), reply.ending.as_deref()), (40 - len, Some("limit")));
        }
        server.post(NATIVE, &asking(40)).refused(400, &["context size (40 tokens)"]);
    }
}

#[test]
fn what_an_encoder_and_a_decoder_cannot_do_is_refused() {
    let (server, body) = (serve(GATED, "--embeddings"), asking(&cases("gated")[0]));
    let tools = json!([{"type": "function", "function": {"name": "f"}}]);
    server.post(CHAT, &with(&body, json!({"tools": tools}))).refused(400, &["cannot call tools"]);
    let messages = json!([{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]);
    server.post(CHAT, &json!({"messages": messages})).refused(400, &["cannot go on with"]);
    server.post(TEXT, &with(&body, json!({"echo": true, "logprobs": 1}))).refused(400, &["no probabilities"]);
    server.post("/v1/embeddings", &json!({"input": "a"})).refused(400, &["only generates text"]);

    let (sandbox, t5) = (Sandbox::new(), path(GATED));
    sandbox.run(&["run", &t5, "a", "--lora", &fixture("llama-lora", "adapter.gguf")]).refused(&["takes none"]);
    for [main, draft] in [[&t5, &t5], [&model("llama"), &t5]] {
        sandbox.run(&["run", main, "a", "--model-draft", draft]).refused(&["must both continue text"]);
    }
    for (key, value) in [
        ("t5.decoder_start_token_id", 9999u32),
        ("t5.attention.relative_buckets_count", 2),
        ("t5.attention.relative_max_distance", 1 << 30),
    ] {
        sandbox.write_edited_file("m.gguf", &t5, |metadata, _| metadata.set(key, value));
        assert_does_not_start(&sandbox, "m.gguf", "", &[key]);
    }
}

#[test]
fn the_encoder_alone_embeds_as_transformers_does() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("encoder")).unwrap();
    for file in ["model.safetensors", "tokenizer.json", "tokenizer_config.json"] {
        std::fs::copy(path(&format!("gated/hf/{file}")), sandbox.path(&format!("encoder/{file}"))).unwrap();
    }
    let config = with(&read("gated/hf/config.json"), json!({"architectures": ["T5EncoderModel"]}));
    sandbox.write("encoder/config.json", config.to_string());
    let (server, cases) = (serve_in(sandbox, "./encoder", ""), Value::from(cases("gated")));
    let answer =
        server.post("/v1/embeddings", &json!({"input": column(&cases, "prompt"), "embd_normalize": -1})).json();
    for (index, case) in items(&cases).iter().enumerate() {
        assert_close(&answer["data"][index]["embedding"], &case["mean"], 0.002, "mean");
    }
}
