//! The tokenizers against Hugging Face's, the templates against Jinja, and the properties of both.

mod damaged;
mod prompts;
mod properties;
mod rerank;
mod templates;
mod tokenizers;
mod unigram;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use chaski_gguf::{Gguf, Metadata};
use chaski_text::{EncodeOptions, Token, Tokenizer};
use serde_json::Value;

const PLAIN: EncodeOptions = EncodeOptions { add_special: false, parse_special: false };
const PARSED: EncodeOptions = EncodeOptions { add_special: false, parse_special: true };

const LLAMA: &str = "text/llama/model.gguf";
const QWEN: &str = "text/qwen2/model.gguf";
const GEMMA3: &str = "text/gemma3/model.gguf";
const GEMMA4: &str = "vocab/gemma4/vocab.gguf";
const PHI3: &str = "vocab/phi3/vocab.gguf";

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures").join(name)
}

fn metadata(name: &str) -> Metadata {
    Gguf::open(&fixture(name)).unwrap().metadata
}

fn tokenizer(name: &str) -> Tokenizer {
    Tokenizer::new(&metadata(name)).unwrap()
}

fn read_json(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(fixture(name)).unwrap()).unwrap()
}

/// A fixture's metadata with more tokens, each with its GGUF type.
fn with_tokens(name: &str, more: &[(&str, i32)]) -> Metadata {
    let mut metadata = metadata(name);
    let mut tokens = metadata.get::<&[String]>("tokenizer.ggml.tokens").unwrap().to_vec();
    let mut types: Vec<i32> = metadata.get("tokenizer.ggml.token_type").unwrap();
    tokens.extend(more.iter().map(|&(text, _)| text.to_owned()));
    types.extend(more.iter().map(|&(_, token_type)| token_type));
    metadata.set("tokenizer.ggml.tokens", tokens);
    metadata.set("tokenizer.ggml.token_type", types);
    metadata
}

fn pieces<'a>(tokenizer: &Tokenizer, tokens: impl IntoIterator<Item = &'a Token>) -> Vec<String> {
    tokens.into_iter().map(|&token| String::from_utf8_lossy(tokenizer.piece(token)).into_owned()).collect()
}

/// The files with some extension in a folder of the public test files.
fn vectors(folder: &str, extension: &str) -> Vec<PathBuf> {
    let root = std::env::var_os("CHASKI_VECTORS").expect("CHASKI_VECTORS names the folder with vocab/ and templates/");
    let files = std::fs::read_dir(Path::new(&root).join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.filter(|path| path.extension().is_some_and(|other| other == extension)).collect();
    assert!(!files.is_empty(), "no .{extension} file in {folder}");
    files
}

/// Runs a script from tools/, with JSON in (if any) and JSON out.
fn python(script: &str, arguments: &[&str], input: Option<&Value>) -> Value {
    let python = std::env::var_os("CHASKI_PYTHON").expect("CHASKI_PYTHON names a Python with jinja2 and tokenizers");
    let mut command = Command::new(python);
    command.arg(repository().join("tools").join(script)).args(arguments);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    if let Some(input) = input {
        serde_json::to_writer(std::io::BufWriter::new(child.stdin.take().unwrap()), input).unwrap();
    }
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{script} failed");
    serde_json::from_slice(&output.stdout).unwrap()
}
