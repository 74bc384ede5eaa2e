//! PEFT folders, against llama.cpp's converter and against PEFT. `tools/make_adapter_cases.py` writes the latter's.

use chaski_graph::{Backend, Batch, CacheType, CacheTypes, Interpreter, Output, Share, Token};
use chaski_hub::convert::Base;
use chaski_models::Model;

use super::*;

const CONFIG: &str = "adapter_config.json";
const TENSORS: &str = "adapter_model.safetensors";
const LAYER: &str = "base_model.model.model.layers.0";

fn imported(folder: &Path, model: &Path) -> convert::Result<Gguf> {
    let scratch = TempDir::new().unwrap();
    let target = scratch.path().join("out.gguf");
    convert::convert_adapter(folder, &Base::of(model)?, &target, &|_, _| {})?;
    Ok(Gguf::read(std::sync::Arc::new(fs::read(target).unwrap())).unwrap())
}

fn peft() -> Folder {
    Folder::copy_of(&fixture("llama-lora/adapter"))
}

fn with_tensors(change: impl FnOnce(&mut Tensors)) -> Folder {
    let folder = peft();
    let mut tensors = folder.tensors_in(TENSORS);
    change(&mut tensors);
    folder.write_tensors(TENSORS, &tensors);
    folder
}

fn filled(shape: &[usize], value: f32) -> (Dtype, Vec<usize>, Vec<u8>) {
    (Dtype::F32, shape.to_vec(), value.to_le_bytes().repeat(shape.iter().product()))
}

fn with_tower(b: f32) -> Folder {
    let name = |half| format!("base_model.model.model.visual.blocks.0.attn.qkv.lora_{half}.weight");
    with_tensors(|tensors| tensors.extend([(name("A"), filled(&[8, 4], 1.0)), (name("B"), filled(&[4, 8], b))]))
}

#[track_caller]
fn assert_is_the_fixture(folder: &Folder) {
    let ours = imported(folder.path(), &fixture("llama/model.gguf")).unwrap();
    let theirs = Gguf::open(&fixture("llama-lora/adapter.gguf")).unwrap();
    assert_same_tensors(&ours, &theirs);
    for key in ["general.architecture", "general.type", "adapter.type", "adapter.lora.alpha"] {
        assert_eq!(ours.metadata.value(key), theirs.metadata.value(key));
    }
}

#[track_caller]
fn assert_refused(folder: &Folder, file: &str, expected: &str) {
    assert_one_line(imported(folder.path(), &fixture("llama/model.gguf")).unwrap_err(), file, expected);
}

#[test]
fn an_import_is_what_llama_cpps_converter_makes() {
    assert_is_the_fixture(&peft());
}

#[test]
fn what_has_no_effect_is_left_out() {
    assert_is_the_fixture(&with_tower(0.0));
    assert_is_the_fixture(peft().set(CONFIG, json!({"bias": "all"})));
    assert_is_the_fixture(peft().set(CONFIG, json!({"modules_to_save": [], "init_lora_weights": "gaussian"})));
}

#[test]
fn a_copy_of_the_embeddings_or_the_head_must_be_the_models() {
    let originals = Folder::copy_of(&fixture("llama/hf")).tensors_in("model.safetensors");
    for (module, end) in
        ["model.embed_tokens", "lm_head"].map(|module| [(module, "weight"), (module, "base_layer.weight")]).concat()
    {
        let with = |copy| with_tensors(|tensors| _ = tensors.insert(format!("base_model.model.{module}.{end}"), copy));
        let mut copy =
            originals.get(&format!("{module}.weight")).unwrap_or(&originals["model.embed_tokens.weight"]).clone();
        assert_is_the_fixture(&with(copy.clone()));
        let row_bytes = copy.2.len() / copy.1[0];
        copy.2.copy_within(..row_bytes, 200 * row_bytes);
        assert_refused(&with(copy), TENSORS, &format!("{end}\" differs from the model's in the row of token 200"));
        assert_refused(&with(filled(&[999, 3], 0.0)), TENSORS, "[999, 3] instead of the model's [384, 64]");
    }
}

#[test]
fn a_class_of_another_architecture_is_refused() {
    let mapping = |class| json!({"auto_mapping": {"base_model_class": class}, "base_model_name_or_path": "Qwen3"});
    for class in ["Qwen3ForCausalLM", "Qwen2ForTokenClassification", "Gemma3TextModel", "BertModel"] {
        assert_refused(peft().set(CONFIG, mapping(class)), CONFIG, &format!("({class}), not \"llama\""));
    }
    for class in ["LlamaModel", "MistralForCausalLM", "Idefics3ForConditionalGeneration"] {
        assert_is_the_fixture(peft().set(CONFIG, mapping(class)));
    }
}

#[test]
fn other_shapes_compute_what_peft_does() {
    let cases = Vec::from_iter(fs::read_dir(fixture("../adapters")).unwrap().map(|entry| entry.unwrap().path()));
    assert_eq!(cases.len(), 5);
    for folder in cases {
        let mut expected: Value = serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap();
        let base = fixture("..").join(expected["base"].as_str().unwrap()).join("model.gguf");
        let model =
            Model::with_options(&Gguf::open(&base).unwrap(), &[imported(&folder, &base).unwrap()], None).unwrap();

        let tokens: Vec<Token> = serde_json::from_value(expected["tokens"].take()).unwrap();
        let (mut batch, outputs) = (Batch::default(), tokens.len() - 1..tokens.len());
        let wants = if model.is_encoder { Output::Embeddings } else { Output::Logits };
        batch.push(Share { tokens: &tokens, pages: &[0], outputs, wants, adapters: &[1.0], ..Share::default() });
        let mut backend = Interpreter::new(model.graph, CacheTypes { keys: CacheType::F32, values: CacheType::F32 });
        backend.submit(&batch).unwrap();
        let outputs = backend.outputs();
        let found = if model.is_encoder { outputs.embeddings } else { outputs.logits };
        for (index, expected) in serde_json::from_value::<Vec<f32>>(expected["row"].take()).unwrap().iter().enumerate()
        {
            assert!((found[index] - expected).abs() < 1e-4, "{folder:?}: {} instead of {expected}", found[index]);
        }
    }
}

#[test]
fn what_is_not_plain_lora_is_refused_by_name() {
    for (fields, expected) in [
        (json!({"peft_type": "IA3"}), "IA3"),
        (json!({"peft_type": null}), "peft_type"),
        (json!({"use_dora": true}), "DoRA"),
        (json!({"modules_to_save": ["lm_head"]}), "modules_to_save"),
        (json!({"lora_bias": true}), "biases"),
        (json!({"alora_invocation_tokens": [7]}), "activated"),
        (json!({"trainable_token_indices": {"embed_tokens": [1]}}), "trainable_token_indices"),
        (json!({"init_lora_weights": "pissa_niter_4"}), "changes its base model"),
        (json!({"alpha_pattern": {"q_(": 4}}), "regular expression"),
        (json!({"lora_alpha": "sixteen"}), "lora_alpha"),
        (json!({"r": 0}), "\"r\""),
    ] {
        assert_refused(peft().set(CONFIG, fields), CONFIG, expected);
    }
    assert_refused(peft().remove(TENSORS).write("adapter_model.bin", "PK"), "adapter_model.bin", "pickle");
    let for_an_adapter = imported(peft().path(), &fixture("llama-lora/adapter.gguf"));
    assert_one_line(for_an_adapter.unwrap_err(), "adapter.gguf", "an adapter, not a model");
}

#[test]
fn bad_tensors_are_refused_by_name() {
    let name = |end: &str| format!("{LAYER}.self_attn.q_proj.{end}");
    let with = |end: &str, shape: &[usize]| with_tensors(|tensors| _ = tensors.insert(name(end), filled(shape, 1.0)));
    assert_refused(&with("lora_magnitude_vector", &[128]), TENSORS, "lora_magnitude_vector");
    assert_refused(with("base_layer.bias", &[128]).set(CONFIG, json!({"bias": "lora_only"})), TENSORS, "layer.bias");
    assert_refused(&with("lora_A.weight", &[4, 64]), TENSORS, "rank 8");
    assert_refused(&with("lora_A.weight", &[8, 0]), TENSORS, "matrices");
    assert_refused(&with("lora_B.weight", &[100, 8]), TENSORS, "heads of 32");
    assert_refused(&with_tensors(|tensors| _ = tensors.remove(&name("lora_A.weight"))), TENSORS, "other half");
    assert_refused(&with_tensors(Tensors::clear), TENSORS, "no LoRA tensors");
    assert_refused(&with_tower(0.5), TENSORS, "visual.blocks.0.attn.qkv");
    assert_refused(peft().set(CONFIG, json!({"r": 4})), TENSORS, "rank 4");
    assert_refused(peft().write(TENSORS, "cut"), TENSORS, "truncated");
    assert_refused(peft().remove(TENSORS), TENSORS, "missing");
}
