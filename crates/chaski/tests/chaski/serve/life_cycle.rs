//! Starting and stopping.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use super::process::{Server, assert_does_not_start, command};
use super::requests::{NATIVE, request};
use crate::common::{Sandbox, model};

/// A server that is fetching its model from a site that does not answer yet.
fn loading() -> (Server, TcpListener) {
    let (sandbox, site) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut command = command(&sandbox, &format!("http://{}/tiny.gguf", site.local_addr().unwrap()), "");
    command.env_remove("HF_HUB_OFFLINE").env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
    (Server::spawn(command, sandbox), site)
}

#[test]
fn health_and_all_routes_answer_503_until_the_model_is_loaded() {
    let (server, site) = loading();
    for answer in [server.get("/health"), server.get("/v1/models"), server.post(NATIVE, &request(json!({})))] {
        assert_eq!(answer.refused(503, &["Loading model"])["type"], "unavailable_error");
        assert_eq!(answer.header("retry-after"), Some("1"));
    }
    assert_eq!(server.get("/").status, 200);

    let file = std::fs::read(model("qwen3")).unwrap();
    std::thread::spawn(move || {
        for mut connection in site.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&connection).lines().map(Result::unwrap);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            write!(connection, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", file.len())
                .unwrap();
            _ = connection.write_all(if head[0].starts_with("GET") { &file } else { &[] });
        }
    });
    assert_eq!(server.loaded().get("/health").json(), json!({"status": "ok"}));
}

#[test]
fn a_port_in_use_is_one_clear_line() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    assert_does_not_start(&Sandbox::new(), &model("qwen3"), &format!("--port {port}"), &[&port, "--port"]);
}

#[test]
fn a_model_that_cannot_be_served_ends_the_process_with_one_clear_line() {
    let (sandbox, qwen3) = (Sandbox::new(), model("qwen3"));
    sandbox.write("broken.jinja", "{% if %}");
    assert_does_not_start(&sandbox, "missing.gguf", "", &["missing.gguf"]);
    assert_does_not_start(&sandbox, &qwen3, "--chat-template-file broken.jinja", &["template"]);
    assert_does_not_start(&sandbox, &qwen3, "--chat-template llama3", &["chatml", "--chat-template-file"]);
    assert_does_not_start(&sandbox, &qwen3, "-c 4096 --kv-memory 1M", &["4096 tokens"]);
    assert_does_not_start(&sandbox, &qwen3, "--repeat-penalty -1", &["repeat penalty"]);
}

#[cfg(unix)]
mod signals {
    use nix::sys::signal::Signal::{SIGINT, SIGTERM};

    use super::super::client::{QUEUED, RUNNING, with};
    use super::super::process::{VAST_CONTEXT, serve};
    use super::super::requests::{endless, replies};
    use super::*;

    #[test]
    fn sigterm_lets_a_stream_under_way_and_a_queued_request_finish() {
        let mut server = serve("qwen3", &format!("{VAST_CONTEXT} -np 1"));
        let single = request(json!({"return_tokens": true}));
        let double = with(&single, json!({"n": 2}));
        let expected = server.replies(NATIVE, &double);

        // Requests take turns, so the second blocker holds the stream between its two choices.
        let first_blocker = server.start(NATIVE, &endless());
        server.wait_for(RUNNING, 1);
        let mut stream = server.stream(NATIVE, &double);
        let second_blocker = server.start(NATIVE, &endless());
        server.wait_for(QUEUED, 3);
        let client = (*server).clone();
        let queued = std::thread::spawn(move || client.reply(NATIVE, &single));
        server.wait_for(QUEUED, 4);
        drop(first_blocker);
        let first_chunk = stream.next().unwrap();
        server.wait_for(QUEUED, 2);

        server.signal(SIGTERM);
        server.wait_for_log("finishing 3 requests");
        drop(second_blocker);
        assert_eq!(replies([first_chunk].into_iter().chain(stream)), expected);
        assert_eq!(queued.join().unwrap(), expected[0]);
        assert_eq!(server.exit_code(), Some(0));
    }

    #[test]
    fn a_second_signal_ends_the_server_at_once() {
        let mut server = serve("qwen3", VAST_CONTEXT);
        let _client = server.start(NATIVE, &endless());
        server.wait_for(RUNNING, 1);
        server.signal(SIGINT);
        server.wait_for_log("signal again");
        server.signal(SIGTERM);
        assert_eq!(server.exit_code(), Some(0));
    }

    #[test]
    fn one_signal_ends_a_server_that_is_idle_or_loading() {
        let (idle, (loading, _site)) = (serve("qwen3", ""), loading());
        for server in [idle, loading] {
            // The client keeps this connection open.
            server.get("/health");
            server.signal(SIGTERM);
            assert_eq!(server.exit_code(), Some(0));
        }
    }
}
