//! GGUF files at plain URLs.

use std::fs;

use chaski_hub::{Hub, Settings};

use crate::files::fixture;
use crate::server::{Fault, Reply, Server};
use crate::world::{World, assert_fails};

fn model(name: &str) -> Vec<u8> {
    fs::read(fixture(name).join("model.gguf")).unwrap()
}

fn serve(server: &Server, path: &str, content: Vec<u8>) -> String {
    server.state().files.insert(path.to_owned(), content);
    format!("{}{path}", server.url)
}

/// Leaves the first thousand bytes in the cache.
fn break_off(world: &World, url: &str) {
    world.server.fail("", [vec![Fault::Cut(1000)], vec![Fault::HangUp; 5]].concat());
    assert_fails(world.hub().resolve(url), &[url, "again to resume"]);
    assert_fails(world.hub().offline(true).resolve(url), &["not in the cache"]);
    world.server.take_requests("");
}

#[test]
fn a_url_is_fetched_once_and_without_the_token() {
    let (world, site) = (World::new(), Server::start());
    let url = serve(&site, "/my model.gguf", model("llama")) + "?signature=1";
    let hub = Hub::new(Settings { token: Some("hf_test".to_owned()), ..world.settings() }).unwrap();
    let path = hub.resolve(&url).unwrap();
    assert!(path.ends_with("my model.gguf") && fs::read(&path).unwrap() == model("llama"));
    let [listed] = &hub.list().unwrap()[..] else { panic!("one model is cached") };
    assert_eq!((hub.resolve(&listed.name).unwrap(), listed.bytes), (path.clone(), model("llama").len() as u64));
    let [request] = &site.take_requests("")[..] else { panic!("one request is enough") };
    assert!(request.path == "/my%20model.gguf?signature=1" && !request.headers.contains_key("authorization"));
    assert!(hub.remove(&url).unwrap() >= listed.bytes && !path.exists());
}

#[test]
fn a_cut_download_resumes() {
    let world = World::new();
    let url = serve(&world.server, "/m.gguf", model("llama"));
    break_off(&world, &url);
    assert!(world.read(&url) == model("llama"));
    assert_eq!(world.server.take_ranges(""), ["bytes=1000-"]);
}

#[test]
fn content_that_changed_meanwhile_is_not_spliced() {
    for faults in [vec![], vec![Fault::Ignore("if-range")], vec![Fault::Ignore("range")]] {
        let world = World::new();
        break_off(&world, &serve(&world.server, "/m.gguf", model("llama")));
        world.server.fail("", faults);
        assert!(world.read(&serve(&world.server, "/m.gguf", model("qwen2"))) == model("qwen2"));
    }
}

#[test]
fn pull_downloads_only_what_changed() {
    let world = World::new();
    let url = serve(&world.server, "/download", model("llama"));
    world.read(&url);
    let watchful = world.hub().with_progress(|_| panic!("nothing needs a download"));
    watchful.pull(&url).unwrap();
    serve(&world.server, "/download", model("qwen2"));
    assert!(world.read(&url) == model("llama"));
    world.hub().pull(&url).unwrap();
    assert!(world.read(&url) == model("qwen2"));
}

#[test]
fn any_part_of_a_split_model_brings_all_parts() {
    let world = World::new();
    let second = serve(&world.server, "/m-00002-of-00002.gguf", model("qwen2"));
    assert_fails(world.hub().resolve(&second), &["m-00001-of-00002.gguf", "404"]);
    let first = serve(&world.server, "/m-00001-of-00002.gguf", model("llama"));
    world.server.fail("m-00002", vec![Fault::HangUp; 6]);
    assert_fails(world.hub().resolve(&first), &["m-00002-of-00002.gguf"]);
    assert!(world.listed().is_empty());
    let path = world.hub().resolve(&second).unwrap();
    assert!(fs::read(&path).unwrap() == model("llama"));
    assert!(fs::read(path.with_file_name("m-00002-of-00002.gguf")).unwrap() == model("qwen2"));
    assert_eq!(world.listed(), [first]);
}

#[test]
fn what_is_not_a_whole_gguf_file_is_not_kept() {
    let world = World::new();
    let url = serve(&world.server, "/m.gguf", model("llama"));
    for (fault, phrase) in [
        (Fault::Answer(Reply::new(200, "\n<!DOCTYPE html><html></html>")), "web page"),
        (Fault::Answer(Reply::new(200, "version https://git-lfs.github.com/spec/v1")), "not a GGUF file"),
        (Fault::Answer(Reply::new(200, "")), "not a GGUF file"),
        (Fault::CutUnannounced(model("llama").len() - 1000), "wrong size"),
    ] {
        world.server.fail("", [fault]);
        assert_fails(world.hub().resolve(&url), &[&url, phrase]);
        assert!(world.listed().is_empty());
    }
    assert!(world.read(&url) == model("llama"));
}
