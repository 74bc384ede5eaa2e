//! The ways to write media, and where they land in a prompt.

use proptest::prelude::*;
use proptest::test_runner::{Config, TestRunner};
use serde_json::{Value, json};

use super::results::assert_as_transformers;
use super::{OMNI, asking, audio, base64, bmp, cases, chat, families, image, linked, serve, serve_model, text, wav};
use crate::common::Sandbox;
use crate::serve::client::with;
use crate::serve::requests::{CHAT, NATIVE, TEXT};

#[test]
fn every_spelling_of_a_file_gives_the_same_reply() {
    let (server, picture, sound) = (serve(OMNI, ""), bmp(20, 1), wav(501));
    let (digits, expected) = (base64(&picture), server.ask(&[image(&picture)]));
    let lines = Vec::from_iter(digits.as_bytes().chunks(76).map(String::from_utf8_lossy)).join("\r\n");
    assert!(digits.ends_with('='));
    for part in [
        linked(&format!("data:;base64,{lines}\n")),
        linked(&format!("data:;base64,{}", digits.replace('/', "%2F"))),
        linked(&format!(" DATA:application/octet-stream;charset=utf-8;base64, {}", digits.trim_end_matches('='))),
        linked(&digits),
        json!({"type": "image_url", "image_url": format!("data:image/jpeg;base64,{digits}")}),
        json!({"type": "image_url", "image_url": {"url": digits, "detail": "low"}, "text": null}),
    ] {
        assert_eq!(server.ask(&[part]), expected);
    }
    let (url, expected) = (format!("data:audio/mpeg;base64,{}", base64(&sound)), server.ask(&[audio(&sound)]));
    for input in [json!({"data": url, "format": "mp3"}), json!({"data": base64(&sound)}), json!({"url": url})] {
        assert_eq!(server.ask(&[json!({"type": "input_audio", "input_audio": input})]), expected);
    }
}

#[test]
fn a_chat_with_photos_may_be_larger_than_one_of_text() {
    let server = serve("gemma3", "");
    let padded = |len| image(&[bmp(20, 1), vec![0; len]].concat());
    assert_eq!(server.ask(&[padded(13 << 20)]), server.ask(&[padded(0)]));
    let long = "a".repeat(17 << 20);
    server.post(CHAT, &asking(&[text(&long)])).refused(400, &["bytes of text"]);
    server.post(NATIVE, &json!({"prompt": long})).refused(400, &["bytes of text"]);
    server.post(TEXT, &json!({"prompt": [[1, long]]})).refused(400, &["bytes of text"]);
    server.post("/tokenize", &json!({"content": long})).refused(413, &["16 MiB"]);
    server.send("POST", CHAT, &[], vec![b' '; (64 << 20) + 1]).refused(413, &["64 MiB"]);
}

/// ChatML, with its own way to show a content.
fn chatml_with(content: &str) -> String {
    let turn = format!("<|im_start|>{{{{ m.role }}}}\n{content}<|im_end|>\n");
    format!("{{% for m in messages %}}{turn}{{% endfor %}}<|im_start|>assistant{{{{ '\\n' }}}}")
}

#[test]
fn templates_that_know_no_media_give_the_prompt_of_one_that_does() {
    let drops = "{% for p in m.content %}{{ p.text }}{% endfor %}";
    let refuses = "{{ m.content if m.content is string else raise_exception('only text') }}";
    let takes_all_for_images = "{% for p in m.content %}{{ p.text if p.text is defined else \
        '<|vision_bos|><|IMAGE|><|vision_eos|>' }}{% endfor %}";
    let others = ["{{ m.content }}", drops, refuses, takes_all_for_images].map(chatml_with);
    for template in others.iter().map(String::as_str).chain([chaski_text::CHATML]) {
        let sandbox = Sandbox::new();
        sandbox.write("template", template);
        let server = serve_model(sandbox, &super::path("qwen25omni/model.gguf"), OMNI, "--chat-template-file template");
        let is_mixed = |case: &&Value| case["name"] == "several" || case["name"] == "audio-and-image";
        let cases = cases(OMNI);
        assert_eq!(cases.iter().filter(is_mixed).map(|case| assert_as_transformers(&server, OMNI, case)).count(), 2);
    }
}

#[test]
fn any_mix_of_media_and_quoted_tags_gives_one_prompt_as_parts_and_spelt_out() {
    let (with_parts, spelt_out) = (serve("qwen2vl", ""), serve("qwen2vl", "--chat-template chatml"));
    let fragments = ["<|image_pad|>", "<|image", "_pad|>", "<|vision_start|>", "<|", "<", "é\n", " ", ""];
    let part = prop_oneof![
        3 => prop::sample::select(fragments.to_vec()).prop_map(text),
        1 => (1..60u32).prop_map(|side| image(&bmp(side, 1))),
    ];
    let config = Config { cases: 32, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRunner::deterministic().new_rng());
    let check = |parts: Vec<Value>| {
        prop_assert_eq!(with_parts.ask(&parts), spelt_out.ask(&parts));
        Ok(())
    };
    runner.run(&prop::collection::vec(part, 0..10), check).unwrap();
}

#[test]
fn media_that_the_template_leaves_out_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("template", chatml_with("{{ m.content if m.role == 'user' }}"));
    let server = serve_model(sandbox, &super::path("qwen2vl/model.gguf"), "qwen2vl", "--chat-template-file template");
    let request = chat(json!([{"role": "system", "content": [image(&bmp(9, 1))]}, {"role": "user", "content": "Hi"}]));
    server.post(CHAT, &request).refused(400, &["does not show each image"]);
}

#[test]
fn a_rendered_chat_with_markers_and_files_gives_the_chats_reply() {
    for family in families() {
        let server = serve(&family, "");
        let mut files = [bmp(30, 1), bmp(70, 2), bmp(50, 3), bmp(40, 4)];
        let mut parts = Vec::from_iter(files.iter().map(|file| image(file)));
        if family == OMNI {
            files[2] = wav(300);
            parts[2] = audio(&files[2]);
        }
        let request = chat(json!([
            {"role": "system", "content": [text("You are:"), parts[0]]},
            {"role": "user", "content": [parts[1], parts[2], text("Well?")]},
            {"role": "assistant", "content": "Wait."},
            {"role": "tool", "content": [parts[3]]},
        ]));
        let rendered = server.post("/apply-template", &request).json()["prompt"].take();
        let marker = server.get("/props").json()["media_marker"].take();
        assert_eq!(rendered.as_str().unwrap().matches(marker.as_str().unwrap()).count(), 4, "{rendered}");
        let data = Vec::from_iter(files.iter().map(|file| base64(file)));
        let prompt = json!({"prompt_string": rendered, "multimodal_data": data});
        let expected = server.reply(CHAT, &request).logprobs;
        for route in [NATIVE, TEXT] {
            let list = json!({"prompt": [prompt, {"prompt_string": "Hi"}, "Hi", prompt]});
            let replies = server.replies(route, &with(&request, list));
            assert_eq!((&replies[0].logprobs, &replies[3].logprobs), (&expected, &expected), "{family} {route}");
            assert_eq!(replies[1], replies[2]);
        }
    }
}

#[test]
fn quoted_placeholders_stay_text_whatever_type_the_vocabulary_gives_them() {
    for (family, quote) in [
        ("gemma3", "<start_of_image><end_of_image>"),
        ("idefics3", "<fake_token_around_image><row_1_col_1><global-img><image>"),
        ("qwen3vl", "<|vision_start|><|image_pad|><|vision_end|>"),
        (OMNI, "<|audio_bos|><|AUDIO|><|audio_eos|><|IMAGE|>"),
    ] {
        let (server, picture) = (serve(family, ""), image(&bmp(40, 1)));
        let as_text = server.tokenize(json!({"content": quote, "parse_special": false})).len() as u64;
        assert!(as_text > 2 * server.tokenize(json!({"content": quote})).len() as u64, "{family}");
        let parts = [picture.clone(), text(quote), picture.clone()];
        let plain_len = server.prompt_len(&[picture.clone(), text("<"), picture]);
        assert_eq!(server.prompt_len(&parts), plain_len - 1 + as_text, "{family}");

        let sandbox = Sandbox::new();
        sandbox.write_edited("retyped.gguf", &format!("../media/{family}"), |metadata, _| {
            let mut types: Vec<i32> = metadata.get("tokenizer.ggml.token_type").unwrap();
            for token in server.tokenize(json!({"content": quote})) {
                types[token as usize] = 4;
            }
            metadata.set("tokenizer.ggml.token_type", types);
        });
        assert_eq!(serve_model(sandbox, "retyped.gguf", family, "").ask(&parts), server.ask(&parts), "{family}");
    }
}
