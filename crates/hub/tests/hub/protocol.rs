//! The hub's ways: redirects, other names of a repo, revisions, rate limits and vast files.

use std::fs;
use std::time::Duration;

use chaski_hub::{Hub, Settings};
use serde_json::json;

use crate::faults::{content, world};
use crate::imports::{files, idle};
use crate::server::{Fault, Reply, Server};
use crate::world::{World, assert_fails};

#[test]
fn the_token_goes_to_the_hub_alone() {
    let (world, cdn) = (world(), Server::start());
    cdn.state().files.insert("/blob".to_owned(), content());
    let redirect = |to: &str| Fault::Answer(Reply::new(307, "").header("Location", to));
    world.server.fail("/resolve/", [redirect("/moved"), redirect("/moved")]);
    world.server.fail("/moved", vec![redirect(&format!("{}/hop", cdn.url)); 2]);
    cdn.fail("/hop", vec![redirect("/blob"); 2]);
    cdn.fail("/blob", [Fault::Cut(1000)]);
    let hub = Hub::new(Settings { token: Some("hf_test".to_owned()), ..world.settings() }).unwrap();
    assert_eq!(fs::read(hub.resolve("o/r").unwrap()).unwrap(), content());

    let tokens = |server: &Server| {
        Vec::from_iter(server.state().requests.iter().map(|r| r.headers.get("authorization").cloned()))
    };
    assert_eq!(tokens(&world.server), vec![Some("Bearer hf_test".to_owned()); 6]);
    assert_eq!(tokens(&cdn), vec![None; 4]);
    assert_eq!(cdn.take_ranges("/blob"), ["", "bytes=1000-"]);

    world.server.fail("/api/", vec![redirect("/api/again"); 20]);
    assert_fails(hub.pull("o/r"), &["redirects in circles"]);
}

#[test]
fn a_renamed_repo_is_followed_with_the_token() {
    let world = World::new();
    world.server.publish("new/name", files("llama"));
    world.server.state().renamed.insert("o/r".to_owned(), "new/name".to_owned());
    Hub::new(Settings { token: Some("hf_test".to_owned()), ..world.settings() }).unwrap().pull("o/r").unwrap();
    assert!(world.server.take_requests("").iter().all(|request| request.headers.contains_key("authorization")));
    assert_eq!(world.listed(), ["o/r"]);
}

#[test]
fn letter_case_makes_no_second_copy() {
    let world = World::new();
    world.server.publish("Owner/Tensors", files("llama"));
    world.server.publish_names("Owner/M-GGUF", &["m-Q8_0.gguf"]);
    for repo in ["Owner/Tensors", "Owner/M-GGUF"] {
        let (lower, upper) = (repo.to_lowercase(), repo.to_uppercase());
        let path = world.hub().resolve(format!("{repo}:Q8_0")).unwrap();
        assert_eq!(idle(&world).offline(true).resolve(format!("HF.co/{lower}:q8_0")).unwrap(), path);
        assert_eq!(idle(&world).pull(format!("{upper}:Q8_0")).unwrap(), path);
        world.hub().remove(lower).unwrap();
        assert!(world.listed().is_empty());
    }
}

#[test]
fn a_revision_may_have_slashes() {
    let world = World::new();
    let commit = world.server.publish("o/r", [("m-Q4_0.gguf", vec![1])]);
    world.server.publish("o/r", [("m-Q4_0.gguf", vec![2])]);
    world.server.state().branches.insert("refs/pr/7".to_owned(), commit.clone());
    for model in ["o/r@refs/pr/7", "hf.co/o/r/tree/refs%2Fpr%2F7", "hf.co/o/r/resolve/refs/pr/7/m-Q4_0.gguf"] {
        assert_eq!(world.read(model), [1]);
    }
    assert_eq!(fs::read_to_string(world.repo_folder("o/r").join("refs/refs/pr/7")).unwrap(), commit);
    assert_eq!(world.listed(), ["o/r@refs/pr/7:Q4_0"]);
    assert_eq!(world.read("https://huggingface.co/o/r.git"), [2]);
}

#[test]
fn a_wait_that_is_too_long_is_named_and_not_cut_short() {
    let world = world();
    let busy = |status, name, value| [Fault::Answer(Reply::new(status, "").header(name, value))];
    for (fault, phrase) in [
        (busy(429, "RateLimit", r#""api";r=0;t=240"#), "wait 240 s"),
        (busy(429, "RateLimit", r#""burst"; r=9; t=1, "api"; r=0; t=55"#), "wait 55 s"),
        (busy(429, "Retry-After", "3600"), "wait 3600 s"),
        (busy(503, "Retry-After", "120"), "try again in 120 s"),
    ] {
        // The longest wait is a multiple of the first pause, which is zero here.
        world.server.fail("/revision/", fault);
        assert_fails(world.hub().resolve("o/r"), &[phrase]);
        assert_eq!(world.server.take_requests("").len(), 1);
    }
    let no_reasons = [(429, r#""api";r=7;t=240"#), (429, r#""api";r=0;t=0"#), (502, r#""api";r=0;t=240"#)];
    world.server.fail("/resolve/", no_reasons.into_iter().flat_map(|(status, limit)| busy(status, "RateLimit", limit)));
    assert_eq!(world.read("o/r"), content());
}

#[test]
fn a_rate_limit_is_waited_out_unless_the_cache_has_a_copy() {
    let world = World::new();
    let files = [("m.gguf".to_owned(), content())];
    world.cache_elsewhere("o/cached", &world.server.publish("o/cached", files.clone()), &files);
    world.server.publish("o/new", files);
    let hub = Hub::new(Settings { retry_pause: Duration::from_millis(4), ..world.settings() }).unwrap();
    for (model, requests) in [("o/cached", 1), ("o/new", 2)] {
        world.server.fail("/revision/", [Fault::Answer(Reply::new(429, "").header("RateLimit", r#""api";r=0;t=1"#))]);
        assert_eq!(fs::read(hub.resolve(model).unwrap()).unwrap(), content());
        assert_eq!(world.server.take_requests("/revision/").len(), requests);
    }
}

#[test]
fn a_vast_file_is_asked_for_in_pieces() {
    const SIZE: u64 = 60_000_000_000;
    let world = world();
    let tree = json!([{ "type": "file", "path": "m.gguf", "size": SIZE, "lfs": { "oid": "a".repeat(64) } }]);
    world.server.fail("/tree/", [Fault::Answer(Reply::new(200, tree.to_string()))]);
    let piece =
        |start: u64| Reply::new(206, [0; 10]).header("Content-Range", format!("bytes {start}-{}/{SIZE}", start + 9));
    world.server.fail("/resolve/", [piece(0), piece(10), Reply::new(403, "")].map(Fault::Answer));
    assert_fails(world.hub().resolve("o/r"), &["403"]);
    assert_eq!(
        world.server.take_ranges("/resolve/"),
        ["bytes=0-1073741823", "bytes=10-1073741833", "bytes=20-1073741843"]
    );
}

#[test]
fn a_file_that_comes_in_pieces_is_joined() {
    let (world, whole) = (world(), content());
    let piece = Reply::new(206, &whole[1000..3000]).header("Content-Range", "bytes 1000-2999/10000");
    world.server.fail("/resolve/", [Fault::Cut(1000), Fault::Answer(piece.clone())]);
    assert_eq!(world.read("o/r"), whole);
    assert_eq!(world.server.take_ranges("/resolve/"), ["", "bytes=1000-", "bytes=3000-"]);

    world.hub().remove("o/r").unwrap();
    world.server.fail("/resolve/", [Fault::Answer(piece)]);
    assert_fails(world.hub().resolve("o/r"), &["a part of the file"]);
}
