//! Mirrors, which offer only a part of the hub's API.

use std::fs;

use chaski_hub::{Hub, Settings};

use crate::files::{noise, sha256};
use crate::server::{Fault, Server};
use crate::world::{World, assert_fails};

#[test]
fn any_one_route_is_enough_with_or_without_details() {
    let content = noise(0, 10_000);
    for routes in [["tree", "model"], ["tree", "revision"], ["revision", "model"]] {
        for more in [&[][..], &["details"], &["details", "HEAD"]] {
            let (world, lacks) = (World::new(), [&routes[..], more].concat());
            let files = [("README.md", vec![1]), ("m-Q4_0.gguf", vec![2]), ("q/m-Q8_0.gguf", content.clone())];
            let commit = world.server.publish("o/r", files);
            world.server.state().lacks = lacks.clone();
            // This asks for the listing and stops there.
            assert_fails(world.hub().resolve("o/r:Q6_K"), &["has no Q6_K file", "Q4_0, Q8_0"]);
            assert_fails(world.hub().resolve("o/misspelt"), &["o/misspelt", "spelling"]);
            world.server.take_requests("");

            world.server.fail("Q8_0", [Fault::Cut(4000)]);
            let path = world.hub().resolve("o/r:Q8_0").unwrap();
            assert_eq!(path, world.repo_folder("o/r").join("snapshots").join(commit).join("q/m-Q8_0.gguf"));
            assert!(fs::read(world.repo_folder("o/r").join("blobs").join(sha256(&content))).unwrap() == content);
            assert_eq!(world.server.take_ranges(".gguf"), ["", "bytes=4000-"], "{lacks:?}");
        }
    }
}

#[test]
fn a_mirror_on_this_machine_is_reached_without_the_proxy() {
    let (world, proxy) = (World::new(), Server::start());
    world.server.publish_names("o/r", &["m.gguf"]);
    let hub = Hub::new(Settings { proxy: ureq::Proxy::new(&proxy.url).ok(), ..world.settings() }).unwrap();
    assert_eq!(fs::read(hub.resolve("o/r").unwrap()).unwrap(), b"m.gguf");
    assert_eq!(proxy.take_requests("").len(), 0);
}

#[test]
fn further_pages_come_from_the_mirror_whatever_site_its_links_name() {
    let (world, upstream) = (World::new(), Server::start());
    world.server.publish_names("o/r", &["a", "b", "c", "d", "e", "f", "m.gguf"]);
    world.server.state().upstream = Some(upstream.url.clone());
    assert_eq!(world.read("o/r"), b"m.gguf");
    assert_eq!((world.server.take_requests("/tree/").len(), upstream.take_requests("").len()), (3, 0));
}
