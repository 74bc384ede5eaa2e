//! Media by URL, from a site that the test runs.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::{OMNI, asking, audio, bmp, image, linked, path, serve, wav};
use crate::common::Sandbox;
use crate::serve::client::Client;
use crate::serve::process::{Server, command};
use crate::serve::requests::CHAT;

/// Its address, and the heads of the requests that it has had.
fn site() -> (String, Arc<Mutex<Vec<String>>>) {
    let (listener, heads) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<String>>>::default());
    let (url, seen) = (format!("http://{}", listener.local_addr().unwrap()), heads.clone());
    std::thread::spawn(move || {
        for mut connection in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&connection).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
            let (status, body) = match head.split(' ').nth(1).unwrap() {
                "/a%20picture" => ("200 OK".to_owned(), bmp(30, 1)),
                "/sound" => ("200 OK".to_owned(), wav(200)),
                "/page" => ("200 OK".to_owned(), b"<!DOCTYPE html>".to_vec()),
                "/vast" => ("200 OK".to_owned(), vec![0; (32 << 20) + 1]),
                "/moved" => ("302 Found\r\nLocation: /a%20picture".to_owned(), Vec::new()),
                "/circle" => ("302 Found\r\nLocation: /circle".to_owned(), Vec::new()),
                "/local" => (format!("302 Found\r\nLocation: file://{}", path("gemma3/image.png")), Vec::new()),
                _ => ("404 Not Found".to_owned(), Vec::new()),
            };
            seen.lock().unwrap().push(head);
            let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
            _ = connection.write_all(&[head.into_bytes(), body].concat());
        }
    });
    (url, heads)
}

#[test]
fn links_need_a_flag_and_local_ones_a_stronger_one() {
    let (url, heads) = site();
    for (flags, words) in [("", "start the server with --media-urls"), ("--media-urls", "needs --media-urls any")] {
        let server = serve("gemma3", flags);
        for url in [url.clone(), url.replace("127.0.0.1", "localhost")] {
            let request = asking(&[linked(&format!("{url}/a%20picture"))]);
            server.post(CHAT, &request).refused(400, &["messages[0].content[0]", words]);
        }
    }
    assert!(heads.lock().unwrap().is_empty());
}

#[test]
fn a_link_gives_the_reply_of_its_file_and_the_site_sees_no_credentials() {
    let ((url, heads), sandbox) = (site(), Sandbox::new());
    let mut command = command(&sandbox, &path(OMNI), "--media-urls any");
    command.env("HF_TOKEN", "hf_made_up").env("HF_ENDPOINT", &url);
    let server = Server::spawn(command, sandbox).loaded();
    let sound = json!({"type": "input_audio", "input_audio": {"data": format!("{url}/sound")}});
    let links = [linked(&format!("{url}/a picture")), sound, linked(&format!("{url}/moved"))];
    assert_eq!(server.ask(&links), server.ask(&[image(&bmp(30, 1)), audio(&wav(200)), image(&bmp(30, 1))]));
    let heads = heads.lock().unwrap();
    assert!(heads.len() == 4 && !heads.concat().contains("hf_made_up"), "{heads:?}");
}

#[test]
fn a_request_has_its_place_in_the_queue_while_its_link_is_fetched() {
    let (server, (url, heads)) = (serve("gemma3", "--media-urls any -np 1 --max-queue 0"), site());
    let slow_site = TcpListener::bind("127.0.0.1:0").unwrap();
    let [slow, quick] = [format!("http://{}", slow_site.local_addr().unwrap()), format!("{url}/a picture")];
    let client: &Client = &server;
    std::thread::scope(|scope| {
        scope.spawn(|| client.post(CHAT, &asking(&[linked(&slow)])).refused(400, &["cannot fetch"]));
        let _unanswered = slow_site.accept().unwrap();
        client.post(CHAT, &asking(&[linked(&quick)])).refused(429, &["queue is full"]);
    });
    assert!(heads.lock().unwrap().is_empty());
    assert_eq!(server.ask(&[linked(&quick)]).logprobs.len(), 3);
}

#[test]
fn a_link_that_fails_is_named_with_its_fault() {
    let (server, (url, _)) = (serve("gemma3", "--media-urls any"), site());
    for (place, words) in [
        ("gone", "status 404"),
        ("page", "as an image"),
        ("vast", "larger than 32 MiB"),
        ("circle", "more than 5 times"),
        ("local", "cannot fetch the URL"),
    ] {
        server.post(CHAT, &asking(&[linked(&format!("{url}/{place}"))])).refused(400, &["content[0]", words]);
    }
    server.post(CHAT, &asking(&vec![linked(&format!("{url}/moved")); 33])).refused(400, &["more than 32 links"]);
}
