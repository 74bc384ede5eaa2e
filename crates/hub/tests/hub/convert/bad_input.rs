use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::embedders::{BERT, BERT_RERANK, QWEN3_EMBED, QWEN3_RERANK};
use super::*;

const UP: &str = "model.layers.1.mlp.up_proj.weight";

#[test]
fn what_gguf_cannot_hold_is_refused_by_name() {
    for (name, fields, expected) in [
        ("llama", json!({"architectures": ["MambaForCausalLM"]}), "MambaForCausalLM"),
        ("llama", json!({"architectures": null, "model_type": "mamba"}), "choose a model of LlamaForCausalLM, "),
        ("llama", json!({"architectures": ["LlamaForSequenceClassification"]}), "LlamaForSequenceClassification"),
        ("llama", json!({"hidden_act": "relu2"}), "relu2"),
        ("llama", json!({"rope_scaling": {"type": "longrope"}}), "longrope"),
        ("llama", json!({"partial_rotary_factor": 0.5}), "partial_rotary_factor"),
        ("llama", json!({"quantization_config": {"quant_method": "awq"}}), "already quantized (awq)"),
        ("qwen2", json!({"rope_scaling": {"type": "llama3"}}), "llama3"),
        ("qwen3", json!({"attention_bias": true}), "attention_bias"),
        ("gemma3", json!({"use_bidirectional_attention": true}), "bidirectional"),
        ("gemma3", json!({"rope_parameters": {"sliding_attention": {"rope_type": "yarn"}}}), "sliding-window"),
    ] {
        Folder::of(name).set("config.json", fields).assert_unsupported("config.json", expected);
    }
}

#[test]
fn absurd_numbers_are_refused() {
    for (fields, expected) in [
        (json!({"vocab_size": 4_000_000_000u32}), "\"vocab_size\" is 4000000000"),
        (json!({"num_hidden_layers": 1e18}), "num_hidden_layers"),
        (json!({"num_attention_heads": 0}), "num_attention_heads"),
        (json!({"hidden_size": -64}), "hidden_size"),
        (json!({"hidden_size": "large\n"}), "hidden_size"),
        (json!({"num_key_value_heads": 3}), "cannot share 3"),
        (json!({"head_dim": 31}), "length 31"),
        (json!({"rope_theta": 0}), "rope_theta"),
        (json!({"rms_norm_eps": -1}), "rms_norm_eps"),
        (json!({"layer_types": []}), "0 layers instead of 6"),
    ] {
        Folder::of("gemma3").set("config.json", fields).assert_unsupported("config.json", expected);
    }
    Folder::of("llama").set("config.json", json!({"vocab_size": 100})).assert_unsupported("tokenizer.json", "of 100");
    Folder::of("llama").set("config.json", json!({"vocab_size": 16_000_000})).assert_refused(WEIGHTS, "[16000000, 64]");
}

#[test]
fn a_bad_tensor_is_named() {
    let refused = |change: fn(&mut Tensors), file, expected| {
        Folder::of("llama-yarn").edit_tensors(change).assert_refused(file, expected);
    };
    refused(|tensors| drop(tensors.remove(UP)), WEIGHTS, "layers.1.mlp.up_proj.weight\" is missing");
    refused(|tensors| drop(tensors.remove("lm_head.weight")), WEIGHTS, "\"lm_head.weight\" is missing");
    refused(|tensors| tensors.get_mut(UP).unwrap().1.reverse(), WEIGHTS, "shape [64, 96] instead of [96, 64]");
    refused(|tensors| tensors.get_mut(UP).unwrap().0 = Dtype::I16, WEIGHTS, "is I16");
    refused(|tensors| tensors.get_mut(UP).unwrap().2[..2].fill(0xFF), "", "up_proj.weight\" holds NaN");
}

#[test]
fn truncated_files_and_lfs_pointers_are_named() {
    const POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n";
    for file in [WEIGHTS, "config.json", "tokenizer.json", "tokenizer.model", "tokenizer_config.json"] {
        let folder = Folder::of("gemma3");
        let whole = folder.read(file);
        for len in [0, 5, 100, whole.len() / 2, whole.len() - 2] {
            folder.write(file, &whole[..len]).assert_refused(file, "download it again");
        }
        folder.write(file, POINTER).assert_refused(file, "git lfs pull");
    }
}

#[test]
fn utf_16_is_named() {
    for file in ["config.json", "tokenizer.json", "chat_template.jinja"] {
        let content = Vec::from_iter("\u{feff}{}".encode_utf16().flat_map(u16::to_le_bytes));
        Folder::of("llama").write(file, content).assert_unsupported(file, "not UTF-8");
    }
}

#[test]
fn missing_files_are_named() {
    Folder::of("llama").remove("config.json").assert_unsupported("", "has no config.json");
    Folder::of("llama").remove("tokenizer.json").assert_unsupported("", "neither tokenizer.json nor tokenizer.model");
    Folder::of("llama").remove(WEIGHTS).assert_refused(WEIGHTS, "is missing");
    Folder::of("llama").shard().remove("shard-1.safetensors").assert_refused("shard-1.safetensors", "is missing");
    assert_one_line(converted(&fixture("llama").join("expected.json"), None).unwrap_err(), ".json", "not a GGUF file");
}

#[test]
fn an_index_may_not_lead_out_of_the_folder() {
    const INDEX: &str = "model.safetensors.index.json";
    for name in ["../model.safetensors", "/model.safetensors", "config.json"] {
        let folder = Folder::of("llama");
        folder.remove(WEIGHTS).write(INDEX, json!({"weight_map": {UP: name}}).to_string());
        assert_one_line(convert::weight_files(folder.path()).unwrap_err(), INDEX, name);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn any_value_in_any_field_is_accepted_or_refused_in_one_line(
        name in select([&FIXTURES[..], &[BERT, BERT_RERANK, QWEN3_EMBED, QWEN3_RERANK]].concat()),
        file in select(&["config.json", "config.json", "tokenizer.json", "tokenizer_config.json"][..]),
        field in any::<Index>(),
        value in select(&["null", "0", "1", "-1", "16384", "1e300", "true", "\"a\\nb\"", "[]", "[0]", "{}"][..]),
    ) {
        let folder = Folder::of(name);
        folder.edit(file, |content| {
            let mut fields: Vec<_> = content.as_object_mut().unwrap().values_mut().collect();
            **field.get_mut(&mut fields) = serde_json::from_str(value).unwrap();
        });
        match converted(folder.path(), None) {
            Ok(gguf) => prop_assert_eq!(tokens_in(&gguf), gguf.tensor("token_embd.weight").unwrap().rows()),
            Err(error) => assert_one_line(error, "", ""),
        }
    }
}

fn tokens_in(gguf: &Gguf) -> usize {
    gguf.metadata.get::<&[String]>("tokenizer.ggml.tokens").unwrap().len()
}
