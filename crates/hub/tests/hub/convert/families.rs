//! The forms in which real checkpoints come, beyond those of the fixtures.

use chaski_text::{EncodeOptions, Tokenizer};

use super::*;

const CONFIG: &str = "config.json";

/// Stores the experts of each layer as two tensors, as transformers 5 holds them.
pub fn join_experts(tensors: &mut Tensors, [gate, up, down]: [&str; 3]) {
    let first = format!(".0.{gate}.weight");
    for module in Vec::from_iter(tensors.keys().filter_map(|name| name.strip_suffix(&first)).map(str::to_owned)) {
        let count =
            (0..).take_while(|expert| tensors.contains_key(&format!("{module}.{expert}.{gate}.weight"))).count();
        for (joined, parts) in [("gate_up_proj", &[gate, up][..]), ("down_proj", &[down])] {
            let names = (0..count).flat_map(|expert| parts.iter().map(move |part| format!("{expert}.{part}.weight")));
            let all = Vec::from_iter(names.map(|name| tensors.remove(&format!("{module}.{name}")).unwrap()));
            let (shape, data) = (vec![count, parts.len() * all[0].1[0], all[0].1[1]], all.iter().flat_map(|t| &t.2));
            tensors.insert(format!("{module}.{joined}"), (all[0].0, shape, data.copied().collect()));
        }
    }
}

/// Swaps the last two of three dimensions.
pub fn transpose((dtype, shape, data): &mut (Dtype, Vec<usize>, Vec<u8>)) {
    let (values, rows, width) = (Vec::from_iter(data.chunks(dtype.bitsize() / 8)), shape[1], shape[2]);
    let origin = |at: usize| at / (rows * width) * rows * width + at % rows * width + at / rows % width;
    *data = (0..values.len()).flat_map(|at| values[origin(at)]).copied().collect();
    shape.swap(1, 2);
}

impl Folder {
    fn without(&self, keys: &[&str]) -> &Self {
        self.edit(CONFIG, |config| config.as_object_mut().unwrap().retain(|key, _| !keys.contains(&key.as_str())))
    }

    /// Puts the model into a multimodal class, beside a tower and a head that predicts further tokens.
    fn wrap(&self, class: &str, prefix: &str) -> &Self {
        self.without(&["architectures"]).edit(CONFIG, |config| {
            *config = json!({"architectures": [class], "text_config": config, "vision_config": {"depth": 1}});
        });
        self.edit_tensors(|tensors| {
            *tensors = tensors.iter().map(|(name, t)| (name.replacen("model.", prefix, 1), t.clone())).collect();
            for other in ["model.vision_tower.norm.weight", "mtp.layers.0.input_layernorm.weight", "mtp.norm.weight"] {
                tensors.insert(other.into(), (Dtype::I64, vec![1], vec![0; 8]));
            }
        })
    }

    /// The import is that of the fixture.
    #[track_caller]
    fn assert_is(&self, name: &str) {
        let ours = self.import();
        assert_same_tensors(&ours, &reference(name));
        for (key, value) in Folder::of(name).metadata().iter().filter(|(key, _)| *key != "general.name") {
            assert!(ours.metadata.value(key) == Some(value), "{key} of {name}");
        }
    }
}

#[test]
fn experts_may_be_stored_joined() {
    for name in ["qwen3moe", "qwen35moe", "deepseek2"] {
        Folder::of(name).edit_tensors(|tensors| join_experts(tensors, NAMED_EXPERTS)).assert_is(name);
    }
    let mixtral = Folder::of("mixtral");
    mixtral.edit_tensors(|tensors| join_experts(tensors, ["w1", "w3", "w2"]));
    mixtral.rename(|name| name.replace("block_sparse_moe", "mlp")).assert_is("mixtral");
}

#[test]
fn qwen3_vl_stores_its_experts_with_a_row_for_each_input() {
    let folder = Folder::of("qwen3moe");
    folder.edit_tensors(|tensors| {
        join_experts(tensors, NAMED_EXPERTS);
        tensors.values_mut().filter(|(_, shape, _)| shape.len() == 3).for_each(transpose);
    });
    let gguf = folder.wrap("Qwen3VLMoeForConditionalGeneration", "model.language_model.").import();
    assert_same_tensors(&gguf, &reference("qwen3moe"));
    assert_eq!(gguf.metadata.get::<u32>("qwen3vlmoe.n_deepstack_layers").unwrap(), 3);
    assert_eq!(gguf.metadata.get::<Vec<i32>>("qwen3vlmoe.rope.dimension_sections").unwrap(), [24, 20, 20, 0]);
}

#[test]
fn the_text_model_is_taken_out_of_a_multimodal_checkpoint() {
    for (name, class, prefix, sees) in [
        ("qwen35", "Qwen3_5ForConditionalGeneration", "model.language_model.", true),
        ("qwen35moe", "Qwen3_5MoeForConditionalGeneration", "model.language_model.", true),
        ("gemma4", "Gemma4ForConditionalGeneration", "model.language_model.", false),
        ("mistral3", "Mistral3ForConditionalGeneration", "language_model.model.", false),
        ("lfm2", "Lfm2VlForConditionalGeneration", "model.language_model.", false),
    ] {
        let folder = Folder::of(name);
        folder.wrap(class, prefix).write("preprocessor_config.json", "{}").assert_is(name);
        assert_eq!(convert::has_projector(folder.path()), sees, "{name}");
    }
}

#[test]
fn the_wrapper_of_mistral_3_goes_by_its_text_model() {
    let wrapped = |model_type: &str| {
        let folder = Folder::of("mistral3");
        folder.set(CONFIG, json!({"model_type": model_type, "rope_theta": 1e9})).without(&["rope_parameters"]);
        folder.wrap("Mistral3ForConditionalGeneration", "language_model.model.");
        folder
    };
    let (small, ministral) = (wrapped("mistral").metadata(), wrapped("ministral3").metadata());
    assert_eq!(small.get::<f32>("mistral3.rope.freq_base").unwrap(), 1e9);
    assert_eq!(small.value("mistral3.attention.temperature_scale"), None);
    assert_eq!(ministral.get::<f32>("mistral3.attention.temperature_scale").unwrap(), 0.1);
    assert_eq!(ministral.get::<u32>("mistral3.rope.scaling.original_context_length").unwrap(), 16384);
    wrapped("unheard_of").assert_unsupported(CONFIG, "unheard_of");
}

#[test]
fn fields_may_be_left_out_or_spelt_otherwise() {
    let phi3_rope = |kind: &str| {
        let mut rope =
            serde_json::from_slice::<Value>(&Folder::of("phi3").read(CONFIG)).unwrap()["rope_scaling"].take();
        rope["type"] = kind.into();
        rope
    };
    for (name, removed, set) in [
        ("qwen35", &["layer_types", "partial_rotary_factor", "full_attention_interval"][..], json!({})),
        ("qwen35moe", &["layer_types"], json!({"mtp_num_hidden_layers": 1, "mlp_only_layers": []})),
        ("qwen3moe", &["num_local_experts"], json!({})),
        ("qwen3moe", &["num_experts"], json!({})),
        ("gemma4", &["per_layer_config"], json!({"num_global_key_value_heads": 1})),
        ("gemma4", &["global_head_dim"], json!({"use_bidirectional_attention": "vision"})),
        ("gemma4-moe", &["per_layer_config", "layer_types"], json!({})),
        ("gemma4-moe", &["global_head_dim", "num_global_key_value_heads"], json!({})),
        ("gpt-oss", &["layer_types", "attention_bias", "rms_norm_eps"], json!({"experts_per_token": 3})),
        ("lfm2", &["layer_types", "tie_word_embeddings"], json!({"tie_embedding": true})),
        ("lfm2", &["block_auto_adjust_ff_dim"], json!({"block_ff_dim": 75, "block_multiple_of": 32})),
        ("phi3", &[], json!({"rope_scaling": phi3_rope("su")})),
        ("phi3", &["rope_scaling"], json!({"rope_parameters": phi3_rope("yarn")})),
        ("deepseek2", &["head_dim", "scoring_func", "norm_topk_prob"], json!({"num_nextn_predict_layers": 1})),
    ] {
        Folder::of(name).without(removed).set(CONFIG, set).assert_is(name);
    }
}

#[test]
fn what_an_architecture_has_no_place_for_is_refused_by_name() {
    let yarn = json!({"type": "yarn", "factor": 4, "mscale": 1, "mscale_all_dim": 0.5});
    for (name, fields, expected) in [
        ("qwen3moe", json!({"mlp_only_layers": [0]}), "\"mlp_only_layers\": [0]"),
        ("qwen3moe", json!({"num_experts_per_tok": 9}), "from 1 to 8"),
        ("qwen35", json!({"linear_num_key_heads": 3}), "cannot share 3"),
        ("qwen35", json!({"layer_types": ["a", "a", "a", "a"]}), "a layer of type \"a\""),
        ("gemma4", json!({"use_bidirectional_attention": "all"}), "bidirectional"),
        ("gemma4", json!({"num_kv_shared_layers": 4}), "num_kv_shared_layers"),
        ("gpt-oss", json!({"swiglu_limit": 9.0}), "swiglu_limit"),
        ("lfm2", json!({"conv_bias": true}), "conv_bias"),
        ("phi3", json!({"partial_rotary_factor": 0.5}), "a list of 8 positive numbers"),
        ("deepseek2", json!({"rope_interleave": false}), "rope_interleave"),
        ("deepseek2", json!({"scoring_func": "tanh"}), "tanh"),
        ("deepseek2", json!({"rope_scaling": yarn}), "mscale_all_dim"),
    ] {
        Folder::of(name).set(CONFIG, fields).assert_unsupported(CONFIG, expected);
    }
    const EXPERT: &str = "model.layers.1.mlp.experts.5.up_proj.weight";
    Folder::of("qwen3moe").edit_tensors(|all| drop(all.remove(EXPERT))).assert_refused(WEIGHTS, "5.up_proj.weight");
    let retyped = |all: &mut Tensors| all.get_mut(EXPERT).unwrap().0 = Dtype::F16;
    Folder::of("qwen3moe").edit_tensors(retyped).assert_refused(WEIGHTS, "has another type");
}

#[test]
fn imported_tokenizers_give_hugging_faces_tokens() {
    let cases: Value = serde_json::from_slice(&fs::read(fixture("../vocab/cases.json")).unwrap()).unwrap();
    for name in ["gemma4", "mixtral", "lfm2"] {
        let mut suites = cases["models"].as_array().unwrap().iter();
        let suite = suites.find(|suite| suite["file"] == format!("text/{name}/model.gguf")).unwrap();
        let tokenizer = Tokenizer::new(&Folder::of(name).metadata()).unwrap();
        let options = EncodeOptions { add_special: true, parse_special: true };
        let texts = cases["texts"].as_array().unwrap().iter();
        let found = Vec::from_iter(texts.map(|text| tokenizer.encode(text.as_str().unwrap(), options)));
        assert_eq!(json!(found), suite["ids"], "{name}");
    }
}

#[test]
fn lfm2s_splitter_may_be_spelt_as_in_tiktoken() {
    let pattern =
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s";
    let respell = |file: &mut Value| file["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = pattern.into();
    Folder::of("lfm2").edit("tokenizer.json", respell).assert_is("lfm2");
}
