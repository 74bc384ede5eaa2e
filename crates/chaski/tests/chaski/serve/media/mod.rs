//! Images and audio in requests.

mod caching;
mod errors;
mod links;
mod loading;
mod prompts;
mod results;
mod smolvlm;

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::client::{Client, items, with};
use super::process::{Server, command};
use super::requests::{CHAT, Reply};
use crate::common::{self, Sandbox, media_fixture as path};

const ENCODED: &str = "chaski:media_tokens_encoded_total";
/// It takes both images and audio.
const OMNI: &str = "qwen25omni";

fn read(family: &str, file: &str) -> Vec<u8> {
    fs::read(path(&format!("{family}/{file}"))).unwrap()
}

fn families() -> Vec<String> {
    let names = fs::read_dir(path("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let families = Vec::from_iter(names);
    assert!(families.len() >= 6, "{families:?}");
    families
}

/// Serves a family's model with its projector. The flags may give other threads.
fn serve(family: &str, flags: &str) -> Server {
    serve_model(Sandbox::new(), &path(&format!("{family}/model.gguf")), family, flags)
}

fn serve_model(sandbox: Sandbox, model: &str, family: &str, flags: &str) -> Server {
    let mut command = command(&sandbox, model, flags);
    command.args(["--mmproj", &path(&format!("{family}/mmproj.gguf"))]);
    Server::spawn(command, sandbox).loaded()
}

/// Requests with their files put in, and what transformers gives for each.
fn cases(family: &str) -> Vec<Value> {
    let [first, more] = ["expected.json", "more.json"].map(|file| serde_json::from_slice(&read(family, file)).unwrap());
    let mut cases = [&[first], items(&more)].concat();
    let messages = cases.iter_mut().flat_map(|case| case["request"]["messages"].as_array_mut().unwrap());
    for part in messages.filter_map(|message| message["content"].as_array_mut()).flatten() {
        if let Some(file) = part["image_url"]["url"].as_str() {
            *part = image(&read(family, file));
        } else if let Some(file) = part["input_audio"]["data"].as_str() {
            *part = audio(&read(family, file));
        }
    }
    cases
}

fn base64(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn linked(url: &str) -> Value {
    json!({"type": "image_url", "image_url": {"url": url}})
}

fn image(bytes: &[u8]) -> Value {
    linked(&format!("data:image/png;base64,{}", base64(bytes)))
}

fn audio(bytes: &[u8]) -> Value {
    json!({"type": "input_audio", "input_audio": {"data": base64(bytes), "format": "wav"}})
}

/// The start of a BMP file of 32-bit pixels.
fn bmp_header(width: u32, height: u32) -> Vec<u8> {
    let fields = [0, 0, 54, 40, width, height, 32 << 16 | 1, 0, 0, 0, 0, 0, 0];
    b"BM".iter().copied().chain(fields.into_iter().flat_map(u32::to_le_bytes)).collect()
}

/// A square of noise.
fn bmp(side: u32, seed: u32) -> Vec<u8> {
    let pixels = (0..side * side).flat_map(|index| (index + seed).wrapping_mul(2_654_435_761).to_le_bytes());
    bmp_header(side, side).into_iter().chain(pixels).collect()
}

/// Noise at 16 kHz, of which 40 ms make a token.
fn wav(milliseconds: u32) -> Vec<u8> {
    common::wav((0..milliseconds * 16).map(|index| index.wrapping_mul(index) as i16))
}

/// A short, greedy request with logprobs.
fn chat(messages: Value) -> Value {
    let settings = json!({"max_tokens": 3, "temperature": 0, "ignore_eos": true, "n_probs": 3});
    with(&settings, json!({"messages": messages}))
}

/// The same, of one message.
fn asking(parts: &[Value]) -> Value {
    chat(json!([{"role": "user", "content": parts}]))
}

impl Client {
    #[track_caller]
    fn ask(&self, parts: &[Value]) -> Reply {
        self.reply(CHAT, &asking(parts))
    }

    #[track_caller]
    fn prompt_len(&self, parts: &[Value]) -> u64 {
        self.post(CHAT, &asking(parts)).json()["usage"]["prompt_tokens"].as_u64().unwrap()
    }
}
