//! The audio routes, on the tiny Whisper checkpoint.

use std::io::Write;
use std::net::TcpStream;

use super::client::{Answer, CACHE_IN_USE, Client, REPLY_TOKENS, RUNNING, items};
use super::openapi::fits;
use super::process::{Server, serve, serve_in, wait_until};
use crate::common::{Sandbox, wav};
use crate::transcribe::{fixture, sweep};

const PATH: &str = "/v1/audio/transcriptions";
const FORM: &str = "multipart/form-data; boundary=frontier";

fn serve_whisper(flags: &str) -> Server {
    serve_in(Sandbox::new(), &fixture("tiny"), flags)
}

/// The fields are `name=value`, with spaces between them.
fn form(file: &[u8], fields: &str) -> Vec<u8> {
    let fields = fields.split_whitespace().map(|field| field.split_once('=').unwrap());
    let parts = [("file", file)].into_iter().chain(fields.map(|(name, value)| (name, value.as_bytes())));
    let part = |(name, value): (&str, &[u8])| {
        [format!("--frontier\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n").as_bytes(), value, b"\r\n"]
            .concat()
    };
    parts.flat_map(part).chain(*b"--frontier--\r\n").collect()
}

fn upload(client: &Client, path: &str, form: Vec<u8>) -> Answer {
    client.send("POST", path, &[("content-type", FORM)], form)
}

#[test]
fn every_format_has_its_content_type_and_the_same_segments() {
    let (server, file) = (serve_whisper(""), sweep(31));
    let ask =
        |format| upload(&server, PATH, form(&file, &format!("model=whisper-1 language= response_format={format}")));
    let (verbose, plain) = (ask("verbose_json").json(), ask("json").json());
    assert_eq!(plain["text"], verbose["text"]);
    assert_eq!(ask("text").text.trim(), verbose["text"]);
    for (format, kind) in [("srt", "text/plain; charset=utf-8"), ("vtt", "text/vtt; charset=utf-8")] {
        let answer = ask(format);
        assert_eq!(answer.header("content-type"), Some(kind));
        assert_eq!(answer.text.matches(" --> ").count(), items(&verbose["segments"]).len());
    }
    let translated = upload(&server, "/v1/audio/translations", form(&file, "response_format=verbose_json")).json();
    assert!(translated["task"] == "translate" && translated["segments"] != verbose["segments"]);

    let document = server.get("/openapi.json").json();
    let post = &document["paths"][PATH]["post"];
    assert!(post["requestBody"]["content"]["multipart/form-data"].is_object());
    let schema = &post["responses"]["200"]["content"]["application/json"]["schema"];
    assert!([verbose, plain].iter().all(|answer| fits(answer, schema, &document, true)));
}

#[test]
fn bad_forms_are_refused() {
    let (server, file) = (serve_whisper(""), sweep(1));
    let cases = [
        ("language=Klingon", "Klingon"),
        ("temperature=warm", "temperature"),
        ("temperature=NaN", "from 0 to 1"),
        ("response_format=xml", "verbose_json"),
        ("timestamp_granularities[]=word timestamp_granularities[]=segment", "only segments"),
        ("stream=true", "stream"),
        ("file=again", "more than one"),
        (&"a=b ".repeat(99), "64 fields"),
        (&format!("prompt={}", "a".repeat(70_000)), "64 KiB"),
    ];
    for (fields, words) in cases {
        upload(&server, PATH, form(&file, fields)).refused(400, &[words]);
    }
    upload(&server, PATH, form(b"not a recording", "")).refused(400, &["file", "WAV"]);
    upload(&server, PATH, form(&file, "")[..999].to_vec()).refused(400, &["damaged"]);
    upload(&server, PATH, b"--frontier--\r\n".to_vec()).refused(400, &["no `file`"]);
    server.post(PATH, &serde_json::json!({})).refused(400, &["multipart/form-data"]);
    // A long prompt is cut, and a file may be larger than any JSON.
    upload(&server, PATH, form(&file, &format!("prompt={} temperature=0.5", "z".repeat(9000)))).json();
    upload(&server, PATH, form(&vec![1; 17 << 20], "")).refused(400, &["WAV"]);
    upload(&serve("llama", ""), PATH, form(&file, "")).refused(501, &["Whisper"]);
}

#[test]
fn a_recording_keeps_its_place_between_windows_until_its_client_leaves() {
    let server = serve_whisper("-np 1 --max-queue 0");
    let (host, body) = (server.address(), form(&sweep(600), ""));
    let mut connection = TcpStream::connect(host).unwrap();
    let head = format!(
        "POST {PATH} HTTP/1.1\r\nHost: {host}\r\nContent-Type: {FORM}\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    connection.write_all(&[head.as_bytes(), &body].concat()).unwrap();
    wait_until("the first window", || server.metric(REPLY_TOKENS) > 0);
    let short = || upload(&server, PATH, form(&wav(0..1), ""));
    // No window has more than 96 tokens.
    wait_until("the second window", || {
        short().refused(429, &["queue"]);
        server.metric(REPLY_TOKENS) > 100
    });
    drop(connection);
    wait_until("a place", || short().status == 200);
    assert_eq!([RUNNING, CACHE_IN_USE].map(|name| server.metric(name)), [0; 2]);
}
