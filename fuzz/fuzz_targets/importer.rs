//! Hugging Face folders: models, projectors and PEFT adapters.

#![no_main]

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use chaski_fuzz::fixtures::{self, FILES};
use chaski_fuzz::{case, count, fields, input, items, patch, text};
use chaski_gguf::Gguf;
use chaski_hub::convert::{self, Base, Quantization};
use serde_json::{Map, Value, json};

chaski_fuzz::target!(seeds, ["hub/src/convert"], check);

const MAX_WEIGHT_BYTES: usize = 4 << 20;
/// Few fixtures have these, but the importer looks for them.
const RARE_FILES: [&str; 5] = [
    "added_tokens.json",
    "special_tokens_map.json",
    "chat_template.json",
    "modules.json",
    "model.safetensors.index.json",
];

/// Each folder makes two seeds: one for its model, and one for its tokenizer.
fn seeds() -> Vec<Vec<u8>> {
    let configs = FILES.keys().filter(|name| !name.contains("Pooling"));
    let folders =
        configs.filter_map(|name| name.strip_suffix("/config.json").or(name.strip_suffix("/adapter_config.json")));
    let mut seeds = Vec::new();
    for folder in folders {
        let contents = |is_wanted: fn(&str) -> bool| {
            let small = files(folder).filter(|(name, bytes)| is_wanted(name) && bytes.len() < 30_000);
            Value::from_iter(
                small.filter_map(|(name, bytes)| Some((name, serde_json::from_slice::<Value>(bytes).ok()?))),
            )
        };
        let mut tokenizer = contents(|name| name.contains("token"));
        tokenizer["added_tokens.json"] = json!({});
        tokenizer["special_tokens_map.json"] = json!({"additional_special_tokens": []});
        let binary = files(folder).filter(|(name, _)| name.ends_with(".model") || name.ends_with(".safetensors"));
        let patches = Value::from_iter(binary.map(|(name, bytes)| (name, json!([[40, bytes[40]]]))));
        let model = contents(|name| !name.contains("token"));
        seeds.push(json!({"folder": folder, "files": model, "tensors": tensors(folder), "quantization": 8}));
        seeds.push(json!({"folder": folder, "files": tokenizer, "patches": patches}));
    }
    seeds.into_iter().map(input).collect()
}

fn files(folder: &str) -> impl Iterator<Item = (&'static str, &'static [u8])> {
    FILES.iter().filter_map(move |(name, bytes)| Some((name.strip_prefix(folder)?.strip_prefix('/')?, &bytes[..])))
}

fn weights_name(folder: &str) -> &'static str {
    if folder.contains("adapter") { "adapter_model.safetensors" } else { "model.safetensors" }
}

/// The types and shapes of a fixture's weights. Those of a multimodal one are only described.
fn tensors(folder: &str) -> Value {
    let Some(file) = FILES.get(&format!("{folder}/{}", weights_name(folder))) else {
        let description = FILES.get(&folder.replace("/hf", "/import.json"));
        let description = description.map_or(Value::Null, |bytes| serde_json::from_slice(bytes).unwrap());
        return fields(&description["shapes"])
            .map(|(name, shape)| (name, json!({"dtype": "BF16", "shape": shape})))
            .collect();
    };
    let (len, rest) = file.split_first_chunk().unwrap();
    let header: Value = serde_json::from_slice(&rest[..u64::from_le_bytes(*len) as usize]).unwrap();
    let tensors = fields(&header).filter(|(name, _)| *name != "__metadata__");
    tensors.map(|(name, info)| (name, json!({"dtype": info["dtype"], "shape": info["shape"]}))).collect()
}

fn safetensors(tensors: &Value) -> Option<Vec<u8>> {
    let (mut header, mut end) = (Map::new(), 0);
    for (name, info) in fields(tensors) {
        let dtype = text(&info["dtype"]);
        let size: usize =
            [("64", 8), ("32", 4), ("16", 2)].iter().find(|(bits, _)| dtype.ends_with(bits)).map_or(1, |found| found.1);
        let len = items(&info["shape"]).iter().map(count).try_fold(size, usize::checked_mul)?;
        let offsets = [end, len.checked_add(end).filter(|&end| end <= MAX_WEIGHT_BYTES)?];
        header.insert(name.clone(), json!({"dtype": dtype, "shape": info["shape"], "data_offsets": offsets}));
        end = offsets[1];
    }
    let header = input(header.into());
    Some([&(header.len() as u64).to_le_bytes()[..], &header, &vec![0x3c; end]].concat())
}

/// A case's files replace the fixture's, and null removes one.
fn write_folder(case: &Value, target: &Path) -> Option<()> {
    let folder = text(&case["folder"]);
    let weights = weights_name(folder);
    for name in BTreeSet::from_iter(files(folder).map(|(name, _)| name).chain(RARE_FILES).chain([weights])) {
        let mut bytes = match (case["files"].get(name), FILES.get(&format!("{folder}/{name}"))) {
            (Some(Value::Null), _) => continue,
            (Some(Value::String(text)), _) => text.clone().into_bytes(),
            (Some(json), _) => input(json.clone()),
            _ if name == weights && case["tensors"].is_object() => safetensors(&case["tensors"])?,
            (None, Some(bytes)) => bytes.to_vec(),
            (None, None) if name == weights => safetensors(&tensors(folder))?,
            (None, None) => continue,
        };
        patch(&mut bytes, &case["patches"][name]);
        fs::create_dir_all(target.join(name).parent()?).unwrap();
        fs::write(target.join(name), bytes).unwrap();
    }
    Some(())
}

fn check(input: &[u8]) {
    let Some(case) = case(input) else { return };
    let name = text(&case["folder"]);
    let scratch = tempfile::tempdir().unwrap();
    let (folder, target) = (scratch.path().join("folder"), scratch.path().join("out.gguf"));
    let is_fixture =
        ["config", "adapter_config"].iter().any(|config| FILES.contains_key(&format!("{name}/{config}.json")));
    if !is_fixture || write_folder(&case, &folder).is_none() {
        return;
    }
    // The file appears only if all went well, and it can then be read.
    let check_outcome = |outcome: convert::Result<()>| {
        assert_eq!(target.exists(), outcome.is_ok());
        if outcome.is_ok() {
            let gguf = Gguf::open(&target).unwrap();
            _ = (chaski_models::Model::new(&gguf), chaski_text::Tokenizer::new(&gguf.metadata));
            fs::remove_file(&target).unwrap();
        }
    };
    if name.contains("adapter") {
        let expected = FILES.get(&format!("{name}/expected.json"));
        let expected = expected.map_or(json!({"base": "text/llama"}), |bytes| serde_json::from_slice(bytes).unwrap());
        let base =
            Base::of(&fixtures::path(&format!("tests/fixtures/{}/model.gguf", text(&expected["base"])))).unwrap();
        return check_outcome(convert::convert_adapter(&folder, &base, &target, &|_, _| {}));
    }
    let quantization = case.get("quantization").and_then(|index| Quantization::ALL.get(count(index))).copied();
    check_outcome(convert::convert(&folder, &target, quantization, &|_, _| {}));
    if convert::has_projector(&folder) {
        check_outcome(convert::convert_projector(&folder, &target, &|_, _| {}));
    }
}
