//! Downloads from a hub that breaks off, refuses or answers nonsense.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use chaski_hub::{Hub, Settings, Stage};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::files::{git_hash, noise, sha256, write};
use crate::server::{Fault, Reply};
use crate::world::{World, assert_fails};

pub fn content() -> Vec<u8> {
    noise(0, 10_000)
}

pub fn world() -> World {
    let world = World::new();
    world.server.publish("o/r", [("m.gguf", content())]);
    world
}

fn partial_file(world: &World) -> PathBuf {
    world.repo_folder("o/r").join(format!("blobs/{}.incomplete", sha256(&content())))
}

fn status(code: u16) -> Fault {
    Fault::Answer(Reply::new(code, ""))
}

#[test]
fn a_download_cut_off_midway_never_counts_as_whole_and_resumes() {
    let world = world();
    world.server.fail("/resolve/", [vec![Fault::Cut(4000)], vec![Fault::HangUp; 20]].concat());
    assert_fails(world.hub().resolve("o/r"), &["o/r (m.gguf)", "again to resume"]);
    assert_eq!(world.server.take_requests("/resolve/").len(), 6);
    assert_fails(world.hub().offline(true).resolve("o/r"), &["not in the cache"]);
    assert!(world.listed().is_empty());

    world.server.mend();
    let reports = Arc::new(Mutex::new(Vec::new()));
    let sink = reports.clone();
    let hub = world.hub().with_progress(move |progress| {
        assert_eq!((progress.stage, progress.name, progress.total), (Stage::Download, "m.gguf", 10_000));
        sink.lock().unwrap().push(progress.done);
    });
    assert_eq!(fs::read(hub.resolve("o/r").unwrap()).unwrap(), content());
    assert_eq!(world.server.take_ranges("/resolve/"), ["bytes=4000-"]);
    let reports = reports.lock().unwrap();
    assert_eq!((reports[0], reports[reports.len() - 1]), (4000, 10_000));
}

#[test]
fn cuts_do_not_count_while_the_download_advances() {
    let world = world();
    world.server.fail("/resolve/", vec![Fault::Cut(500); 20]);
    assert_eq!(world.read("o/r"), content());
    assert_eq!(world.server.take_requests("/resolve/").len(), 20);
}

#[test]
fn a_stalled_server_is_given_up_on() {
    let world = world();
    world.server.fail("/resolve/", [Fault::Stall(3000)]);
    let hub = Hub::new(Settings { stall_timeout: Duration::from_millis(500), ..world.settings() }).unwrap();
    assert_eq!(fs::read(hub.resolve("o/r").unwrap()).unwrap(), content());
    assert_eq!(world.server.take_ranges("/resolve/").last().unwrap(), "bytes=3000-");
}

#[test]
fn a_busy_hub_is_retried_a_bounded_number_of_times() {
    let world = world();
    world.server.fail("/revision/", vec![status(429); 6]);
    assert_fails(world.hub().resolve("o/r"), &["o/r", "429", "wait"]);
    assert_eq!(world.server.take_requests("").len(), 6);
    world.server.fail("/revision/", [status(503), Fault::HangUp]);
    world.server.fail("/tree/", [Fault::Cut(10), status(500)]);
    assert_eq!(world.read("o/r"), content());
}

#[test]
fn wrong_bytes_are_discarded() {
    let world = world();
    world.server.fail("/resolve/", [Fault::Answer(Reply::new(200, noise(9, 10_000)))]);
    assert_fails(world.hub().resolve("o/r"), &["m.gguf", "wrong SHA-256"]);
    assert!(!partial_file(&world).exists());
    world.server.fail("/resolve/", [Fault::Answer(Reply::new(200, "<html>Sign in</html>"))]);
    assert_fails(world.hub().resolve("o/r"), &["m.gguf", "sign-in page"]);
    assert!(world.listed().is_empty());
}

#[test]
fn any_partial_file_from_an_earlier_run_ends_well() {
    for (left, ranges) in [(noise(9, 500), &["bytes=500-", ""][..]), (noise(0, 10_001), &[""]), (content(), &[])] {
        let world = world();
        write(&partial_file(&world), &left);
        assert_eq!(world.read("o/r"), content());
        assert_eq!(world.server.take_ranges("/resolve/"), ranges);
    }
}

#[test]
fn refusals_name_the_way_out() {
    let world = world();
    assert_fails(world.hub().resolve("o/misspelt"), &["o/misspelt: no such repo", "spelling", "HF_TOKEN"]);
    assert_fails(world.hub().resolve("o/r@v9"), &["o/r@v9", "no such branch"]);
    assert_eq!(fs::read_dir(world.home.path()).unwrap().count(), 0);
    let starred = json!([{ "type": "file", "path": "m.gguf", "size": 1, "lfs": { "oid": "*".repeat(64) } }]);
    let bad_token = "Invalid credentials in Authorization header";
    for (route, reply, phrase) in [
        ("/revision/", Reply::new(404, "").header("X-Error-Code", "RepoNotFound"), "no such repo"),
        ("/revision/", Reply::new(401, "").header("X-Error-Message", bad_token), "rejected the token"),
        ("/revision/", Reply::new(401, ""), "gated or private repo needs HF_TOKEN"),
        ("/revision/", Reply::new(403, ""), "403 Forbidden"),
        ("/revision/", Reply::new(403, "").header("X-Error-Message", "It is disabled."), "(\"It is disabled.\")"),
        ("/revision/", Reply::new(200, "<html>Sign in</html>"), "sign-in page"),
        ("/tree/", Reply::new(200, starred.to_string()), "gated"),
        ("/resolve/", Reply::new(401, "").header("X-Error-Code", "GatedRepo"), "gated"),
    ] {
        world.server.fail(route, [Fault::Answer(reply)]);
        assert_fails(world.hub().resolve("o/r"), &["o/r", phrase]);
    }
}

#[test]
fn names_and_hashes_from_the_server_stay_inside_the_cache() {
    let world = world();
    let answer = |body: serde_json::Value| [Fault::Answer(Reply::new(200, body.to_string()))];
    world.server.fail("/revision/", answer(json!({ "sha": "../../../out" })));
    assert_fails(world.hub().resolve("o/r"), &["as a commit"]);
    world
        .server
        .fail("/tree/", answer(json!([{ "type": "file", "path": "m.gguf", "size": 1, "oid": "../../../out" }])));
    assert_fails(world.hub().resolve("o/r"), &["as the hash of m.gguf"]);
    let absolute = world.home.path().join("out.gguf");
    let names = ["../../../../out.gguf", absolute.to_str().unwrap(), r"..\out.gguf", "C:out.gguf"];
    let entries = names.map(|path| json!({ "type": "file", "path": path, "size": 0, "oid": git_hash(b"") }));
    world.server.fail("/tree/", answer(json!(entries)));
    assert_fails(world.hub().resolve("o/r"), &["neither GGUF"]);
    assert!(!absolute.exists() && !world.home.path().join("out").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_named_and_not_retried() {
    let world = world();
    fs::create_dir_all(partial_file(&world).parent().unwrap()).unwrap();
    std::os::unix::fs::symlink("/dev/full", partial_file(&world)).unwrap();
    assert_fails(world.hub().resolve("o/r"), &["the disk is full", "HF_HOME"]);
    assert_eq!(world.server.take_requests("/resolve/").len(), 1);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_five_passing_faults_leave_the_right_bytes(faults in prop::collection::vec((0..6, 0..10_000usize), 1..=5)) {
        let world = world();
        world.server.fail("/resolve/", faults.into_iter().map(|(kind, len)| match kind {
            0 | 1 => Fault::Cut(len),
            2 => Fault::CutUnannounced(len),
            3 => Fault::Ignore("range"),
            4 => Fault::HangUp,
            _ => status(502),
        }));
        prop_assert!(world.read("o/r") == content());
    }
}
