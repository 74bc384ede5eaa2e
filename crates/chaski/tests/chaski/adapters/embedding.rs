//! In programs that embed the engine, and on the command line.

use chaski::{ErrorKind, LoadOptions, Model, ReplyOptions};
use chaski_glue::LoadRequest;
use serde_json::json;

use super::{BASE, adapter, assert_has_scale, sandbox};
use crate::common::{model, perplexity};
use crate::glue::client::{Glue, completion, loading, strings};
use crate::serve::client::with;
use crate::serve::process::serve_in;
use crate::serve::requests::TEXT;

const PROMPT: &str = "The ferry leaves";

#[test]
fn glue_s_fields_match_transformers() {
    let mut glue = Glue::start();
    for form in ["adapter.gguf", "adapter"] {
        for (lora_scales, is_off, scale) in [(None, false, 1.0), (Some(vec![0.5]), false, 0.5), (None, true, 0.0)] {
            let (lora_paths, lora_init_without_apply) = (strings(&[&adapter(form)]), Some(is_off));
            glue.load(LoadRequest { lora_paths, lora_scales, lora_init_without_apply, ..loading(&model(BASE)) });
            assert_has_scale(scale, |body| glue.reply(completion(body)));
        }
        assert_has_scale(1.0, |body| glue.reply(completion(&with(body, json!({"lora": [{"id": 0, "scale": 1}]})))));
    }
    let path = adapter("adapter.gguf");
    glue.refuses(LoadRequest { lora_paths: strings(&[&path]), ..loading(&model("qwen3")) }, &[&path, "does not fit"]);
    glue.refuses(LoadRequest { lora_paths: strings(&[&model(BASE)]), ..loading(&model(BASE)) }, &["not an adapter"]);
    glue.refuses(loading(&path), &["lora_paths"]);
}

#[test]
fn the_rust_api_and_run_answer_as_the_server_does() {
    let body = json!({"prompt": PROMPT, "max_tokens": 16, "temperature": 0, "ignore_eos": true});
    let texts = [0.0, 0.5, 1.0].map(|scale| {
        let flag = format!("peft:{scale}");
        let served = serve_in(sandbox(), &model(BASE), &format!("--lora-scaled {flag}")).reply(TEXT, &body).text;
        let loaded = Model::load(model(BASE), &LoadOptions::new().adapter(adapter("adapter.gguf"), scale)).unwrap();
        let stream = loaded.stream_completion(PROMPT, &ReplyOptions::new().max_tokens(16).ignore_eos(true)).unwrap();
        assert_eq!(String::from_iter(stream.map(|delta| delta.unwrap().text)), served);
        let run = sandbox().run(&["run", &model(BASE), PROMPT, "-n", "16", "--ignore-eos", "--lora-scaled", &flag]);
        assert_eq!(run.text(), format!("{served}\n"));
        served
    });
    assert!(texts[0] != texts[1] && texts[1] != texts[2]);
}

#[test]
fn the_rust_api_names_the_file_that_it_refuses() {
    let path = adapter("adapter.gguf");
    for (options, kind, words) in [
        (LoadOptions::new().adapter(&path, 1.0), ErrorKind::Model, format!("{path}: the adapter does not fit")),
        (LoadOptions::new().adapter(&path, f32::NAN), ErrorKind::InvalidInput, "scale is NaN".to_owned()),
        (LoadOptions::new().adapter("./absent", 1.0), ErrorKind::Fetch, "absent".to_owned()),
        (LoadOptions::new().draft_model(model(BASE)), ErrorKind::Model, format!("{}: the draft model's", model(BASE))),
    ] {
        let error = Model::load(model("qwen3"), &options.offline(true)).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(&words), "{error:?}");
    }
}

#[test]
fn perplexity_scores_with_the_adapter() {
    let (sandbox, base) = (sandbox(), model(BASE));
    sandbox.write("text", PROMPT.repeat(20));
    let score =
        |flags: &[&str]| perplexity(sandbox.run(&[&["perplexity", &base, "-f", "text", "-c", "32"], flags].concat()));
    assert_eq!(score(&["--lora-scaled", "a.gguf:0"]), score(&[]));
    assert_ne!(score(&["--lora", "a.gguf"]), score(&[]));
}
