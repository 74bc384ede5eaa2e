//! LoRA adapters: the fixture against transformers, other shapes against merged weights, and what is refused.

use chaski_gguf::{BlockType, Gguf};
use chaski_graph::cases::Random;
use chaski_graph::{Backend, Batch, Share, Token};
use chaski_models::{Error, Model};
use serde_json::Value;

use crate::{File, fixture, interpreter};

const WIDTH: usize = 64;
const Q: &str = "blk.0.attn_q.weight";

fn llama() -> File {
    File::text("llama")
}

fn adapter() -> File {
    File::at("text/llama-lora/adapter.gguf")
}

/// The last row's logits for each list of scales, all from one step.
fn logits(model: File, adapters: Vec<File>, tokens: &[Token], scales: &[&[f32]]) -> Vec<Vec<f32>> {
    let model =
        Model::with_options(&model.gguf(), &Vec::from_iter(adapters.into_iter().map(File::gguf)), None).unwrap();
    let (mut batch, outputs) = (Batch::default(), tokens.len() - 1..tokens.len());
    for (index, adapters) in scales.iter().enumerate() {
        let pages = &[2 * index, 2 * index + 1];
        batch.push(Share { tokens, pages, state: index, outputs: outputs.clone(), adapters, ..Share::default() });
    }
    let (vocab_size, mut backend) = (model.vocab_size, interpreter(model));
    backend.submit(&batch).unwrap();
    backend.outputs().logits.chunks(vocab_size).map(<[f32]>::to_vec).collect()
}

#[test]
fn the_fixture_matches_transformers_at_both_scales_in_one_batch() {
    let expected = ["expected.json", "expected-scale-0.5.json"].map(|name| {
        serde_json::from_slice::<Value>(&std::fs::read(fixture("text/llama-lora").join(name)).unwrap()).unwrap()
    });
    for (index, expected) in expected.iter().enumerate() {
        let prompt: Vec<Token> = serde_json::from_value(expected["prompt"].clone()).unwrap();
        // The second has the scale in two parts, from two copies of the adapter.
        let found = &logits(llama(), vec![adapter(), adapter()], &prompt, &[&[1.0], &[-0.25, 0.75]])[index];
        let log_sum = found.iter().map(|logit| logit.exp()).sum::<f32>().ln();
        for (token, logprob) in
            serde_json::from_value::<Vec<(usize, f32)>>(expected["steps"][0]["top"].clone()).unwrap()
        {
            assert!((found[token] - log_sum - logprob).abs() < 1e-4, "{token}: {}", found[token] - log_sum);
        }
    }
}

fn values(gguf: &Gguf, name: &str) -> Vec<f32> {
    gguf.tensor(name).unwrap().dequantize().unwrap()
}

/// An adapter for one weight of `model`, and the model with that merged in at a scale of one.
fn adapter_and_merged(model: File, name: &str, rank: usize, block_type: BlockType) -> (File, File) {
    let (base, random, is_table) = (model.clone().gguf(), &mut Random::new(3), name == "token_embd.weight");
    let (rows, [a, b]) = (base.tensor(name).unwrap().rows(), ["a", "b"].map(|half| format!("{name}.lora_{half}")));
    let (width, architecture) = (base.tensor(name).unwrap().width(), base.metadata.get("general.architecture"));
    let shapes = if is_table { [[rank, rows], [rank, width]] } else { [[width, rank], [rank, rows]] };
    let mut adapter =
        adapter().called(architecture.unwrap()).without("blk").set("adapter.lora.alpha", 0.5 * rank as f32);
    for (name, shape) in [&a, &b].into_iter().zip(shapes) {
        adapter = adapter.with_values(name, &shape, block_type, &random.values(shape[0] * shape[1], 0.3));
    }
    let (stored, mut weights) = (adapter.clone().gguf(), values(&base, name));
    let (a, b) = (values(&stored, &a), values(&stored, &b));
    for (at, weight) in weights.iter_mut().enumerate() {
        let (row, column) = (at / width, at % width);
        let term = |r| {
            if is_table { a[row * rank + r] * b[column * rank + r] } else { b[row * rank + r] * a[r * width + column] }
        };
        *weight += 0.5 * (0..rank).map(term).sum::<f32>();
    }
    (adapter, model.with_values(name, &[width, rows], BlockType::F32, &weights))
}

#[track_caller]
fn assert_acts_as(model: File, adapter: File, merged: File) {
    let [plain, adapted] = &logits(model, vec![adapter], &[3, 9, 27], &[&[], &[1.0]])[..] else { unreachable!() };
    let merged = logits(merged, vec![], &[3, 9, 27], &[&[]]).concat();
    let distance = |logits: &[f32]| logits.iter().zip(&merged).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
    assert!(distance(adapted) < 1e-4 && distance(plain) > 1e-2, "{} and {}", distance(adapted), distance(plain));
}

/// With a head that is a copy of the embeddings.
fn untied() -> File {
    let table = values(&llama().gguf(), "token_embd.weight");
    llama().with_values("output.weight", &[WIDTH, table.len() / WIDTH], BlockType::F32, &table)
}

fn with_fused_qkv(model: File) -> File {
    let (gguf, names) = (model.clone().gguf(), ["q", "k", "v"].map(|part| format!("blk.0.attn_{part}.weight")));
    let fused = names.each_ref().map(|name| values(&gguf, name)).concat();
    let model = names.iter().fold(model, |model, name| model.without(name));
    model.with_values("blk.0.attn_qkv.weight", &[WIDTH, fused.len() / WIDTH], BlockType::F32, &fused)
}

#[test]
fn any_weight_rank_and_type_acts_as_if_it_were_merged() {
    for (name, rank, block_type) in [
        ("token_embd.weight", 5, BlockType::F16),
        ("token_embd.weight", 32, BlockType::Q8_0),
        ("output.weight", 1, BlockType::BF16),
        ("blk.1.ffn_gate.weight", 96, BlockType::Q4_0),
        ("blk.0.attn_qkv.weight", 7, BlockType::F32),
    ] {
        let model = with_fused_qkv(untied());
        let (adapter, merged) = adapter_and_merged(model.clone(), name, rank, block_type);
        assert_acts_as(model, adapter, merged);
    }
}

#[test]
fn a_tied_head_is_adapted_apart_from_its_table() {
    for name in ["token_embd.weight", "output.weight"] {
        let (adapter, merged) = adapter_and_merged(untied(), name, 4, BlockType::F32);
        assert_acts_as(llama().without("output.weight"), adapter, merged);
    }
}

#[test]
fn the_parts_of_a_fused_matrix_take_separate_updates() {
    for part in ["q", "k", "v"] {
        let (adapter, merged) = adapter_and_merged(llama(), &format!("blk.0.attn_{part}.weight"), 4, BlockType::F32);
        assert_acts_as(with_fused_qkv(llama()), adapter, merged);
    }
}

#[test]
fn each_family_takes_adapters_in_any_of_its_layouts() {
    for (trained_on, run_on, name) in [
        ("qwen35", "qwen35", "blk.0.attn_qkv.weight"),
        ("qwen35", "qwen35-fused", "blk.0.attn_qkv.weight"),
        ("qwen35", "qwen35-fused", "blk.1.attn_gate.weight"),
        ("qwen35", "qwen35-fused", "blk.0.ssm_alpha.weight"),
        ("phi3", "phi3", "blk.0.ffn_up.weight"),
        ("lfm2", "lfm2", "blk.0.shortconv.in_proj.weight"),
        ("deepseek2", "deepseek2", "blk.0.attn_kv_a_mqa.weight"),
        ("qwen3moe", "qwen3moe", "blk.0.ffn_gate_inp.weight"),
    ] {
        let (adapter, merged) = adapter_and_merged(File::text(trained_on), name, 4, BlockType::F32);
        assert_acts_as(File::text(run_on), adapter, merged);
    }
}

#[test]
fn a_weights_scale_leaves_its_update_alone() {
    let (adapter, merged) = adapter_and_merged(llama(), Q, 4, BlockType::F32);
    assert_acts_as(llama().with_scales_apart(Q), adapter, merged);
}

#[test]
fn stacks_and_kernels_cannot_be_adapted() {
    for (fixture, name) in [
        ("mixtral", "blk.0.ffn_up_exps.weight"),
        ("deepseek2", "blk.0.attn_k_b.weight"),
        ("qwen35", "blk.0.ssm_conv1d.weight"),
        ("gemma4", "per_layer_token_embd.weight"),
    ] {
        let (adapter, _) = adapter_and_merged(File::text(fixture), name, 2, BlockType::F32);
        let error = Model::with_options(&File::text(fixture).gguf(), &[adapter.gguf()], None).unwrap_err().to_string();
        assert!(error.contains(&format!("{name:?}, which cannot be adapted")), "{error}");
    }
}

#[test]
fn without_an_alpha_the_factor_is_one() {
    let (mut adapter, _) = adapter_and_merged(llama(), Q, 4, BlockType::F32);
    let halved = logits(llama(), vec![adapter.clone()], &[3, 9], &[&[1.0]]);
    adapter.metadata.remove("adapter.lora.alpha");
    assert!(logits(llama(), vec![adapter], &[3, 9], &[&[0.5]]) == halved);
}

#[test]
fn what_does_not_fit_is_refused_with_its_place_and_cause() {
    let [a, b] = ["a", "b"].map(|half| format!("{Q}.lora_{half}"));
    let with_pair = |name: &str, [a, b]: [[usize; 2]; 2]| {
        adapter().with_zeros(&format!("{name}.lora_a"), &a).with_zeros(&format!("{name}.lora_b"), &b)
    };
    for (bad, cause) in [
        (llama(), "not an adapter"),
        (adapter().set("general.architecture", "qwen2"), "\"qwen2\", not \"llama\""),
        (adapter().set("adapter.type", "control_vector"), "control_vector"),
        (adapter().set("adapter.alora.invocation_tokens", vec![7u32]), "activated"),
        (adapter().set("adapter.lora.alpha", f32::NAN), "alpha is NaN"),
        (adapter().set("adapter.lora.alpha", "16"), "adapter.lora.alpha"),
        (adapter().without("blk"), "no LoRA tensors"),
        (adapter().without(&a), "other half, lora_a"),
        (adapter().without(&b), "other half, lora_b"),
        (adapter().with_zeros("blk.0.attn_q.bias", &[64]), "\"blk.0.attn_q.bias\" is neither"),
        (adapter().with_zeros(&a, &[32, 8]), "[[32, 8], [8, 128]] instead of [[64, 8], [8, 128]]"),
        (adapter().with_zeros(&b, &[4, 128]), "shapes"),
        (adapter().with_zeros(&b, &[8, 129]), "shapes"),
        (adapter().with_values(&b, &[8, 128], BlockType::F32, &[f32::INFINITY; 1024]), "infinity"),
        (with_pair(Q, [[64, 0], [0, 64]]), "is empty"),
        (with_pair("blk.9.attn_q.weight", [[64, 8], [8, 64]]), "\"blk.9.attn_q.weight\", which the model lacks"),
        (with_pair("output_norm.weight", [[64, 8], [8, 1]]), "cannot be adapted"),
        (with_pair("token_embd.weight", [[8, 1000], [8, 64]]), "shapes"),
    ] {
        let error = Model::with_options(&llama().gguf(), &[adapter().gguf(), bad.gguf()], None).unwrap_err();
        assert!(
            matches!(error, Error::Adapter { index: 1, .. }) && error.to_string().contains(cause),
            "{cause}: {error}"
        );
    }
    adapter().assert_refused("an adapter, not a model");
}
