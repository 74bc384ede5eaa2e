//! Each fault gets one line that names the file, the cause and the way out, and exit code 1.

use std::fs;
use std::sync::{Arc, LazyLock};

use chaski_api::LoadOptions;
use chaski_engine::Request;
use chaski_gguf::{BlockType, Gguf, Metadata, TensorInfo, Value};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::common::{FIXTURES, Sandbox, fixture, model, output_of};

type Tensors = Vec<(TensorInfo, Vec<u8>)>;

#[track_caller]
fn assert_bytes_refused(bytes: &[u8], words: &[&str]) {
    let sandbox = Sandbox::new();
    sandbox.write("bad.gguf", bytes);
    for command in [&["run", "bad.gguf", "a"][..], &["inspect", "bad.gguf"], &["convert", "bad.gguf", "-o", "out.gguf"]]
    {
        sandbox.run(command).refused(&[&["bad.gguf", "; "], words].concat());
    }
}

#[track_caller]
fn assert_edit_refused(edit: impl FnOnce(&mut Metadata, &mut Tensors), words: &[&str]) {
    let sandbox = Sandbox::new();
    sandbox.write_edited("bad.gguf", "llama", edit);
    sandbox.run(&["run", "bad.gguf", "a"]).refused(&[&["bad.gguf", "; "], words].concat());
}

fn zeros(name: &str, shape: &[usize]) -> (TensorInfo, Vec<u8>) {
    (TensorInfo::new(name, shape.to_vec(), BlockType::F32).unwrap(), vec![0; 4 * shape.iter().product::<usize>()])
}

#[test]
fn damaged_and_foreign_files() {
    let good = fs::read(model("llama")).unwrap();
    let patched = |at: usize, bytes: &[u8]| [&good[..at], bytes, &good[at + bytes.len()..]].concat();
    let name = b"token_embd.weight";
    let type_at = good.windows(name.len()).position(|window| window == name).unwrap() + name.len() + 4 + 2 * 8;
    assert_bytes_refused(b"", &["not a GGUF file"]);
    assert_bytes_refused(b"<!DOCTYPE html>\n<html>", &["not a GGUF file"]);
    assert_bytes_refused(&good[..5000], &["truncated"]);
    assert_bytes_refused(&good[..good.len() - 100], &["truncated", "tensor"]);
    assert_bytes_refused(&patched(4, &[9]), &["version 9"]);
    assert_bytes_refused(&patched(8, &[0xff; 8]), &["tensor count", "past the end"]);
    assert_bytes_refused(&patched(24, &[0x7f; 8]), &["length", "past the end"]);
    assert_bytes_refused(&patched(type_at, &[15]), &["token_embd.weight", "Q8_K"]);
    assert_bytes_refused(&patched(type_at + 4, &[0xff; 8]), &["token_embd.weight", "past the end"]);
}

#[test]
fn models_that_cannot_run() {
    assert_edit_refused(|metadata, _| metadata.set("general.architecture", "mamba\n2"), &["mamba", "qwen3"]);
    assert_edit_refused(|metadata, _| metadata.set("tokenizer.ggml.pre", "novel"), &["novel"]);
    assert_edit_refused(|metadata, _| metadata.remove("llama.block_count"), &["llama.block_count", "missing"]);
    assert_edit_refused(|metadata, _| metadata.set("llama.block_count", "two"), &["llama.block_count", "two"]);
    assert_edit_refused(|metadata, _| metadata.set("llama.block_count", 1u32 << 30), &["blk.2.", "missing"]);
    assert_edit_refused(|metadata, _| metadata.set("llama.attention.head_count", 0u32), &["head_count", "is 0"]);
    assert_edit_refused(
        |metadata, _| metadata.set("llama.attention.head_count_kv", 3u32),
        &["head_count_kv", "divisor"],
    );
    assert_edit_refused(|metadata, _| metadata.set("llama.attention.head_count_kv", vec![2u32, 1]), &["blk.1.attn_k"]);
    assert_edit_refused(|metadata, _| metadata.set("llama.expert_count", 8u32), &["experts"]);
    assert_edit_refused(|metadata, _| metadata.set("llama.rope.scaling.type", "longrope"), &["longrope"]);
    let without = |tensors: &mut Tensors, name: &str| tensors.retain(|(info, _)| info.name() != name);
    assert_edit_refused(|_, tensors| without(tensors, "blk.1.ffn_up.weight"), &["blk.1.ffn_up.weight", "missing"]);
    assert_edit_refused(|_, tensors| tensors.push(zeros("blk.0.novel.weight", &[4])), &["blk.0.novel.weight"]);
    for (name, shape, cause) in
        [("blk.0.attn_k.weight", [64, 32], "[64, 64]"), ("token_embd.weight", [64, 9], "384 tokens")]
    {
        let misshape = |_: &mut Metadata, tensors: &mut Tensors| {
            without(tensors, name);
            tensors.push(zeros(name, &shape));
        };
        assert_edit_refused(misshape, &[name, cause]);
    }
    assert_edit_refused(|_, tensors| tensors.iter_mut().for_each(|(_, bytes)| bytes.fill(0xff)), &["damaged"]);
}

#[test]
fn requests_that_cannot_run() {
    let (sandbox, llama) = (Sandbox::new(), &model("llama"));
    sandbox.write("utf-16.txt", b"\xff\xfea\0");
    sandbox.write("short.txt", "a");
    sandbox.write("broken.jinja", "{% if %}");
    sandbox.write("empty.jinja", "\r\n");
    sandbox.run(&["run", llama, "0123456789", "-c", "8"]).refused(&["model.gguf", "context holds 8", "shorten"]);
    sandbox.run(&["run", llama]).refused(&["prompt is empty"]);
    sandbox.run(&["run", llama, "a", "-p", "b"]).refused(&["more than one prompt"]);
    sandbox.run(&["run", llama, "-f", "absent.txt"]).refused(&["absent.txt"]);
    sandbox.run(&["run", llama, "-f", "utf-16.txt"]).refused(&["utf-16.txt", "UTF-8"]);
    sandbox.run(&["run", llama, "a", "--top-p", "7"]).refused(&["top-p", "between 0 and 1"]);
    sandbox.run(&["run", llama, "a", "-l", "999+1"]).refused(&["token 999"]);
    sandbox.run(&["run", llama, "a", "-t", "99999"]).refused(&["thread count"]);
    for (file, cause) in [("broken.jinja", "template is not valid"), ("empty.jinja", "is empty")] {
        sandbox.run(&["run", llama, "a", "--chat-template-file", file]).refused(&[file, cause]);
        sandbox.run(&["serve", llama, "--port", "0", "--chat-template-file", file]).refused(&[file, cause]);
    }
    sandbox.run(&["run", "absent.gguf", "a"]).refused(&["absent.gguf", "no such file"]);
    sandbox.run(&["run", "owner/repo", "a"]).refused(&["owner/repo", "not in the cache"]);
    sandbox.run(&["perplexity", llama, "-f", "short.txt"]).refused(&["short.txt", "2 tokens", "512"]);
    sandbox.run(&["bench", llama, "-p", "1000000000"]).refused(&["1000000000", "limit"]);
    fs::File::create(sandbox.path("huge.txt")).unwrap().set_len(17 << 20).unwrap();
    sandbox.run(&["run", llama, "-f", "huge.txt"]).refused(&["huge.txt", "16 MiB"]);
    sandbox.write_edited("nan.gguf", "llama", |_, tensors| tensors.iter_mut().for_each(|(_, bytes)| bytes.fill(0xff)));
    sandbox
        .run(&["perplexity", "nan.gguf", "-f", &fixture("..", "prose.txt"), "-c", "64"])
        .refused(&["nan.gguf", "finite"]);
    sandbox.run(&["convert", &fixture("llama", "hf"), "--type", "Q9", "-o", "out.gguf"]).refused(&["Q9", "Q4_K_M"]);
    output_of(sandbox.command(&["run", llama, "a"]).env("CHASKI_CPU", "mmx"), "").refused(&["mmx", "portable"]);
}

static FILES: LazyLock<[Gguf; 5]> =
    LazyLock::new(|| FIXTURES.map(|name| Gguf::read(Arc::new(fs::read(model(name)).unwrap())).unwrap()));

#[rustfmt::skip]
const SETTINGS: [&str; 20] = [
    "context_length", "embedding_length", "block_count", "feed_forward_length", "attention.head_count",
    "attention.head_count_kv", "attention.key_length", "attention.value_length", "attention.layer_norm_rms_epsilon",
    "attention.scale", "attention.sliding_window", "attention.sliding_window_pattern", "rope.dimension_count",
    "rope.freq_base", "rope.freq_base_swa", "rope.scaling.type", "rope.scaling.factor",
    "rope.scaling.original_context_length", "final_logit_softcapping", "rope.scaling.attn_factor",
];

fn awkward_value() -> impl Strategy<Value = Value> {
    prop_oneof![
        4 => prop::sample::select(vec![0u64, 1, 2, 3, 16, 32, 64, 1 << 30, 1 << 32, u64::MAX]).prop_map(Value::from),
        1 => prop::sample::select(vec![-1.0, 0.0, 1.0, 1e-40, 1e38, f32::NAN, f32::INFINITY]).prop_map(Value::from),
        1 => prop::sample::select(vec![Value::from("yarn"), Value::from(-1i32), Value::from(vec![true, false])]),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_settings_either_run_or_get_one_line(
        file in 0..FIXTURES.len(),
        edits in prop::collection::vec((prop::sample::select(&SETTINGS[..]), awkward_value()), 1..4),
    ) {
        let mut gguf = FILES[file].clone();
        let architecture = gguf.metadata.get::<&str>("general.architecture").unwrap().to_owned();
        edits.into_iter().for_each(|(key, value)| gguf.metadata.set(format!("{architecture}.{key}"), value));
        match chaski_api::load(&gguf, &LoadOptions { threads: 1, context_size: 8, ..LoadOptions::default() }) {
            Err(error) => prop_assert!(error.to_string().contains("; ") && error.to_string().lines().count() == 1),
            Ok(mut loaded) => {
                loaded.engine.add(Request { prompt: vec![1, 2, 3], max_tokens: Some(1), ..Request::default() }).unwrap();
                pollster::block_on(loaded.engine.step(|_, _| ())).unwrap();
                prop_assert!(loaded.engine.is_idle());
            }
        }
    }
}
