//! An adapter is found in a folder, a repo or at a URL, and PEFT's files are imported once.

use std::fs;
use std::path::{Path, PathBuf};

use chaski_gguf::Gguf;
use chaski_hub::{Hub, Result};
use safetensors::SafeTensors;

use crate::files::{files_in, fixture, write};
use crate::imports::{files, idle};
use crate::world::{World, assert_fails};

/// The fixture's PEFT files under a prefix, with this alpha.
fn peft(prefix: &str, alpha: u32) -> Vec<(String, Vec<u8>)> {
    let mut files = files_in(&fixture("llama-lora/adapter"));
    let config = str::from_utf8(&files[0].1).unwrap();
    files[0].1 = config.replace("\"lora_alpha\": 16", &format!("\"lora_alpha\": {alpha}")).into();
    files.into_iter().map(|(name, content)| (format!("{prefix}{name}"), content)).collect()
}

fn resolve(hub: Hub, name: impl AsRef<Path>) -> Result<PathBuf> {
    hub.resolve_adapter(name.as_ref(), &fixture("llama/model.gguf"))
}

fn alpha(path: &Path) -> f32 {
    Gguf::open(path).unwrap().metadata.get("adapter.lora.alpha").unwrap()
}

#[test]
fn a_folder_is_imported_again_only_when_it_changes_or_its_model_does() {
    let (world, parent) = (World::new(), tempfile::tempdir().unwrap());
    let folder = parent.path().join("mon adaptateur");
    let fill = |alpha| peft("", alpha).iter().for_each(|(name, content)| write(&folder.join(name), content));
    fill(16);
    let first = resolve(world.hub(), &folder).unwrap();
    assert!(first.starts_with(world.home.path()) && alpha(&first) == 16.0);
    let other = world.hub().resolve_adapter(&folder, &fixture("qwen3/model.gguf")).unwrap();
    assert_eq!(Gguf::open(&other).unwrap().metadata.get::<&str>("general.architecture").unwrap(), "qwen3");
    for name in [folder.clone(), folder.join("adapter_model.safetensors"), world.listed().remove(0).into()] {
        assert_eq!(resolve(idle(&world), name).unwrap(), first);
    }
    assert_fails(world.hub().resolve(&folder), &["an adapter, not a model", "--lora"]);

    fill(4);
    assert!(alpha(&resolve(world.hub(), &folder).unwrap()) == 4.0 && !first.exists() && !other.exists());
    fs::remove_dir_all(&folder).unwrap();
    assert_fails(resolve(world.hub(), &folder), &["no such file or folder"]);
    world.hub().remove(&folder).unwrap();
    assert!(world.listed().is_empty());
}

#[test]
fn a_file_that_keeps_its_size_and_time_is_still_seen_to_change() {
    let (world, folder) = (World::new(), tempfile::tempdir().unwrap());
    let import = |last_byte| {
        for (name, mut content) in peft("", 16) {
            if name.ends_with(".safetensors") {
                *content.last_mut().unwrap() = last_byte;
            }
            let path = folder.path().join(name);
            write(&path, &content);
            fs::File::options().write(true).open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        }
        fs::read(resolve(world.hub(), folder.path()).unwrap()).unwrap()
    };
    assert!(import(0) != import(1));
}

#[test]
fn a_cached_import_is_checked_against_each_model() {
    let (world, folder) = (World::new(), tempfile::tempdir().unwrap());
    let (config, weights) =
        (folder.path().join("adapter_config.json"), folder.path().join("adapter_model.safetensors"));
    let [own_config, own_weights] = <[_; 2]>::try_from(peft("", 16)).unwrap().map(|(_, content)| content);
    let base = fs::read(fixture("llama/hf/model.safetensors")).unwrap();
    let mut tensors = SafeTensors::deserialize(&own_weights).unwrap().tensors();
    let name = "model.embed_tokens.weight";
    tensors.push((name.to_owned(), SafeTensors::deserialize(&base).unwrap().tensor(name).unwrap()));
    write(&config, &own_config);
    write(&weights, &safetensors::serialize(tensors, None).unwrap());
    resolve(world.hub(), folder.path()).unwrap();
    assert_fails(world.hub().resolve_adapter(folder.path(), &fixture("llama-yarn/model.gguf")), &["embed_tokens"]);
}

#[test]
fn a_repo_is_fetched_once_and_pulled_like_a_model() {
    let world = World::new();
    let others = ["optimizer.pt", "merged.Q8_0.gguf"].map(|name| (name.to_owned(), vec![0]));
    world.server.publish("o/r", [peft("", 16), peft("checkpoint-5/", 2), others.to_vec()].concat());
    let names = ["o/r", "https://huggingface.co/o/r/tree/main/checkpoint-5"];
    let paths = names.map(|name| resolve(world.hub(), name).unwrap());
    assert_eq!(paths.each_ref().map(|path| alpha(path)), [16.0, 2.0]);
    assert!(world.server.take_requests("/resolve/").iter().all(|request| request.path.contains("adapter_")));
    assert_eq!(["o/r", "o/r:checkpoint-5"].map(|name| resolve(idle(&world), name).unwrap()), paths);
    assert!(world.server.take_requests("").is_empty());

    world.server.publish("o/r", peft("", 4));
    world.hub().pull("o/r").unwrap();
    assert!(alpha(&resolve(world.hub().offline(true), "o/r").unwrap()) == 4.0 && !paths[0].exists());
    assert_fails(world.hub().resolve("o/r"), &["an adapter, not a model"]);
}

#[test]
fn a_snapshot_that_another_program_filled_serves_offline() {
    let world = World::new();
    assert_fails(resolve(world.hub().offline(true), "o/r"), &["not in the cache"]);
    world.cache_elsewhere("o/r", &"a".repeat(40), &peft("", 16));
    assert_eq!(alpha(&resolve(world.hub().offline(true), "o/r").unwrap()), 16.0);
}

#[test]
fn a_gguf_adapter_is_taken_as_it_is() {
    let (world, path) = (World::new(), fixture("llama-lora/adapter.gguf"));
    let bytes = fs::read(&path).unwrap();
    world.server.publish("o/r", [("tuned-lora-f16.gguf", bytes.clone())]);
    world.server.state().files.insert("/tuned.gguf".to_owned(), bytes.clone());
    for name in [path, fixture("llama-lora"), "o/r".into(), format!("{}/tuned.gguf", world.server.url).into()] {
        assert!(fs::read(resolve(world.hub(), &name).unwrap()).unwrap() == bytes, "{name:?}");
    }
}

#[test]
fn what_is_no_usable_adapter_costs_no_weights() {
    let world = World::new();
    world.server.publish("o/model", files("llama"));
    assert_fails(resolve(world.hub(), "o/model"), &["o/model", "holds no adapter"]);
    assert_fails(resolve(world.hub(), fixture("llama/hf")), &["holds no adapter"]);
    let mut dora = peft("", 16);
    dora[0].1 = br#"{"peft_type": "LORA", "use_dora": true}"#.to_vec();
    world.server.publish("o/dora", dora);
    assert_fails(resolve(world.hub(), "o/dora"), &["DoRA"]);
    assert!(world.server.take_requests(".safetensors").is_empty());
}
