//! What downloads leave when they are not finished, and removals while they run.

use std::fs::{self, File};
use std::sync::{Arc, Barrier, Once};
use std::thread;

use chaski_hub::Stage;

use crate::files::{fixture, git_hash, noise, sha256, write};
use crate::imports::files;
use crate::server::Fault;
use crate::world::{World, assert_fails};

/// Leaves the first thousand bytes of the file that has `part` in its name.
fn break_off(world: &World, model: &str, part: &str) {
    world.server.fail(part, [vec![Fault::Cut(1000)], vec![Fault::HangUp; 5]].concat());
    assert_fails(world.hub().pull(model), &["again to resume"]);
}

#[test]
fn an_unfinished_download_is_listed_and_goes_by_the_name_that_started_it() {
    let world = World::new();
    world.server.publish("o/r", [("m-Q4_0.gguf", noise(1, 2000)), ("m-Q6_K.gguf", noise(2, 2000))]);
    world.server.publish("o/tensors", files("llama"));
    world.server.state().files.insert("/m.gguf".to_owned(), fs::read(fixture("llama/model.gguf")).unwrap());
    let (hub, url) = (world.hub(), format!("{}/m.gguf", world.server.url));
    world.read("o/r:Q6_K");
    for (model, part, name) in
        [("o/r:q4_0", "Q4_0", "o/r"), ("o/tensors:Q8_0", ".safetensors", "o/tensors"), (&url, "m.gguf", &url)]
    {
        break_off(&world, model, part);
        let [(shown, bytes)] = &hub.unfinished()[..] else { panic!("one download is unfinished") };
        assert!(shown == name && *bytes >= 1000);
        assert_eq!(hub.remove(model).unwrap(), *bytes);
        assert!(hub.unfinished().is_empty());
        assert_eq!(world.listed(), ["o/r:Q6_K"]);
    }
}

#[test]
fn the_start_of_a_file_outlasts_a_commit_without_it_until_the_repo_is_removed() {
    let world = World::new();
    world.server.publish("o/r", [("m-Q4_0.gguf", noise(1, 2000))]);
    break_off(&world, "o/r:Q4_0", "Q4_0");
    // Another revision may still need it.
    world.server.publish("o/r", [("m-Q8_0.gguf", noise(2, 2000))]);
    world.hub().pull("o/r:Q8_0").unwrap();
    let start = world.repo_folder("o/r").join(format!("blobs/{}.incomplete", sha256(&noise(1, 2000))));
    assert!(start.exists());
    world.hub().remove("o/r").unwrap();
    assert!(!start.exists());
}

#[test]
fn what_a_power_cut_left_of_a_file_without_a_hash_is_not_trusted() {
    let (world, files) = (World::new(), files("llama"));
    world.server.publish("o/r", files.clone());
    for (_, content) in &files {
        write(
            &world.repo_folder("o/r").join(format!("blobs/{}.incomplete", git_hash(content))),
            &vec![0; content.len()],
        );
    }
    let folder = world.hub().source("o/r").unwrap();
    assert!(files.iter().all(|(name, content)| fs::read(folder.join(name)).unwrap() == *content));
}

#[test]
fn a_removal_waits_for_a_pull() {
    for stage in [Stage::Download, Stage::Import] {
        let world = World::new();
        world.server.publish("o/r", files("llama"));
        let (meeting, once) = (Arc::new(Barrier::new(2)), Once::new());
        let pulling = meeting.clone();
        let hub = world.hub().with_progress(move |progress| {
            if progress.stage == stage {
                once.call_once(|| (0..2).for_each(|_| _ = pulling.wait()));
            }
        });
        thread::scope(|scope| {
            let pull = scope.spawn(|| hub.pull("o/r:Q8_0"));
            meeting.wait();
            let is_held = File::open(world.home.path().join("hub/.locks/models--o--r/chaski.lock"))
                .is_ok_and(|lock| lock.try_lock().is_err());
            let removal = scope.spawn(|| world.hub().remove("o/r"));
            meeting.wait();
            assert!(is_held);
            pull.join().unwrap().unwrap();
            removal.join().unwrap().unwrap();
        });
        assert!(world.listed().is_empty() && !world.repo_folder("o/r").exists());
    }
}

#[test]
fn racing_imports_make_one_file() {
    let world = World::new();
    world.server.publish("o/r", files("llama"));
    let paths = thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(|| world.hub().resolve("o/r:Q8_0").unwrap())).map(|pull| pull.join().unwrap())
    });
    assert!(paths.iter().all(|path| *path == paths[0]));
    assert_eq!(world.server.take_requests("/resolve/").len(), files("llama").len());
    // The import, and the name of its source.
    assert_eq!(fs::read_dir(paths[0].parent().unwrap()).unwrap().count(), 2);
}
