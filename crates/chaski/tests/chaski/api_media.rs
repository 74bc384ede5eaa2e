//! Images and audio in the public Rust API.

use std::fs;
use std::path::Path;

use chaski::{ErrorKind, LoadOptions, Message, Model, ReplyOptions};
use chaski_gguf::Gguf;
use chaski_text::Tokenizer;
use serde_json::Value;

use crate::common::Sandbox;

pub const FAMILIES: [&str; 6] = ["gemma3", "idefics3", "qwen2vl", "qwen25vl", "qwen3vl", "qwen25omni"];
pub const QUESTION: &str = "What is in it? Answer in a few words.";

pub fn file(family: &str, name: &str) -> String {
    crate::common::media_fixture(&format!("{family}/{name}"))
}

fn bytes(family: &str, name: &str) -> Vec<u8> {
    fs::read(file(family, name)).unwrap()
}

/// What transformers gives for one of a fixture's cases.
pub struct Case {
    /// The fixture's template, made to write the text that the case has before its media.
    pub template: String,
    pub prompt_tokens: usize,
    pub max_tokens: usize,
    pub text: String,
}

pub fn case(family: &str, name: &str) -> Case {
    let cases: Vec<Value> = serde_json::from_slice(&bytes(family, "more.json")).unwrap();
    let case = cases.iter().find(|case| case["name"] == name).unwrap();
    let metadata = Gguf::open(Path::new(&file(family, "model.gguf"))).unwrap().metadata;
    let tokenizer = Tokenizer::new(&metadata).unwrap();
    let tokens = case["steps"].as_array().unwrap().iter().map(|step| step["token"].as_u64().unwrap() as u32);
    let pieces = tokens.clone().filter(|&token| !tokenizer.is_control(token)).map(|token| tokenizer.piece(token));
    let opening = &case["request"]["messages"][0]["content"][0];
    let own = fs::read_to_string(file(family, "hf/chat_template.jinja")).unwrap();
    Case {
        template: format!(
            "{{% set messages = [{{'role': 'user', 'content': [{opening}] + messages[0].content}}] %}}{own}"
        ),
        prompt_tokens: case["prompt_tokens"].as_u64().unwrap() as usize,
        max_tokens: tokens.count(),
        text: String::from_utf8_lossy(&Vec::from_iter(pieces).concat()).into_owned(),
    }
}

fn load(family: &str, options: LoadOptions) -> Model {
    Model::load(file(family, "model.gguf"), &options.projector(file(family, "mmproj.gguf"))).unwrap()
}

fn brief() -> ReplyOptions {
    ReplyOptions::new().max_tokens(4)
}

#[test]
fn an_image_gets_the_reply_of_transformers() {
    for family in FAMILIES {
        let case = case(family, "resized");
        let model = load(family, LoadOptions::new().chat_template(&case.template));
        assert_eq!((model.takes_images(), model.takes_audio()), (true, family == "qwen25omni"));
        let question = Message::user(QUESTION).image(bytes(family, "resized-1.png"));
        let reply = model.chat(&[question], &ReplyOptions::new().max_tokens(case.max_tokens)).unwrap();
        assert_eq!((reply.usage.prompt_tokens, reply.text), (case.prompt_tokens, case.text), "{family}");
    }
}

#[test]
fn the_next_turn_finds_the_media_in_the_cache_and_equals_a_cold_run() {
    let [image, audio] = ["upright-1.png", "audio.wav"].map(|name| bytes("qwen25omni", name));
    let mut messages = vec![Message::user("").audio(&audio).image(&image)];
    assert!(format!("{messages:?}").len() < 200);
    let warm = load("qwen25omni", LoadOptions::new());
    let first = warm.chat(&messages, &brief()).unwrap();
    messages.extend([Message::assistant(first.text), Message::user("And this?").image(&image)]);
    let second = warm.chat(&messages, &brief()).unwrap();
    assert!(second.usage.cached_tokens >= first.usage.prompt_tokens);
    assert_eq!(
        second.text,
        load("qwen25omni", LoadOptions::new().batch_size(3)).chat(&messages, &brief()).unwrap().text
    );
}

#[test]
fn an_image_keeps_to_the_bounds_on_its_tokens() {
    let question = [Message::user("").image(bytes("qwen2vl", "image.png"))];
    let len = |options| load("qwen2vl", options).stream(&question, &brief()).unwrap().usage().prompt_tokens;
    let options = LoadOptions::new;
    assert!(len(options().image_min_tokens(1).image_max_tokens(2)) < len(options()));
    assert!(len(options().image_min_tokens(200).image_max_tokens(300)) > 200);
}

#[test]
fn an_error_says_which_medium_and_the_model_goes_on() {
    let (image, audio) = (bytes("qwen25omni", "upright-1.png"), bytes("qwen25omni", "audio.wav"));
    let (omni, seeing) = (load("qwen25omni", LoadOptions::new().context_size(60)), load("qwen2vl", LoadOptions::new()));
    let good = || Message::user("Why?").image(&image);
    for (model, message, kind, cause) in [
        (&omni, good().image(&image[..60]), ErrorKind::InvalidInput, "truncated"),
        (&omni, good().audio(&image), ErrorKind::InvalidInput, "PNG"),
        (&omni, good().audio(&audio), ErrorKind::PromptTooLong, "audio"),
        (&seeing, good().audio(&audio), ErrorKind::InvalidInput, "no audio"),
    ] {
        let error = model.chat(&[Message::system("Be brief."), message], &brief()).unwrap_err();
        assert_eq!((error.kind(), error.medium()), (kind, Some((1, 1))), "{error}");
        assert!(["attachment 2", "message 2", cause].iter().all(|word| error.to_string().contains(word)), "{error}");
        model.chat(&[good()], &brief()).unwrap();
    }
}

/// A folder with Qwen2-VL, and the projector of some family.
pub fn folder_with_projector_of(family: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("pair")).unwrap();
    sandbox.write("pair/model.gguf", bytes("qwen2vl", "model.gguf"));
    sandbox.write("pair/mmproj.gguf", bytes(family, "mmproj.gguf"));
    sandbox
}

#[test]
fn a_folder_brings_its_projector_unless_that_is_turned_off() {
    let sandbox = folder_with_projector_of("qwen2vl");
    assert!(Model::load(sandbox.path("pair"), &LoadOptions::new()).unwrap().takes_images());
    let blind = Model::load(sandbox.path("pair"), &LoadOptions::new().no_projector()).unwrap();
    let error = blind.chat(&[Message::user("Why?").image(bytes("qwen2vl", "image.png"))], &brief()).unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains("no projector"), "{error}");
}

#[test]
fn a_projector_that_cannot_be_used_is_an_error_only_if_it_was_named() {
    let [misfit, damaged] = ["gemma3", "qwen2vl"].map(folder_with_projector_of);
    damaged.write("pair/mmproj.gguf", &bytes("qwen2vl", "mmproj.gguf")[..5000]);
    for sandbox in [misfit, damaged] {
        let load = |options| Model::load(sandbox.path("pair"), &options);
        assert!(!load(LoadOptions::new()).unwrap().takes_images());
        for (name, kind) in [("mmproj.gguf", ErrorKind::Model), ("gone.gguf", ErrorKind::Fetch)] {
            let error = load(LoadOptions::new().projector(sandbox.path("pair").join(name))).unwrap_err();
            assert!(error.kind() == kind && error.to_string().contains(name), "{error}");
        }
    }
}
