//! A model's projector is found, imported, counted and removed with it.

use std::fs;
use std::path::{Path, PathBuf};

use chaski_gguf::Gguf;
use chaski_hub::{Hub, Settings, Stage};

use crate::convert::multimodal::files;
use crate::files::write;
use crate::imports::{self, idle};
use crate::world::{World, assert_fails};

fn text(path: PathBuf) -> String {
    fs::read_to_string(path).unwrap()
}

fn kind(projector: &Path) -> String {
    Gguf::open(projector).unwrap().metadata.get::<&str>("clip.projector_type").unwrap().to_owned()
}

fn size(path: &Path) -> u64 {
    path.metadata().unwrap().len()
}

#[test]
fn the_nearest_projector_of_the_best_type_is_taken() {
    for (names, tag, expected) in [
        ("m-Q4_K_M mmproj-m-F32 mmproj-m-Q8_0 mmproj-m-BF16 mmproj-m-f16", "", Some("mmproj-m-f16")),
        ("m-Q4_K_M mmproj-F32 mmproj-Q8_0 mmproj-BF16", "", Some("mmproj-BF16")),
        ("m-Q4_K_M m.mmproj-F32 m.mmproj-Q8_0", "", Some("m.mmproj-Q8_0")),
        ("m-Q4_K_M m-Q8_0 mmproj-m-F16 mmproj-m-Q8_0", ":q8_0", Some("mmproj-m-Q8_0")),
        ("m-Q4_0 mmproj-of-its-base", "", Some("mmproj-of-its-base")),
        ("Q4_0/m-Q4_0 Q8_0/m-Q8_0 mmproj-F16", ":Q8_0", Some("mmproj-F16")),
        ("a/m-Q4_0 a/mmproj-F32 b/m-Q8_0 b/mmproj-F16 mmproj-F16", ":Q4_0", Some("a/mmproj-F32")),
        ("m-2B-Q4_0 m-7B-Q4_0 mmproj-m-2B-F16 mmproj-m-7B-F32", ":7B", Some("mmproj-m-7B-F32")),
        ("text-Q8_0 seeing-Q4_0 mmproj-seeing-F16", ":Q8_0", None),
        ("m-Q4_0", "", None),
    ] {
        let names: Vec<_> = names.split(' ').map(|name| format!("{name}.gguf")).collect();
        let (world, folder) = (World::new(), tempfile::tempdir().unwrap());
        world.server.publish_names("o/r", &Vec::from_iter(names.iter().map(String::as_str)));
        names.iter().for_each(|name| write(&folder.path().join(name), name.as_bytes()));
        for model in [format!("o/r{tag}"), format!("{}{tag}", folder.path().display())] {
            let found = world.hub().projector(&model).unwrap().map(text);
            assert_eq!(found, expected.map(|name| format!("{name}.gguf")), "{names:?}");
            assert!(!world.read(&model).windows(6).any(|word| word == b"mmproj"));
            world.server.take_requests("");
            assert_eq!(idle(&world).projector(&model).unwrap().map(text), found);
            assert_eq!(world.server.take_requests("").len(), 0);
        }
        assert_eq!(world.hub().projector(folder.path().join(&names[0])).unwrap(), None);
    }
}

#[test]
fn a_projector_is_named_without_its_model() {
    let world = World::new();
    world.server.publish_names("o/r", &["m-Q4_0.gguf", "mmproj-F16.gguf", "mmproj-Q8_0.gguf", "x/mmproj-F32.gguf"]);
    for (name, expected) in [
        ("o/r", "mmproj-F16.gguf"),
        ("o/r:q8_0", "mmproj-Q8_0.gguf"),
        ("o/r:Q4_0", "mmproj-F16.gguf"),
        ("https://huggingface.co/o/r/blob/main/x/mmproj-F32.gguf", "x/mmproj-F32.gguf"),
    ] {
        let path = world.hub().resolve_projector(name).unwrap();
        assert_eq!(world.hub().offline(true).resolve_projector(name).unwrap(), path);
        assert_eq!(world.hub().resolve_projector(&path).unwrap(), path);
        assert_eq!(text(path), expected);
    }
    assert_eq!(world.server.take_requests("m-Q4_0").len(), 0);

    world.server.publish("o/seeing", files("qwen3vl"));
    let imported = world.hub().resolve_projector("o/seeing").unwrap();
    assert_eq!(kind(&imported), "qwen3vl_merger");
    assert_eq!(idle(&world).offline(true).resolve_projector("o/seeing").unwrap(), imported);

    world.server.publish("o/text", imports::files("llama"));
    assert_fails(world.hub().resolve_projector("o/text"), &["o/text: has no projector"]);
    assert_eq!(world.server.take_requests("o/text/resolve").len(), 0);
    assert_fails(world.hub().resolve_projector("mmproj.gguf"), &["no such file"]);
}

#[test]
fn a_published_projector_is_pulled_counted_and_removed_with_its_models() {
    let world = World::new();
    let publish = |projector: &str| {
        let files = [("m-Q4_0.gguf", "four"), ("m-Q6_K.gguf", "six"), ("mmproj-F16.gguf", projector)];
        world.server.publish("o/r", files.map(|(name, content)| (name, content.as_bytes().to_vec())));
    };
    let cached = |model| world.hub().offline(true).projector(model).unwrap().map(text);
    publish("old");
    world.hub().pull("o/r:Q4_0").unwrap();
    publish("newer");
    assert_eq!(world.hub().projector("o/r:Q4_0").unwrap().map(text).unwrap(), "old");
    for model in ["o/r:Q4_0", "o/r:Q6_K"] {
        world.hub().pull(model).unwrap();
        assert_eq!(cached(model).unwrap(), "newer");
    }
    assert_eq!(Vec::from_iter(world.hub().list().unwrap().iter().map(|model| model.bytes)), [4 + 5, 3 + 5]);
    assert_eq!(world.hub().remove("o/r:Q4_0").unwrap(), 4 + 3);
    assert_eq!(cached("o/r:Q6_K").unwrap(), "newer");
    assert_eq!(world.hub().remove("o/r:Q6_K").unwrap(), 3 + 5);
    assert!(!world.repo_folder("o/r").exists());
}

#[test]
fn a_model_that_was_cached_without_its_projector_works_offline_and_gains_it_online() {
    let world = World::new();
    world.server.publish_names("o/gguf", &["m-Q4_0.gguf", "mmproj-F16.gguf"]);
    let commit = world.server.publish("o/gemma", files("gemma3"));
    let models = ["o/gguf", "o/gemma"].map(|model| (model, world.hub().resolve(model).unwrap()));
    // A text-only import had no use for this file.
    let processor = world.repo_folder("o/gemma").join("snapshots").join(commit).join("processor_config.json");
    let forget_processor =
        || [processor.canonicalize().unwrap(), processor.clone()].map(|p| fs::remove_file(p).unwrap());
    forget_processor();

    for (model, path) in &models {
        assert_eq!(&idle(&world).offline(true).resolve(model).unwrap(), path);
        assert_eq!(idle(&world).offline(true).projector(model).unwrap(), None);
    }
    world.hub().offline(true).resolve("o/gemma:Q8_0").unwrap();
    world.hub().offline(true).source("o/gemma").unwrap();
    world.server.take_requests("");
    let hub = world.hub().with_progress(|work| assert!(work.stage == Stage::Download || work.name.ends_with("mmproj")));
    assert_eq!(text(hub.projector("o/gguf").unwrap().unwrap()), "mmproj-F16.gguf");
    assert_eq!(kind(&hub.projector("o/gemma").unwrap().unwrap()), "gemma3");
    assert_eq!(world.server.take_requests("").len(), 2);

    forget_processor();
    assert!(chaski_hub::convert::has_projector(&hub.source("o/gemma").unwrap()));
}

#[test]
fn deleted_weights_are_fetched_for_a_projector_only_by_a_pull() {
    let world = World::new();
    world.server.publish("o/r", files("gemma3"));
    world.hub().resolve("o/r").unwrap();
    fs::remove_file(world.hub().source("o/r").unwrap().join("model.safetensors").canonicalize().unwrap()).unwrap();
    assert_eq!(idle(&world).projector("o/r").unwrap(), None);
    world.hub().pull("o/r").unwrap();
    assert_eq!(kind(&idle(&world).projector("o/r").unwrap().unwrap()), "gemma3");
}

#[test]
fn an_imported_projector_serves_every_type_and_follows_its_model() {
    let world = World::new();
    world.server.publish("o/r", files("idefics3"));
    let first = world.hub().projector("o/r:Q8_0").unwrap().unwrap();
    assert_eq!(world.hub().projector("o/r:F16").unwrap().unwrap(), first);
    fs::remove_dir_all(world.repo_folder("o/r")).unwrap();
    assert_eq!(idle(&world).offline(true).projector("o/r:Q8_0").unwrap().unwrap(), first);
    assert_eq!(world.listed(), ["o/r:F16", "o/r:Q8_0"]);
    assert!(world.hub().list().unwrap().iter().all(|model| model.bytes == size(&model.path) + size(&first)));

    world.server.publish("o/r", files("qwen2vl"));
    let model = world.hub().pull("o/r:Q8_0").unwrap();
    let second = idle(&world).projector("o/r:Q8_0").unwrap().unwrap();
    assert_eq!(kind(&second), "qwen2vl_merger");
    assert_eq!(idle(&world).projector("o/r:F16").unwrap().unwrap(), first);
    world.hub().remove("o/r:F16").unwrap();
    assert!(!first.exists());
    let bytes = size(&model) + size(&second);
    assert_eq!(world.hub().remove("o/r:Q8_0").unwrap(), bytes);
}

#[test]
fn a_folders_projector_is_imported_again_only_when_it_changes() {
    let (world, parent) = (World::new(), tempfile::tempdir().unwrap());
    let (folder, processor) = (parent.path().join("m"), parent.path().join("m/processor_config.json"));
    files("qwen25omni").iter().for_each(|(name, content)| write(&folder.join(name), content));
    let first = world.hub().projector(&folder).unwrap().unwrap();
    let model = idle(&world).resolve(&folder).unwrap();
    assert_eq!(idle(&world).resolve_projector(&folder).unwrap(), first);

    write(&processor, br#"{"image_processor": {"resample": 0}}"#);
    assert_eq!(world.hub().projector(&folder).unwrap(), None);
    assert_fails(world.hub().resolve_projector(&folder), &["processor_config.json", "filter 0"]);
    write(&processor, br#"{"image_processor": {"max_pixels": 99999}}"#);
    let second = world.hub().projector(&folder).unwrap().unwrap();
    assert!(second != first && !first.exists() && idle(&world).resolve(&folder).unwrap() == model);

    fs::remove_dir_all(&folder).unwrap();
    assert_eq!(idle(&world).projector(&folder).unwrap().unwrap(), second);
    let bytes = size(&model) + size(&second);
    assert_eq!(world.hub().remove(&folder).unwrap(), bytes);
}

#[test]
#[ignore = "needs huggingface.co, and downloads 520 MB"]
fn a_real_model_is_pulled_with_its_projector() {
    let home = tempfile::tempdir().unwrap();
    let own_cache = Settings::new(home.path()).own_cache;
    let settings = Settings { own_cache, ..Settings::from_variables(|name| std::env::var_os(name)).unwrap() };
    let (hub, model) = (Hub::new(settings).unwrap(), "HuggingFaceTB/SmolVLM-256M-Instruct");
    hub.pull(model).unwrap();
    let projector = Gguf::open(&hub.offline(true).projector(model).unwrap().unwrap()).unwrap();
    // Twelve layers of sixteen tensors; the patches, the positions, the last norm and the connector.
    assert_eq!(projector.tensors().len(), 12 * 16 + 6);
    assert_eq!(projector.metadata.get::<u32>("clip.vision.preproc_image_size").unwrap(), 2048);
}
