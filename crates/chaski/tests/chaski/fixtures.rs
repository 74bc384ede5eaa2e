//! Each architecture against transformers, and against itself.

use std::path::Path;

use chaski_cpu::{Isa, Options};
use chaski_engine::{Engine, Event, Limits, Request, Sampling, StateLimits};
use chaski_gguf::{BlockType, Gguf, TensorInfo};
use chaski_graph::{Backend, Batch, CacheTypes, Interpreter, PageKind, Share};
use chaski_hub::convert::{Quantization, convert};
use chaski_hub::{Hub, Settings};
use chaski_models::Model;

use crate::common::{FIXTURES, Sandbox, expected, fixture, model};

const TOLERANCE: f32 = 0.02;

/// Every text fixture that is a whole model.
fn all_fixtures() -> Vec<String> {
    let names =
        std::fs::read_dir(fixture("", "")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names = Vec::from_iter(names.filter(|name| Path::new(&model(name)).exists()));
    names.sort();
    assert!(names.len() > FIXTURES.len());
    names
}

fn open(path: impl AsRef<Path>) -> Model {
    Model::new(&Gguf::open(path.as_ref()).unwrap()).unwrap()
}

fn assert_matches_transformers(name: &str, model: &Model, backend: Box<dyn Backend>, label: &str) {
    let expected = expected(name);
    let limits =
        Limits { vocab_size: model.vocab_size, context_len: 64, batch_len: 512, parallel: 1, ..Limits::default() };
    let is_recurrent = model.graph.nodes().any(|(_, node)| node.op.page_kind() == Some(PageKind::State));
    let states = StateLimits { window: model.graph.window().unwrap_or(0), is_recurrent, sequences: 1, ..limits.states };
    let mut engine = Engine::new(backend, Limits { states, ..limits });
    let request = Request {
        prompt: expected.prompt,
        max_tokens: Some(expected.tokens.len()),
        sampling: Sampling { temperature: 0.0, ..Sampling::default() },
        logprobs: Some(model.vocab_size),
        ..Request::default()
    };
    engine.add(request).unwrap();
    let (mut tokens, mut worst) = (Vec::new(), 0f32);
    while !engine.is_idle() {
        let step = engine.step(|_, event| {
            if let Event::Token(token, Some(logprobs)) = event {
                for (id, logprob) in &expected.top[tokens.len()] {
                    let (_, found) = logprobs.top.iter().find(|(token, _)| token == id).unwrap();
                    worst = worst.max((found - logprob).abs());
                }
                tokens.push(token);
            }
        });
        pollster::block_on(step).unwrap();
    }
    println!("{name}, {label}: largest logprob error {worst:.5}");
    assert_eq!(tokens, expected.tokens, "{name}, {label}");
    assert!(worst <= TOLERANCE, "{name}, {label}: {worst}");
}

#[test]
fn gguf_files_match_transformers() {
    for name in &all_fixtures() {
        let model = open(model(name));
        assert_matches_transformers(
            name,
            &model,
            Box::new(Interpreter::new(model.graph.clone(), CacheTypes::default())),
            "interpreter",
        );
        for isa in Isa::available() {
            assert_matches_transformers(
                name,
                &model,
                isa.load(&model.graph, Options::with_threads(2).unwrap()).unwrap(),
                &isa.to_string(),
            );
        }
    }
}

#[test]
fn imported_folders_match_transformers() {
    let sandbox = Sandbox::new();
    let hub = Hub::new(Settings::new(sandbox.path("cache"))).unwrap();
    for name in &all_fixtures() {
        let model = open(hub.resolve(fixture(name, "hf")).unwrap());
        for isa in Isa::available() {
            assert_matches_transformers(
                name,
                &model,
                isa.load(&model.graph, Options::with_threads(2).unwrap()).unwrap(),
                &format!("imported, {isa}"),
            );
        }
    }
}

#[test]
fn a_file_with_one_qkv_matrix_and_sizes_for_each_layer_matches_transformers() {
    let sandbox = Sandbox::new();
    sandbox.write_edited("fused.gguf", "qwen2", |metadata, tensors| {
        metadata.set("qwen2.attention.head_count_kv", vec![1u32; 3]);
        for layer in 0..3 {
            for (kind, shape) in [("weight", vec![64, 128]), ("bias", vec![128])] {
                let name = |part: &str| format!("blk.{layer}.attn_{part}.{kind}");
                let mut take =
                    |part| tensors.remove(tensors.iter().position(|(info, _)| info.name() == name(part)).unwrap()).1;
                let bytes = [take("q"), take("k"), take("v")].concat();
                tensors.push((TensorInfo::new(name("qkv"), shape, BlockType::F32).unwrap(), bytes));
            }
        }
    });
    let model = open(sandbox.path("fused.gguf"));
    assert_matches_transformers(
        "qwen2",
        &model,
        Isa::available()[0].load(&model.graph, Options::with_threads(2).unwrap()).unwrap(),
        "fused",
    );
}

/// The bits of the logits after each token, with the prompt fed in chunks of these lengths in turn.
fn logit_bits(model: &Model, isa: Isa, threads: usize, prompt: &[u32], chunks: &[usize]) -> Vec<u32> {
    let (mut backend, pages) =
        (isa.load(&model.graph, Options::with_threads(threads).unwrap()).unwrap(), Vec::from_iter(0..prompt.len()));
    let (mut bits, mut past) = (Vec::new(), 0);
    for &chunk in chunks.iter().cycle() {
        let (mut batch, rows) = (Batch::default(), chunk.min(prompt.len() - past));
        if rows == 0 {
            break;
        }
        batch.push(Share {
            tokens: &prompt[past..][..rows],
            past,
            pages: &pages,
            outputs: 0..rows,
            ..Share::default()
        });
        backend.submit(&batch).unwrap();
        bits.extend(backend.outputs().logits.iter().map(|logit| logit.to_bits()));
        past += rows;
    }
    assert_eq!(bits.len(), prompt.len() * model.vocab_size);
    bits
}

pub fn assert_same_bits(path: &Path, isas: &[Isa], prompt: &[u32]) {
    let model = open(path);
    for &isa in isas {
        let whole = logit_bits(&model, isa, 1, prompt, &[prompt.len()]);
        for (threads, chunks) in [(2, &[prompt.len()][..]), (1, &[7, 33, 1, 13]), (2, &[5, 101]), (2, &[1])] {
            let same = logit_bits(&model, isa, threads, prompt, chunks) == whole;
            assert!(same, "{} on {isa}, with {threads} threads and chunks of {chunks:?}", path.display());
        }
    }
}

#[test]
fn threads_and_chunks_do_not_change_a_bit() {
    let sandbox = Sandbox::new();
    for name in FIXTURES.into_iter().chain(["deepseek2-lite", "gemma4", "gpt-oss", "lfm2", "qwen35moe"]) {
        let prompt = expected(name).prompt.repeat(6);
        for quantization in [Quantization::F32, Quantization::Q8_0, Quantization::Q4_K_M] {
            let path = sandbox.path(&format!("{name}-{quantization}.gguf"));
            convert(Path::new(&model(name)), &path, Some(quantization), &|_, _| ()).unwrap();
            assert_same_bits(&path, &Isa::available(), &prompt);
        }
    }
}
