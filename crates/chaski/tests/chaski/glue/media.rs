//! Images and audio, at their markers.

use std::fs;

use chaski_glue::{CompletionRequest, LoadRequest};
use serde_json::{Value, json};

use super::client::{Glue, chat, completion, loading};
use crate::common::media_fixture;
use crate::serve::client::{assert_close, column, items};
use crate::serve::requests::request;

/// It takes both images and audio.
const OMNI: &str = "qwen25omni";

fn read(family: &str, file: &str) -> Vec<u8> {
    fs::read(media_fixture(&format!("{family}/{file}"))).unwrap()
}

pub fn with_projector(family: &str) -> LoadRequest {
    let path = |file| media_fixture(&format!("{family}/{file}.gguf"));
    LoadRequest { mmproj_path: Some(path("mmproj")), n_ctx: 0, ..loading(&path("model")) }
}

/// Puts markers in place of the parts that name files, as wllama's client does.
fn marked(family: &str, mut body: Value, marker: &str) -> CompletionRequest {
    let (messages, mut files) = (body["messages"].as_array_mut().unwrap(), Vec::new());
    for part in messages.iter_mut().filter_map(|message| message["content"].as_array_mut()).flatten() {
        if let Some(file) = ["/image_url/url", "/input_audio/data"].iter().find_map(|at| part.pointer(at)?.as_str()) {
            files.push(read(family, file));
            *part = json!({"type": "text", "text": marker});
        }
    }
    CompletionRequest { files, ..chat(&body) }
}

fn asking(content: impl Into<Value>, files: &[&Vec<u8>]) -> CompletionRequest {
    let body = request(json!({"messages": [{"role": "user", "content": content.into()}], "n_probs": 3}));
    CompletionRequest { files: files.iter().copied().cloned().collect(), ..chat(&body) }
}

#[test]
fn every_fixture_gives_the_logprobs_of_transformers() {
    let mut glue = Glue::start();
    for family in ["gemma3", "idefics3", OMNI, "qwen25vl", "qwen2vl", "qwen3vl"] {
        let [first, more] =
            ["expected.json", "more.json"].map(|file| serde_json::from_slice(&read(family, file)).unwrap());
        for case in [&[first], items(&more)].concat() {
            let (label, args) = (format!("{family} {}", case["name"]), items(&case["args"]));
            let flag = |name: &str| args.windows(2).find(|pair| pair[0] == name)?[1].as_str()?.parse().ok();
            let [image_min_tokens, image_max_tokens] = ["--image-min-tokens", "--image-max-tokens"].map(flag);
            let loaded = glue.load(LoadRequest { image_min_tokens, image_max_tokens, ..with_projector(family) });
            assert_eq!((loaded.has_image_input, loaded.has_audio_input), (true, family == OMNI));

            let answer = glue.result(marked(family, case["request"].clone(), &loaded.media_marker));
            assert_eq!(answer["usage"]["prompt_tokens"], case["prompt_tokens"], "{label}");
            let steps = &answer["choices"][0]["logprobs"]["content"];
            assert_eq!(column(steps, "id"), column(&case["steps"], "token"), "{label}");
            for (step, expected) in items(steps).iter().zip(items(&case["steps"])) {
                let expected = items(&expected["top"]).iter().map(|pair| pair[1].clone()).collect();
                assert_close(&column(&step["top_logprobs"], "logprob"), &expected, 0.01, &label);
            }
        }
    }
}

#[test]
fn a_marker_may_be_a_part_or_inside_a_text_or_a_raw_prompt() {
    let mut glue = Glue::start();
    let marker = glue.load(LoadRequest { chat_template: Some("chatml".into()), ..with_projector(OMNI) }).media_marker;
    let (image, audio) = (read(OMNI, "oblong-1.png"), read(OMNI, "audio.wav"));
    let (pieces, files) = (["See ", &marker, &marker, " and <__media__> files[0]"], [&image, &audio]);
    let parts = |texts: &[&str]| Value::from_iter(texts.iter().map(|text| json!({"type": "text", "text": text})));
    let (apart, text) = (glue.reply(asking(parts(&pieces), &files)), pieces.concat());
    assert_eq!(glue.reply(asking(parts(&[&text]), &files)), apart);
    assert_eq!(glue.reply(asking(&*text, &files)), apart);
    assert_ne!(glue.reply(asking(&*text, &[&audio, &image])), apart);

    let prompt = format!("<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n");
    for prompt in [json!(prompt), json!([prompt])] {
        let raw = completion(&request(json!({"prompt": prompt, "n_probs": 3})));
        assert_eq!(glue.reply(CompletionRequest { files: vec![image.clone(), audio.clone()], ..raw }), apart);
    }
}

#[test]
fn only_this_loads_marker_counts_and_each_needs_its_file() {
    let (mut glue, image) = (Glue::start(), read(OMNI, "oblong-1.png"));
    let [old, marker] = [(); 2].map(|()| glue.load(with_projector(OMNI)).media_marker);
    glue.reply(asking(format!("{old} <__media__>"), &[]));
    glue.fails(asking(format!("{old} <__media__>"), &[&image]), &["1 files and 0 markers", "media_marker"]);
    glue.fails(asking(marker.repeat(2), &[&image]), &["1 files and 2 markers"]);
    glue.fails(completion(&json!({"prompt": marker})), &["0 files and 1 markers"]);
}

#[test]
fn a_file_that_cannot_be_used_is_named() {
    let (mut glue, image) = (Glue::start(), read(OMNI, "oblong-1.png"));
    let marker = glue.load(with_projector(OMNI)).media_marker;
    glue.fails(asking(marker.repeat(2), &[&image, &b"%PDF-1.7".into()]), &["files[1]: ", "PDF"]);
    glue.fails(asking(&*marker, &[&Vec::new()]), &["files[0]: ", "empty"]);
    let link = json!([{"type": "image_url", "image_url": {"url": "https://example.invalid/a.png"}}]);
    glue.fails(asking(link, &[]), &["URLs are not fetched"]);

    let marker = glue.load(LoadRequest { n_ctx: 2, ..with_projector(OMNI) }).media_marker;
    let error = glue.fails(asking(marker, &[&image]), &["files[0]: ", "image_max_tokens", "n_ctx"]);
    assert_eq!(error["type"], "exceed_context_size_error");
    let marker = glue.load(LoadRequest { mmproj_path: None, ..with_projector(OMNI) }).media_marker;
    glue.fails(asking(marker, &[&image]), &["files[0]: ", "no image projector", "mmproj"]);
}
