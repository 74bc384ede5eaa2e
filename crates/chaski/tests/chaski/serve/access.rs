//! Who may use the server. The names in these headers are never looked up: every request goes to the test's server.

use serde_json::json;

use super::client::{Answer, Client, PROMPT_TOKENS};
use super::process::{Server, assert_does_not_start, command, serve, serve_in};
use super::requests::{NATIVE, request};
use crate::common::{Sandbox, model};

/// As a form can send it, for which a browser does not ask first.
fn ask(server: &Client, headers: &[(&str, &str)]) -> Answer {
    server.send("POST", NATIVE, &[headers, &[("content-type", "text/plain")]].concat(), request(json!({})).to_string())
}

fn preflight(server: &Client, origin: &str) -> Answer {
    let wishes = [("access-control-request-method", "POST"), ("access-control-request-headers", "authorization")];
    server.send("OPTIONS", NATIVE, &[&wishes[..], &[("origin", origin)]].concat(), ())
}

#[test]
fn by_default_only_this_machine_and_the_servers_own_page_may_ask() {
    let server = serve("qwen3", "");
    assert!(server.url.starts_with("http://127.0.0.1:"));
    for origin in ["https://other.example", "http://localhost:3000", "http://127.0.0.1:1", "null", ""] {
        for answer in [ask(&server, &[("origin", origin)]), preflight(&server, origin)] {
            answer.refused(403, &["--cors-origins"]);
            assert_eq!(answer.header("access-control-allow-origin"), None);
        }
    }
    assert_eq!(server.metric(PROMPT_TOKENS), 0);
    ask(&server, &[("origin", &server.url)]).json();
}

#[test]
fn cors_origins_let_other_pages_ask_and_read_errors() {
    let server = serve("qwen3", "--cors-origins https://app.example/,localhost --api-key secret");
    for origin in ["https://app.example", "http://localhost:3000", "http://[::1]:8080"] {
        let allowed = preflight(&server, origin);
        assert_eq!((allowed.status, allowed.header("access-control-allow-headers")), (200, Some("authorization")));
        let answers = [
            allowed,
            ask(&server, &[("origin", origin), ("x-api-key", "secret")]),
            ask(&server, &[("origin", origin)]),
        ];
        assert_eq!(answers.each_ref().map(|answer| answer.status), [200, 200, 401]);
        assert!(answers.iter().all(|answer| answer.header("access-control-allow-origin") == Some(origin)));
        let exposed = answers[1].header("access-control-expose-headers");
        assert_eq!(exposed, Some("retry-after,x-should-retry,x-request-id,request-id"));
    }
    let status = |host| ask(&server, &[("host", host), ("x-api-key", "secret")]).status;
    assert_eq!(["app.example", "other.example"].map(status), [200, 403]);
    for origin in ["http://app.example", "https://app.example.other.example", "http://localhost.other.example", "null"]
    {
        preflight(&server, origin).refused(403, &[]);
    }
    ask(&serve("qwen3", "--cors-origins *"), &[("origin", "null")]).json();
}

#[test]
fn on_loopback_the_host_must_be_this_machine_or_be_allowed() {
    let server = serve("qwen3", "--allowed-hosts proxy.example");
    for host in ["localhost", "LOCALHOST:80", "app.localhost", "127.0.0.1:80", "[::1]:80", "proxy.example:8443"] {
        ask(&server, &[("host", host)]).json();
    }
    for host in ["other.example", "localhost.other.example", "127.0.0.1.other.example", "sub.proxy.example"] {
        // A page whose name was pointed at this machine is of the same origin.
        ask(&server, &[("host", host), ("origin", &format!("http://{host}"))]).refused(403, &["--allowed-hosts"]);
        server.send("GET", "/props", &[("host", host)], ()).refused(403, &["--allowed-hosts"]);
    }
    ask(&serve("qwen3", "--allowed-hosts *"), &[("host", "other.example")]).json();
}

#[track_caller]
fn assert_takes_keys(server: &Client, right: &[&str], wrong: &[&str]) {
    let status = |key: &&str| ask(server, &[("authorization", &format!("Bearer {key}"))]).status;
    assert!(right.iter().all(|key| status(key) == 200) && wrong.iter().all(|key| status(key) == 401));
    assert_eq!(ask(server, &[]).status, 401);
}

#[test]
fn keys_come_from_the_flag_a_file_or_the_environment() {
    assert_takes_keys(&serve("qwen3", "--api-key one,two"), &["one", "two"], &["", "on", "one1", "ONE", "one,two"]);

    let sandbox = Sandbox::new();
    sandbox.write("keys", "\u{feff}one\r\n# note\r\n\r\ntwo\r\n");
    assert_takes_keys(&serve_in(sandbox, &model("qwen3"), "--api-key-file keys"), &["one", "two"], &["", "# note"]);

    let sandbox = Sandbox::new();
    let mut command = command(&sandbox, &model("qwen3"), "-v");
    command.env("LLAMA_API_KEY", "hush-hush");
    let server = Server::spawn(command, sandbox).loaded();
    assert_takes_keys(&server, &["hush-hush"], &["hush"]);
    assert!(!server.log().contains("hush"));
}

#[test]
fn a_key_file_without_keys_does_not_leave_the_server_open() {
    let sandbox = Sandbox::new();
    sandbox.write("keys", "\r\n");
    assert_does_not_start(&sandbox, &model("qwen3"), "--api-key-file keys", &["key is empty"]);
    assert_does_not_start(&sandbox, &model("qwen3"), "--api-key-file missing", &["missing"]);
}

#[test]
fn only_health_the_page_and_the_openapi_document_need_no_key() {
    let server = serve("qwen3", "--api-key secret");
    assert_eq!(server.get("/").status, 200);
    for (path, item) in server.get("/openapi.json").json()["paths"].as_object().unwrap() {
        let path = path.replace("{id}", "tiny");
        let answer = if item.get("get").is_some() { server.get(&path) } else { server.post(&path, &json!({})) };
        if path.ends_with("/health") {
            assert_eq!(answer.json(), json!({"status": "ok"}));
        } else {
            let body: serde_json::Value = answer.text.parse().unwrap();
            assert_eq!((answer.status, &body["error"]["type"]), (401, &json!("authentication_error")));
            assert_eq!(answer.header("www-authenticate"), Some("Bearer"));
        }
    }
}

#[test]
fn an_api_prefix_moves_every_path() {
    let server = serve("qwen3", "--api-prefix /llm/tiny/");
    assert!(server.url.ends_with("/llm/tiny"));
    ask(&server, &[]).json();
    assert_eq!(server.get("/openapi.json").json()["servers"], json!([{"url": "/llm/tiny"}]));
    assert_eq!(["/", "/app.js", "/health"].map(|path| server.get(path).status), [200; 3]);
    assert_eq!(server.get("").header("location"), Some("/llm/tiny/"));
    server.get("/nothing").refused(404, &[]);
    server.get(NATIVE).refused(405, &[]);
    Client::new(&format!("http://{}", server.address())).get("/health").refused(404, &[]);
}
