//! Checkpoints that see or hear. `tools/make_media_fixtures.py` writes the expectations.

use chaski_gguf::BlockType;

use std::path::PathBuf;

use super::*;
use crate::files::sha256;

const FAMILIES: [&str; 6] = ["idefics3", "qwen2vl", "qwen25vl", "qwen3vl", "qwen25omni", "gemma3"];
const CONFIG: &str = "config.json";
const PROCESSOR: &str = "processor_config.json";
const PREPROCESSOR: &str = "preprocessor_config.json";
const SINUSOIDS: &str = "a.position_embd.weight";

fn media(name: &str) -> PathBuf {
    fixture("../media").join(name)
}

fn case(name: &str) -> Value {
    serde_json::from_slice(&fs::read(media(name).join("import.json")).unwrap()).unwrap()
}

/// The generator's values for the tensor of this number, as BF16.
fn pattern(number: u32, count: usize) -> Vec<u8> {
    let value = |index: u32| {
        let x = (index + (number << 20)).wrapping_mul(0x9E37_79B1);
        ((x ^ x >> 15).wrapping_mul(0x85EB_CA6B) >> 24) as f32 / 128.0 - 1.0
    };
    (0..count as u32).flat_map(|index| half::bf16::from_f32(value(index)).to_le_bytes()).collect()
}

fn checkpoint(name: &str) -> Folder {
    let shapes: BTreeMap<String, Vec<usize>> = serde_json::from_value(case(name)["shapes"].take()).unwrap();
    let tensors = shapes.into_iter().zip(0..).map(|((name, shape), number)| {
        let data = pattern(number, shape.iter().product());
        (name, (Dtype::BF16, shape, data))
    });
    let folder = Folder::copy_of(&media(name).join("hf"));
    folder.write_tensors(WEIGHTS, &tensors.collect());
    folder
}

/// A checkpoint's files, sorted by name.
pub fn files(name: &str) -> Vec<(String, Vec<u8>)> {
    files_in(checkpoint(name).path())
}

impl Folder {
    fn try_projector(&self) -> convert::Result<Gguf> {
        let target = self.path().join("mmproj.gguf");
        convert::convert_projector(self.path(), &target, &|_, _| {})?;
        Ok(Gguf::read(std::sync::Arc::new(fs::read(target).unwrap())).unwrap())
    }

    fn vision(&self, key: &str) -> Option<chaski_gguf::Value> {
        self.try_projector().unwrap().metadata.value(&format!("clip.vision.{key}")).cloned()
    }

    fn set_in(&self, file: &str, section: &str, fields: Value) -> &Self {
        let fields = fields.as_object().unwrap().clone();
        self.edit(file, |content| content.pointer_mut(section).unwrap().as_object_mut().unwrap().extend(fields))
    }
}

#[track_caller]
fn assert_as_converted(folder: &Folder, name: &str) {
    // These change no result, or tell of the precision.
    let ignored = [
        "general.name",
        "general.size_label",
        "general.file_type",
        "tokenizer.ggml.add_sep_token",
        "tokenizer.ggml.mask_token_id",
    ];
    let digests = case(name)["digests"].take();
    assert!(convert::has_projector(folder.path()));
    for (file, ours) in [("model.gguf", folder.import()), ("mmproj.gguf", folder.try_projector().unwrap())] {
        let mut theirs = Gguf::open(&media(name).join(file)).unwrap();
        if (name, file) == ("gemma3", "model.gguf") {
            // Line ends are added tokens to transformers. llama.cpp sees that only in tokenizer_config.json.
            let mut types: Vec<i32> = theirs.metadata.get("tokenizer.ggml.token_type").unwrap();
            types[10..12].fill(4);
            theirs.metadata.set("tokenizer.ggml.token_type", types);
        }
        assert_eq!(ours.tensors().len(), theirs.tensors().len(), "{file} of {name}");
        for expected in theirs.tensors() {
            let found = ours.tensor(expected.name()).unwrap_or_else(|| panic!("{name} lacks {expected:?}"));
            assert_eq!(found.shape(), expected.shape());
            let values = found.dequantize().unwrap();
            if expected.name() == SINUSOIDS {
                // An angle of up to 1,500 may differ in its last bit.
                assert!(values.iter().zip(expected.dequantize().unwrap()).all(|(a, b)| (a - b).abs() < 1.3e-4));
                continue;
            }
            let bytes: Vec<_> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
            assert_eq!(digests[file][expected.name()], sha256(&bytes)[..8], "{expected:?} of {name}");
        }
        for (key, expected) in theirs.metadata.iter().filter(|(key, _)| !ignored.contains(key)) {
            assert_eq!(ours.metadata.value(key), Some(expected), "{key} of {name}");
        }
    }
}

#[test]
fn checkpoints_import_as_llama_cpp_converts_them() {
    for name in FAMILIES {
        assert_as_converted(checkpoint(name).shard(), name);
    }
}

#[test]
fn qwen35_has_the_tower_of_qwen3_vl_without_deepstack() {
    let (folder, full) = (checkpoint("qwen3vl"), checkpoint("qwen3vl").try_projector().unwrap());
    folder.set(CONFIG, json!({"architectures": ["Qwen3_5ForConditionalGeneration"]})).edit(CONFIG, |config| {
        config["vision_config"].as_object_mut().unwrap().remove("deepstack_visual_indexes");
    });
    let plain = folder.try_projector().unwrap();
    let contents = |tensor: &chaski_gguf::Tensor| (tensor.name().to_owned(), tensor.dequantize().unwrap());
    let kept = full.tensors().filter(|tensor| !tensor.name().contains("deepstack"));
    assert!(plain.tensors().map(contents).eq(kept.map(contents)));
    assert_eq!(plain.metadata.get::<&str>("clip.projector_type").unwrap(), "qwen3vl_merger");
    assert!(!plain.metadata.get::<Vec<bool>>("clip.vision.is_deepstack_layers").unwrap().contains(&true));
}

#[test]
fn tensors_may_have_the_names_of_transformers_5() {
    let newer = |name: &str| match name.split_once('.').unwrap() {
        ("language_model", inner) => inner.replace("model.", "model.language_model."),
        ("model", inner) if !name.contains("visual") && !inner.starts_with("language_model") => {
            format!("model.language_model.{inner}")
        }
        ("visual" | "vision_tower" | "multi_modal_projector", _) => {
            format!("model.{name}").replace("vision_model.", "")
        }
        _ => name.to_owned(),
    };
    for name in ["qwen2vl", "qwen25vl", "gemma3"] {
        assert_as_converted(checkpoint(name).rename(newer), name);
    }
}

#[test]
fn omnis_thinker_imports_without_the_rest() {
    let folder = checkpoint("qwen25omni");
    folder.rename(|name| name.replace("thinker.", "")).edit(CONFIG, |config| {
        *config = config["thinker_config"].take();
        config["architectures"] = json!(["Qwen2_5OmniThinkerForConditionalGeneration"]);
    });
    assert_as_converted(&folder, "qwen25omni");
}

#[test]
fn the_small_files_may_be_laid_out_as_released() {
    for name in FAMILIES {
        let folder = checkpoint(name);
        let template = json!({"chat_template": String::from_utf8(folder.read("chat_template.jinja")).unwrap()});
        folder.remove("chat_template.jinja").edit(PROCESSOR, |processor| {
            folder.write(PREPROCESSOR, processor["image_processor"].to_string());
            *processor = template;
        });
        if ["qwen2vl", "qwen25vl"].contains(&name) {
            folder.edit(CONFIG, |config| {
                let mut text = config["text_config"].take();
                let rope = text["rope_parameters"].take();
                text["rope_scaling"] = json!({"type": "mrope", "mrope_section": rope["mrope_section"]});
                text["rope_theta"] = rope["rope_theta"].clone();
                let text = text.as_object().unwrap().clone().into_iter();
                config.as_object_mut().unwrap().extend(text.filter(|(key, _)| key != "model_type"));
            });
        }
        assert_as_converted(&folder, name);
    }
}

#[test]
fn matrices_keep_their_precision_and_tables_are_f32() {
    let projector = checkpoint("idefics3").try_projector().unwrap();
    for tensor in projector.tensors() {
        let is_matrix = tensor.shape().len() == 2 && !tensor.name().contains("position_embd");
        assert_eq!(tensor.block_type(), if is_matrix { BlockType::BF16 } else { BlockType::F32 }, "{tensor:?}");
    }
}

#[test]
fn what_llama_cpp_leaves_out_is_recorded() {
    let idefics = checkpoint("idefics3");
    assert_eq!((idefics.vision("resample"), idefics.vision("image_splitting")), (Some(1u32.into()), Some(true.into())));
    idefics.set_in(PROCESSOR, "/image_processor", json!({"resample": 3, "do_image_splitting": false}));
    assert_eq!(
        (idefics.vision("resample"), idefics.vision("image_splitting")),
        (Some(3u32.into()), Some(false.into()))
    );

    let gemma = checkpoint("gemma3");
    assert_eq!(gemma.vision("resample"), Some(2u32.into()));
    assert_eq!(
        gemma.set(CONFIG, json!({"mm_tokens_per_image": 64})).vision("projector.scale_factor"),
        Some(2u32.into())
    );

    let omni = checkpoint("qwen25omni");
    omni.set_in(CONFIG, "/thinker_config/audio_config", json!({"n_window": 50}));
    assert_eq!(omni.try_projector().unwrap().metadata.get::<u32>("clip.audio.window_size").unwrap(), 50);

    let qwen = checkpoint("qwen25vl");
    qwen.set_in(CONFIG, "/vision_config", json!({"window_size": 56, "fullatt_block_indexes": [0, 3]}));
    assert_eq!(qwen.vision("full_attention_layers"), Some(vec![true, false, false, true].into()));
    assert_eq!((qwen.vision("window_size"), qwen.vision("n_wa_pattern")), (Some(56u32.into()), None));
    assert_eq!(qwen.vision("spatial_merge_size"), Some(2u32.into()));
    for (settings, least, most) in [
        (json!({"size": {"shortest_edge": 10, "longest_edge": 20}}), 10u32, 20u32),
        (json!({"min_pixels": 30, "max_pixels": null}), 30, 20),
        (json!({"min_pixels": null, "size": {"min_pixels": 40, "max_pixels": 50}}), 40, 50),
        (json!({"size": null}), 3136, 1_003_520),
    ] {
        qwen.set_in(PROCESSOR, "/image_processor", settings);
        assert_eq!(qwen.vision("image_min_pixels"), Some(least.into()));
        assert_eq!(qwen.vision("image_max_pixels"), Some(most.into()));
    }
}

#[test]
fn a_projector_that_cannot_be_made_is_refused_in_one_line() {
    let (vision, images) = ("/vision_config", "/image_processor");
    for (name, file, section, fields, blamed, expected) in [
        ("idefics3", CONFIG, vision, json!({"hidden_act": "relu"}), CONFIG, "\"relu\""),
        ("idefics3", CONFIG, vision, json!({"patch_size": 0}), CONFIG, "\"patch_size\" is 0"),
        ("idefics3", CONFIG, vision, json!({"patch_size": 128}), CONFIG, "whole tokens"),
        ("idefics3", CONFIG, vision, json!({"num_hidden_layers": 3}), WEIGHTS, "is missing"),
        ("idefics3", CONFIG, "", json!({"scale_factor": 3}), CONFIG, "whole tokens"),
        ("idefics3", PROCESSOR, images, json!({"max_image_size": {"longest_edge": 32}}), PROCESSOR, "tiles of 32"),
        ("gemma3", CONFIG, "", json!({"mm_tokens_per_image": 4096}), CONFIG, "whole tokens"),
        ("gemma3", PROCESSOR, images, json!({"resample": 0}), PROCESSOR, "filter 0"),
        ("gemma3", PROCESSOR, images, json!({"do_normalize": false}), PROCESSOR, "do_normalize"),
        ("gemma3", PROCESSOR, images, json!({"image_std": [1, 1]}), PROCESSOR, "image_std"),
        ("qwen2vl", CONFIG, vision, json!({"mlp_ratio": 1e30}), CONFIG, "whole number"),
        ("qwen2vl", CONFIG, vision, json!({"temporal_patch_size": 1}), CONFIG, "temporal_patch_size"),
        ("qwen25vl", CONFIG, vision, json!({"num_heads": 5}), CONFIG, "cannot share"),
        ("qwen25vl", CONFIG, vision, json!({"hidden_size": 1 << 24, "patch_size": 1024}), WEIGHTS, "has the shape"),
        ("qwen3vl", CONFIG, vision, json!({"deepstack_visual_indexes": [0, 4]}), CONFIG, "rising order"),
        ("qwen25omni", CONFIG, "/thinker_config/audio_config", json!({"d_model": 2}), CONFIG, "sinusoidal"),
    ] {
        let folder = checkpoint(name);
        assert_one_line(folder.set_in(file, section, fields).try_projector().unwrap_err(), blamed, expected);
    }
    assert!(!convert::has_projector(checkpoint("gemma3").remove(PROCESSOR).path()));
    assert!(!convert::has_projector(Folder::of("gemma3").write(PREPROCESSOR, "{}").path()));
}
