//! T5, and the Unigram tokenizer. `tools/make_t5_fixtures.py` writes the fixtures.

use chaski_gguf::BlockType;

use super::*;

const GATED: &str = "../t5/gated";
const RELU: &str = "../t5/relu";
const TOKENIZER: &str = "tokenizer.json";

#[test]
fn fixtures_import_as_llama_cpp_converts_them() {
    for (name, logit_scale) in [(GATED, 1.0), (RELU, 32f32.sqrt().recip())] {
        let (ours, theirs) = (Folder::of(name).import(), reference(name));
        assert_same_tensors(&ours, &theirs);
        assert_eq!(ours.metadata.get::<f32>("t5.logit_scale").unwrap(), logit_scale);
        // llama.cpp takes the tokens for gaps, such as <extra_id_0>, for padding.
        let lists = ["tokens", "scores", "token_type"].map(|list| format!("tokenizer.ggml.{list}"));
        for (key, expected) in theirs.metadata.iter().filter(|(key, _)| !key.starts_with("general.")) {
            let is_implied = key == "tokenizer.ggml.add_sep_token" || key.ends_with("prepend_scheme");
            assert!(
                is_implied || lists.iter().any(|list| list == key) || ours.metadata.value(key) == Some(expected),
                "{key} of {name}"
            );
        }
    }
}

#[test]
fn sentencepieces_file_alone_gives_the_same_tokenizer() {
    let folder = Folder::of(GATED);
    let (expected, found) = (folder.metadata(), folder.remove(TOKENIZER).metadata());
    for (key, value) in expected.iter() {
        assert!(found.value(key) == Some(value), "{key}");
    }
}

#[test]
fn older_and_newer_spellings_of_the_steps_give_the_same_tokenizer() {
    let folder = Folder::of(GATED);
    let expected = folder.metadata();
    folder.edit(TOKENIZER, |file| {
        let folding = json!({"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "});
        file["normalizer"] = json!({"type": "Sequence", "normalizers": [file["normalizer"], folding]});
        file["pre_tokenizer"] = json!({"type": "Metaspace", "replacement": "▁", "add_prefix_space": true});
        file["model"].as_object_mut().unwrap().remove("type");
    });
    assert!(folder.metadata() == expected);
}

#[test]
fn an_older_configuration_says_that_the_output_is_unscaled_by_untying_it() {
    let folder = Folder::of(GATED);
    let older = json!({"scale_decoder_outputs": null, "tie_word_embeddings": false, "dense_act_fn": null, "is_gated_act": null});
    assert!(folder.metadata() == folder.set("config.json", older).metadata());
    folder.edit_tensors(|tensors| drop(tensors.remove("lm_head.weight")));
    folder.assert_refused(WEIGHTS, "\"lm_head.weight\" is missing");
}

#[test]
fn biases_by_distance_and_down_projections_are_never_quantized() {
    let gguf = converted(&fixture(GATED).join("hf"), Some(Quantization::Q8_0)).unwrap();
    let type_of = |name: &str| gguf.tensor(&format!("dec.blk.0.{name}.weight")).unwrap().block_type();
    assert_eq!(
        ["attn_rel_b", "ffn_down", "cross_attn_q"].map(type_of),
        [BlockType::F32, BlockType::F16, BlockType::Q8_0]
    );
}

#[test]
fn what_gguf_cannot_hold_is_refused_by_name() {
    for (file, fields, expected) in [
        ("config.json", json!({"dense_act_fn": "silu"}), "a gate of \"silu\""),
        ("config.json", json!({"is_gated_act": false}), "\"gelu_new\" and no gate"),
        (TOKENIZER, json!({"normalizer": {"type": "Lowercase"}}), "Lowercase"),
        (TOKENIZER, json!({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "?"}}), "bad charsmap"),
        (TOKENIZER, json!({"pre_tokenizer": {"type": "Digits"}}), "Digits"),
    ] {
        Folder::of(GATED).set(file, fields).assert_unsupported(file, expected);
    }
}
