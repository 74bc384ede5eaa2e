//! Safetensors repos and folders are imported once.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::UNIX_EPOCH;

use chaski_gguf::{BlockType, Gguf};
use chaski_hub::convert::IMPORT_VERSION;
use chaski_hub::{Hub, Settings, Stage};

use crate::files::{files_in, fixture, write};
use crate::world::{World, assert_fails};

/// A fixture's files, sorted by name.
pub fn files(name: &str) -> Vec<(String, Vec<u8>)> {
    files_in(&fixture(name).join("hf"))
}

fn architecture(path: &Path) -> String {
    Gguf::open(path).unwrap().metadata.get::<&str>("general.architecture").unwrap().to_owned()
}

fn query_type(path: &Path) -> BlockType {
    Gguf::open(path).unwrap().tensor("blk.0.attn_q.weight").unwrap().block_type()
}

/// A hub that must find everything ready.
pub fn idle(world: &World) -> Hub {
    world.hub().with_progress(|progress| panic!("needless work: {progress:?}"))
}

#[test]
fn a_repo_is_imported_once_and_outlives_its_safetensors() {
    let world = World::new();
    let others = [
        "README.md",
        "pytorch_model.bin",
        "onnx/config.json",
        "consolidated.safetensors",
        "original/model.safetensors",
        "original/config.json",
    ];
    world.server.publish("o/r", [files("llama"), others.map(|name| (name.to_owned(), vec![0])).to_vec()].concat());
    let imported = Arc::new(AtomicBool::new(false));
    let seen = imported.clone();
    let hub = world.hub().with_progress(move |p| _ = seen.fetch_or(p.stage == Stage::Import, Ordering::Relaxed));
    let path = hub.resolve("o/r:q8_0").unwrap();
    assert!(imported.load(Ordering::Relaxed) && query_type(&path) == BlockType::Q8_0);
    assert_eq!(world.server.take_requests("/resolve/").len(), files("llama").len());

    assert_eq!(query_type(&hub.resolve("o/r:F16").unwrap()), BlockType::F16);
    assert!(hub.source("o/r").unwrap().join("model.safetensors").is_file());
    assert_eq!(world.listed(), ["o/r", "o/r:F16", "o/r:Q8_0"]);
    hub.remove("o/r:f16").unwrap();
    assert_eq!(world.listed(), ["o/r", "o/r:Q8_0"]);
    fs::remove_dir_all(world.repo_folder("o/r")).unwrap();
    assert_eq!(idle(&world).resolve("o/r:Q8_0").unwrap(), path);
    assert_eq!(world.server.take_requests("").len(), 0);
    assert_eq!(idle(&world).pull("o/r:Q8_0").unwrap(), path);

    world.server.publish("o/r", files("qwen2"));
    assert_eq!(architecture(&hub.pull("o/r:Q8_0").unwrap()), "qwen2");
    assert!(!path.exists());
    hub.remove("o/r").unwrap();
    assert!(world.listed().is_empty());
}

#[test]
fn what_cannot_be_imported_costs_no_weights() {
    let world = World::new();
    let mut files = files("llama");
    files[0] = ("config.json".to_owned(), br#"{"architectures":["OtherForCausalLM"],"model_type":"other"}"#.to_vec());
    world.server.publish("o/r", files);
    assert_fails(world.hub().resolve("o/r:IQ4_XS"), &["cannot import as IQ4_XS", "Q4_K_M"]);
    assert_fails(world.hub().resolve("o/r"), &["config.json"]);
    assert_eq!(world.server.take_requests(".safetensors").len(), 0);
}

#[test]
fn a_snapshot_that_another_program_filled_partly_is_completed() {
    let world = World::new();
    let commit = world.server.publish("o/r", files("llama"));
    let (late, early): (Vec<_>, Vec<_>) =
        files("llama").into_iter().partition(|(name, _)| name.starts_with("generation"));
    world.cache_elsewhere("o/r", &commit, &early[..1]);
    assert_fails(world.hub().offline(true).resolve("o/r"), &["not in the cache"]);
    world.cache_elsewhere("o/r", &commit, &early);
    let provisional = world.hub().offline(true).resolve("o/r").unwrap();
    assert_eq!(architecture(&provisional), "llama");

    assert_ne!(world.hub().resolve("o/r").unwrap(), provisional);
    let downloads = world.server.take_requests("/resolve/");
    assert!(downloads.len() == 1 && downloads[0].path.ends_with(&late[0].0), "{downloads:?}");
}

#[test]
fn an_older_importers_file_serves_until_it_can_be_made_again() {
    let world = World::new();
    world.server.publish("o/r", files("llama"));
    let path = world.hub().resolve("o/r").unwrap();
    let old_name = path.file_name().unwrap().to_str().unwrap().replace(&format!(".v{IMPORT_VERSION}."), ".v0.");
    let old = path.with_file_name(old_name);
    fs::rename(&path, &old).unwrap();
    fs::remove_dir_all(world.repo_folder("o/r")).unwrap();
    assert_eq!(world.hub().offline(true).resolve("o/r").unwrap(), old);
    assert_eq!(world.hub().resolve("o/r").unwrap(), path);
    assert!(!old.exists());
}

#[test]
fn a_folder_is_imported_again_only_when_it_changes() {
    let (world, parent) = (World::new(), tempfile::tempdir().unwrap());
    let folder = parent.path().join("mon modèle");
    let fill = |model| files(model).iter().for_each(|(name, content)| write(&folder.join(name), content));
    fill("llama");
    let model = format!("{}:q8_0", folder.display());
    let first = world.hub().resolve(&model).unwrap();
    assert!(first.starts_with(world.home.path()) && query_type(&first) == BlockType::Q8_0);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), files("llama").len());
    assert_eq!(world.hub().source(&folder).unwrap(), folder);
    write(&folder.join("notes.txt"), b"no part of the model");
    assert_eq!(idle(&world).resolve(format!("{}/../mon modèle/:Q8_0", folder.display())).unwrap(), first);

    // Training further leaves the sizes as they were.
    File::options().write(true).open(folder.join("model.safetensors")).unwrap().set_modified(UNIX_EPOCH).unwrap();
    assert_ne!(world.hub().resolve(&model).unwrap(), first);
    fill("qwen2");
    let last = world.hub().resolve(&model).unwrap();
    assert!(architecture(&last) == "qwen2" && !first.exists());

    fs::remove_file(folder.join("model.safetensors")).unwrap();
    assert_eq!(world.hub().resolve(&model).unwrap(), last);
    fs::remove_dir_all(&folder).unwrap();
    let [name] = &world.listed()[..] else { panic!("one import is left") };
    assert_eq!(world.hub().resolve(name).unwrap(), last);
    let bytes = last.metadata().unwrap().len();
    assert_eq!(world.hub().remove(name).unwrap(), bytes);
    assert_eq!(world.server.take_requests("").len(), 0);
}

#[test]
fn an_index_left_beside_unsharded_weights_is_passed_over() {
    let world = World::new();
    let index = br#"{"weight_map": {"lm_head.weight": "model-00002-of-00002.safetensors"}}"#.to_vec();
    world.server.publish("o/r", [files("llama"), vec![("model.safetensors.index.json".to_owned(), index)]].concat());
    assert_eq!(architecture(&world.hub().resolve("o/r").unwrap()), "llama");
}

#[test]
fn an_import_clears_up_after_killed_ones_but_not_running_ones() {
    let world = World::new();
    let import = |model: &str| world.hub().resolve(fixture(model).join("hf")).unwrap();
    let (killed, running) = (import("llama"), import("qwen2"));
    let [dead, alive] = [&killed, &running].map(|import| import.with_file_name("chaski-abcdef.partial"));
    [&dead, &alive].into_iter().for_each(|partial| write(partial, b"GGUF"));
    let lock = File::open(&alive).unwrap();
    lock.lock().unwrap();
    import("qwen3");
    assert!(killed.exists() && !dead.exists() && alive.exists());
}

#[test]
fn an_outdated_import_that_could_not_be_removed_is_passed_over_and_goes_later() {
    let world = World::new();
    world.server.publish("o/r", files("llama"));
    let path = world.hub().resolve("o/r:Q8_0").unwrap();
    let outdated =
        ["0", "f"].map(|digit| path.with_file_name(format!("Q8_0.v{IMPORT_VERSION}.{}.gguf", digit.repeat(40))));
    outdated.iter().for_each(|path| File::create(path).unwrap().set_modified(UNIX_EPOCH).unwrap());
    assert_eq!(world.hub().resolve("o/r:Q8_0").unwrap(), path);
    idle(&world).pull("o/r:Q8_0").unwrap();
    assert!(outdated.iter().all(|path| !path.exists()));
}

#[test]
#[ignore = "needs huggingface.co, and downloads 270 MB"]
fn a_real_model_is_pulled_and_then_starts_offline() {
    let home = tempfile::tempdir().unwrap();
    let Settings { hub_cache, own_cache, .. } = Settings::new(home.path());
    let settings =
        Settings { hub_cache, own_cache, ..Settings::from_variables(|name| std::env::var_os(name)).unwrap() };
    let (hub, model) = (Hub::new(settings).unwrap(), "HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0");
    let path = hub.pull(model).unwrap();
    assert!(architecture(&path) == "llama" && query_type(&path) == BlockType::Q8_0);
    // Thirty layers of nine tensors, the embedding and the last norm.
    assert_eq!(Gguf::open(&path).unwrap().tensors().len(), 30 * 9 + 2);
    assert_eq!(hub.offline(true).resolve(model).unwrap(), path);
}
