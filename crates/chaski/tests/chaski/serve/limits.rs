//! Each limit lets through what is within it, and refuses what is past it before the engine does any work.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};
use ureq::SendBody;

use super::client::{PATIENCE, PROMPT_TOKENS, items};
use super::embeddings::serve_embed_fixture;
use super::process::serve;
use super::requests::{CHAT, NATIVE, TEXT, request};

const MAX_BODY: usize = 16 << 20;

#[test]
fn a_body_may_have_16_mib_with_or_without_a_content_length() {
    let server = serve("qwen3", "");
    let body = |len: usize| format!("{{\"content\": \"!\"{}}}", " ".repeat(len - 16));
    assert_eq!(server.send("POST", "/tokenize", &[], body(MAX_BODY)).json(), json!({"tokens": [0]}));
    server.send("POST", "/tokenize", &[], body(MAX_BODY + 1)).refused(413, &["16 MiB"]);
    let chunked = SendBody::from_owned_reader(io::Cursor::new(body(2 * MAX_BODY)));
    server.send("POST", "/tokenize", &[], chunked).refused(413, &["16 MiB"]);
    assert_eq!(server.tokenize(json!({"content": "!"})), [0]);
}

#[test]
fn a_body_that_is_declared_too_large_is_refused_before_it_is_sent() {
    let server = serve("qwen3", "");
    let mut connection = TcpStream::connect(server.address()).unwrap();
    connection.set_read_timeout(Some(PATIENCE)).unwrap();
    write!(connection, "POST /tokenize HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n", 1u64 << 40).unwrap();
    let mut start = [0; 12];
    connection.read_exact(&mut start).unwrap();
    assert_eq!(&start, b"HTTP/1.1 413");
}

#[test]
fn a_head_may_have_64_kib() {
    let server = serve("qwen3", "");
    let status = |len| server.send("GET", "/health", &[("cookie", &"x".repeat(len))], ()).status;
    assert_eq!([60 << 10, 65 << 10].map(status), [200, 431]);
}

#[test]
#[cfg(unix)]
fn idle_connections_give_way_when_files_run_out_and_a_busy_one_does_not() {
    use std::process::Command;

    use super::process::{Server, VAST_CONTEXT, command};
    use crate::common::{Sandbox, model};

    let sandbox = Sandbox::new();
    let (plain, mut capped) = (command(&sandbox, &model("qwen3"), VAST_CONTEXT), Command::new("sh"));
    capped.args(["-c", "ulimit -n 48 && exec \"$@\"", "sh"]).arg(plain.get_program()).args(plain.get_args());
    capped.env_clear().envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let server = Server::spawn(capped, sandbox).loaded();
    let _busy = server.start(NATIVE, &super::requests::endless());
    let mut idle = Vec::from_iter((0..30).map(|_| TcpStream::connect(server.address()).unwrap()));
    idle.iter_mut().for_each(|connection| connection.write_all(b"GET /health HT").unwrap());
    server.wait_for(super::client::RUNNING, 1);
    assert!(idle.iter_mut().any(|connection| {
        connection.set_nonblocking(true).unwrap();
        matches!(connection.read(&mut [0]), Ok(0))
    }));
}

#[test]
fn json_is_limited_in_depth_and_in_values() {
    let server = serve("qwen3", "");
    let send = |list: String| server.send("POST", "/tokenize", &[], format!("{{\"unknown\": {list}}}"));
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    send(nested(100)).json();
    send(nested(200)).refused(400, &["recursion limit"]);
    send(nested(100_000)).refused(400, &["recursion limit"]);
    send(format!("[{}0]", "0,".repeat(1 << 21))).refused(400, &["2097152 JSON values"]);
    send(format!("[{}0]", r#"{"a":1},"#.repeat(1 << 18))).refused(400, &["262144 JSON fields and lists"]);
    server.post(CHAT, &request(json!({"tools": vec![0; 1 << 18]}))).refused(400, &["262144", "messages and tools"]);
    send(format!("\"\\\"{}\"", ",".repeat(1 << 21))).json();
}

#[test]
fn a_request_may_have_2048_inputs() {
    let server = serve("qwen3", "--embeddings");
    let inputs = |count| json!({"input": vec![[7]; count], "dimensions": 1});
    server.post("/v1/embeddings", &inputs(2049)).refused(400, &["input", "2048"]);
    server.post(NATIVE, &request(json!({"prompt": vec!["a"; 2049]}))).refused(400, &["prompt", "2048"]);
    server.post(TEXT, &request(json!({"prompt": vec!["a"; 17], "n": 128}))).refused(400, &["2048 choices"]);
    assert_eq!(server.metric(PROMPT_TOKENS), 0);
    assert_eq!(items(&server.post("/v1/embeddings", &inputs(2048)).json()["data"]).len(), 2048);

    let body = json!({"query": "a", "documents": vec!["a"; 2049]});
    serve_embed_fixture("bert-rerank/hf", "").post("/v1/rerank", &body).refused(400, &["documents", "2048"]);
}

#[test]
fn a_small_request_cannot_ask_for_a_vast_amount() {
    let server = serve("qwen3", "-c 40000 --kv-memory 64M --embeddings");
    let body = request(json!({"prompt": vec![7; 33_000], "n": 128}));
    server.post(NATIVE, &body).refused(400, &["4194304 tokens"]);
    server.post("/embeddings", &json!({"input": vec!["7".repeat(33_000); 8]})).refused(400, &["16777216 numbers"]);
    let body = request(json!({"prompt": vec!["a"; 16], "n": 128, "logit_bias": vec![[1, 1]; 10_000]}));
    server.post(NATIVE, &body).refused(400, &["67108864 bytes of settings"]);
    assert_eq!(server.metric(PROMPT_TOKENS), 0);
}

#[test]
fn lists_in_a_request_have_their_limits() {
    let server = serve("qwen3", "");
    let texts = |count| Value::from_iter((0..count).map(|number| format!("text {number}")));
    for (name, within, past, limit) in [
        ("n", json!(128), json!(129), "128"),
        ("stop", texts(256), texts(257), "256"),
        ("stop", json!("x".repeat(1024)), json!("x".repeat(1025)), "1024"),
        ("response_fields", texts(64), texts(65), "64"),
        ("dry_sequence_breakers", texts(64), texts(65), "64"),
        ("samplers", json!(vec!["top_k"; 16]), json!(vec!["top_k"; 17]), "16"),
        ("logit_bias", json!([["x", 1]]), json!([["x".repeat((1 << 18) + 1), 1]]), "262144"),
    ] {
        server.post(NATIVE, &request(json!({name: past}))).refused(400, &[name, limit]);
        server.post(NATIVE, &request(json!({name: within, "max_tokens": 1}))).json();
    }
}

#[test]
fn schemas_and_grammars_are_limited_in_size() {
    let server = serve("qwen3", "");
    let large = "x".repeat(1 << 20);
    let refused =
        |name: &str, value: Value| server.post(CHAT, &request(json!({name: value}))).refused(400, &[name, "more than"]);
    refused("json_schema", json!({"const": large}));
    refused("grammar", json!(format!("root ::= \"{large}\"")));
    refused("grammar", json!(format!("root ::= {}\"a\"{}", "(".repeat(50_000), ")".repeat(50_000))));
    assert_eq!(server.metric(PROMPT_TOKENS), 0);
}

#[test]
fn a_step_with_very_many_events_does_not_count_as_a_client_that_lags() {
    let prompts = Vec::from_iter((0..64).map(|token| vec![token; 300]));
    let body = request(json!({"prompt": prompts, "echo": true, "logprobs": 0, "max_tokens": 1}));
    assert_eq!(items(&serve("qwen3", "-b 65536 -np 64").post(TEXT, &body).json()["choices"]).len(), 64);
}
