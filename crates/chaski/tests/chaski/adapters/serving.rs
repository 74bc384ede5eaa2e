//! Over HTTP.

use serde_json::{Value, json};

use super::{BASE, FORMS, adapter, assert_has_scale, sandbox};
use crate::common::model;
use crate::serve::client::with;
use crate::serve::process::{Server, assert_does_not_start, serve, serve_in};
use crate::serve::requests::{NATIVE, TEXT, prompt, replies, request};

fn serve_with(flags: &str) -> Server {
    serve_in(sandbox(), &model(BASE), flags)
}

fn scales(scales: &[f32]) -> Value {
    json!({"lora": Vec::from_iter(scales.iter().enumerate().map(|(id, scale)| json!({"id": id, "scale": scale})))})
}

fn scored() -> Value {
    request(json!({"prompt": prompt(1, 70), "n_probs": 3, "return_tokens": true, "max_tokens": 24}))
}

#[test]
fn both_scales_from_gguf_and_from_peft_match_transformers() {
    for form in FORMS {
        let server = serve_with(&format!("--lora-scaled {form}:0.5"));
        assert_has_scale(0.5, |body| server.reply(TEXT, body));
        for scale in [1.0, 0.0] {
            assert_has_scale(scale, |body| server.reply(TEXT, &with(body, scales(&[scale]))));
        }
    }
}

#[test]
fn adapters_add_up_and_match_transformers_in_one_batch() {
    let server = serve_with("--lora a.gguf,peft --lora-init-without-apply");
    std::thread::scope(|scope| {
        for parts in [&[][..], &[0.5, 0.5], &[0.0, 0.5], &[1.5, -0.5]] {
            let ask = |body: &Value| server.reply(TEXT, &with(body, scales(parts)));
            scope.spawn(move || assert_has_scale(parts.iter().sum(), ask));
        }
    });
}

#[test]
fn adapters_are_listed_as_they_were_given() {
    let sandbox = sandbox();
    sandbox.write_edited_file("task.gguf", &adapter("adapter.gguf"), |metadata, _| {
        metadata.set("adapter.lora.task_name", "retrieval");
        metadata.set("adapter.lora.prompt_prefix", "Query: ");
    });
    let server = serve_in(sandbox, &model(BASE), "--lora-scaled peft 0.25 --lora b.gguf --lora-scaled task.gguf:-2");
    let card = |id, path, scale| json!({"id": id, "path": path, "scale": scale, "task_name": "", "prompt_prefix": ""});
    let task = with(&card(2, "task.gguf", -2.0), json!({"task_name": "retrieval", "prompt_prefix": "Query: "}));
    assert_eq!(server.get("/lora-adapters").json(), json!([card(0, "peft", 0.25), card(1, "b.gguf", 1.0), task]));
}

#[test]
fn a_peft_folder_that_names_another_family_loads_with_a_warning_each_time() {
    let sandbox = sandbox();
    for (fixture, warns) in [("qwen3", true), ("qwen3", true), (BASE, false)] {
        let output = sandbox.run(&["run", &model(fixture), "--lora", "peft", "-n", "1", "-p", "Hi"]);
        assert_eq!((output.code, output.stderr.contains("trained on \"tiny-llama\"")), (Some(0), warns), "{output:?}");
    }
}

#[test]
fn one_prompt_with_adapter_a_and_then_b_gives_the_cold_run_with_b() {
    let [cold_a, cold_b] = ["a", "b"].map(|name| serve_with(&format!("--lora {name}.gguf")).reply(NATIVE, &scored()));
    assert_ne!(cold_a, cold_b);
    let server = serve_with("--lora a.gguf,b.gguf");
    for (parts, cold, cached) in [([1.0, 0.0], &cold_a, 0), ([0.0, 1.0], &cold_b, 0), ([1.0, 0.0], &cold_a, 69)] {
        let answer = server.post(NATIVE, &with(&scored(), scales(&parts))).json();
        assert_eq!(answer["timings"]["cache_n"], cached);
        assert_eq!(replies([answer])[0], *cold);
    }
}

#[test]
fn different_adapters_at_once_give_the_bits_of_their_solo_runs() {
    let bodies = [[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [0.5, -1.0]].map(|parts| with(&scored(), scales(&parts)));
    let (alone, together) = (serve_with("--lora a.gguf,b.gguf"), serve_with("--lora a.gguf,b.gguf -b 32"));
    let solo = bodies.each_ref().map(|body| alone.replies(NATIVE, body));
    assert_eq!(solo[0], serve(BASE, "").replies(NATIVE, &scored()));
    assert_eq!(bodies.each_ref().map(|body| together.stream(NATIVE, body)).map(replies), solo);
}

#[test]
fn an_adapter_that_does_not_fit_is_refused_by_name() {
    let sandbox = sandbox();
    sandbox.write_edited("whole.gguf", BASE, |_, _| {});
    sandbox.write("cut.gguf", &std::fs::read(adapter("adapter.gguf")).unwrap()[..2000]);
    sandbox.write_edited_file("half.gguf", &adapter("adapter.gguf"), |_, tensors| _ = tensors.pop());
    for (fixture, flags, words) in [
        ("qwen3", "--lora a.gguf", ["error: a.gguf: ", "does not fit"]),
        ("gemma3", "--lora peft", ["error: peft: ", "does not fit"]),
        (BASE, "--lora a.gguf,whole.gguf", ["error: whole.gguf: ", "not an adapter"]),
        (BASE, "--lora cut.gguf", ["error: cut.gguf: ", "truncated"]),
        (BASE, "--lora half.gguf", ["error: half.gguf: ", "other half"]),
        (BASE, "--lora absent.gguf", ["error: ", "absent.gguf"]),
    ] {
        assert_does_not_start(&sandbox, &model(fixture), flags, &words);
    }
}
