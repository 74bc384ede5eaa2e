//! The shared cache: its layout, revisions, other programs' files, listing and removal.

use std::{fs, thread};

use chaski_hub::{Hub, Settings};
use serde_json::json;

use crate::files::{git_hash, noise, sha256, write};
use crate::server::Fault;
use crate::world::{World, assert_fails};

#[test]
#[cfg(unix)]
fn the_layout_is_that_of_huggingface_hub() {
    let world = World::new();
    let commit = world.server.publish("o/r", [("sub/m-Q4_0.gguf", b"abc".to_vec())]);
    let (path, repo) = (world.hub().resolve("o/r").unwrap(), world.repo_folder("o/r"));
    // The SHA-256 of "abc", from FIPS 180.
    let blob = "blobs/ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!(path, repo.join(format!("snapshots/{commit}/sub/m-Q4_0.gguf")));
    assert_eq!(fs::read_link(path).unwrap().to_str().unwrap(), format!("../../../{blob}"));
    assert_eq!(fs::read(repo.join(blob)).unwrap(), b"abc");
    assert_eq!(fs::read_dir(repo.join("blobs")).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(repo.join("refs/main")).unwrap(), commit);
}

#[test]
fn without_links_a_file_lies_in_its_snapshot_and_other_snapshots_keep_theirs() {
    let world = World::new();
    let files = [("m-Q4_0.gguf", noise(1, 10)), ("m-Q8_0.gguf", noise(2, 10))];
    world.server.publish("o/r", files.clone());
    let earlier = world.hub().resolve("o/r:Q4_0").unwrap();
    world.server.publish("o/r", files);
    let hub = Hub::new(Settings { may_link: false, ..world.settings() }).unwrap();
    for (model, seed) in [("o/r:Q4_0", 1), ("o/r:Q8_0", 2)] {
        let path = hub.pull(model).unwrap();
        assert!(!path.is_symlink() && fs::read(path).unwrap() == noise(seed, 10));
    }
    assert_eq!(fs::read(earlier).unwrap(), noise(1, 10));
    assert!(!world.repo_folder("o/r").join("blobs").join(sha256(&noise(2, 10))).exists());
}

#[test]
fn only_pull_looks_for_a_newer_revision() {
    let world = World::new();
    let old = world.server.publish("o/r", [("m-Q4_0.gguf", noise(1, 100))]);
    assert_fails(world.hub().offline(true).resolve("o/r"), &["o/r: not in the cache", "HF_HUB_OFFLINE"]);
    let offline_by_environment = Hub::new(Settings { offline: true, ..world.settings() }).unwrap();
    assert_fails(offline_by_environment.offline(false).pull("o/r"), &["HF_HUB_OFFLINE"]);
    assert_eq!(world.server.take_requests("").len(), 0);
    world.read("o/r");

    world.server.publish("o/r", [("m-Q4_0.gguf", noise(2, 100))]);
    world.server.fail("/resolve/", vec![Fault::HangUp; 6]);
    assert_fails(world.hub().pull("o/r"), &["m-Q4_0.gguf"]);
    world.server.take_requests("");
    assert_eq!(world.read("o/r"), noise(1, 100));
    assert_eq!(world.server.take_requests("").len(), 0);

    world.hub().pull("o/r").unwrap();
    assert_eq!(world.read("o/r"), noise(2, 100));
    assert_eq!(world.listed(), ["o/r:Q4_0".to_owned(), format!("o/r@{old}:Q4_0")]);
    assert_eq!(world.hub().remove(format!("o/r@{old}:Q4_0")).unwrap(), 100);
    assert_eq!(world.listed(), ["o/r:Q4_0"]);
}

#[test]
fn pulling_one_type_keeps_the_others_usable_offline() {
    let world = World::new();
    let files = |seed| [("m-Q4_0.gguf", noise(1, 10)), ("m-Q6_K.gguf", noise(seed, 20)), ("m-Q8_0.gguf", noise(3, 30))];
    world.server.publish("o/r", files(1));
    world.read("o/r:Q6_K");
    world.read("o/r:Q8_0");
    world.server.publish("o/r", files(2));
    world.hub().pull("o/r:Q4_0").unwrap();
    let offline = world.hub().offline(true);
    assert_eq!(fs::read(offline.resolve("o/r:Q6_K").unwrap()).unwrap(), noise(1, 20));
    assert_eq!(fs::read(offline.resolve("o/r:Q8_0").unwrap()).unwrap(), noise(3, 30));
}

#[test]
fn another_programs_files_are_used_and_completed() {
    let world = World::new();
    let names = ["m-Q4_0.gguf", "m-Q8_0-00001-of-00002.gguf", "m-Q8_0-00002-of-00002.gguf"];
    let files = names.map(|name| (name.to_owned(), name.as_bytes().to_vec()));
    let commit = world.server.publish("o/r", files.clone());
    world.cache_elsewhere("o/r", &commit, &files[..2]);
    assert_eq!(world.listed(), ["o/r:Q4_0"]);
    assert_eq!(world.read("o/r:Q4_0"), files[0].1);
    assert_eq!(world.server.take_requests("").len(), 0);

    assert_fails(world.hub().offline(true).resolve("o/r:Q8_0"), &["not in the cache"]);
    world.read("o/r:Q8_0");
    let downloads = world.server.take_requests("/resolve/");
    assert!(downloads.len() == 1 && downloads[0].path.ends_with(names[2]), "{downloads:?}");
}

#[test]
fn another_programs_listing_tells_whether_a_file_is_whole() {
    let world = World::new();
    let content = noise(1, 100);
    let commit = world.server.publish("o/r", [("m.gguf", content.clone())]);
    let file = json!({ "size": 100, "blob_id": git_hash(b""), "lfs_sha256": sha256(&content), "lfs_size": 100 });
    let listing = json!({ "format_version": 1, "files": { "m.gguf": file } }).to_string();
    write(&world.repo_folder("o/r").join(format!("trees/{commit}.json")), listing.as_bytes());
    world.cache_elsewhere("o/r", &commit, &[("m.gguf".to_owned(), content[..50].to_vec())]);
    assert_fails(world.hub().offline(true).resolve("o/r"), &["not in the cache"]);
    assert_eq!(world.read("o/r"), content);
    assert_eq!(world.server.take_requests("/tree/").len(), 0);
}

#[test]
fn racing_downloads_fetch_a_file_once() {
    let world = World::new();
    let content = noise(1, 2 << 20);
    world.server.publish("o/r", [("m.gguf", content.clone())]);
    // File locks belong to an open file, so threads contend for them just as processes do.
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert!(world.read("o/r") == content));
        }
    });
    assert_eq!(world.server.take_requests("/resolve/").len(), 1);
}

#[test]
fn listed_names_resolve_and_remove() {
    let world = World::new();
    let split = ["m-F16-00001-of-00002.gguf", "m-F16-00002-of-00002.gguf"];
    world.server.publish("o/r", [(split[0], noise(1, 10)), (split[1], noise(2, 20)), ("m-Q4_0.gguf", noise(3, 5))]);
    world.server.publish("o/r.gguf", [("model.gguf", noise(4, 7))]);
    for model in ["o/r:f16", "o/r", "hf.co/o/r.gguf"] {
        world.read(model);
    }
    let hub = world.hub().offline(true);
    let models = hub.list().unwrap();
    let sizes: Vec<_> = models.iter().map(|model| (model.name.as_str(), model.bytes)).collect();
    assert_eq!(sizes, [("hf.co/o/r.gguf:model.gguf", 7), ("o/r:F16", 30), ("o/r:Q4_0", 5)]);
    for (index, model) in models.iter().enumerate() {
        assert_eq!(hub.resolve(&model.name).unwrap(), model.path);
        assert_eq!(hub.remove(&model.name).unwrap(), model.bytes);
        assert_eq!(hub.list().unwrap(), models[index + 1..]);
        assert_fails(hub.remove(&model.name), &["not in the cache"]);
    }
    assert!(!world.repo_folder("o/r").exists());
}

#[test]
#[cfg(unix)]
fn removal_spares_shared_blobs_and_whatever_links_point_to() {
    let world = World::new();
    world.server.publish("o/r", [("a-Q4_0.gguf", noise(1, 10)), ("a-Q8_0.gguf", noise(1, 10))]);
    world.read("o/r:Q4_0");
    let kept = world.hub().resolve("o/r:Q8_0").unwrap();
    assert_eq!(world.hub().remove("o/r:Q4_0").unwrap(), 0);
    assert_eq!(fs::read(&kept).unwrap(), noise(1, 10));

    let own = world.home.path().join("mine/a-Q4_0.gguf");
    write(&own, b"mine");
    std::os::unix::fs::symlink(&own, kept.with_file_name("a-Q4_0.gguf")).unwrap();
    std::os::unix::fs::symlink(own.parent().unwrap(), kept.with_file_name("folder")).unwrap();
    world.hub().remove("o/r:Q4_0").unwrap();
    world.hub().remove("o/r").unwrap();
    assert!(own.is_file() && !world.repo_folder("o/r").exists());
}
