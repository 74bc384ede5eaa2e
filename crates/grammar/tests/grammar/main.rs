//! Constraints against independent judges: a plain recogniser for GBNF, and Python's `jsonschema` for schemas.

mod calls;
mod gbnf;
mod guide;
mod limits;
mod matcher;
mod publishers;
mod random_grammars;
mod random_schemas;
mod replies;
mod schemas;

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use chaski_gguf::Metadata;
use chaski_grammar::{Grammars, Matcher, Result};
use chaski_text::{Token, Tokenizer};

/// The first 256 tokens are the bytes. These follow, each with its GGUF type.
const WORDS: [(&str, i32); 18] = [
    ("<s>", 3),
    ("</s>", 3),
    ("<|im_end|>", 3),
    ("<think>", 4),
    ("</think>", 4),
    ("<unused>", 5),
    ("a", 1),
    ("ab", 1),
    ("bc", 1),
    ("aa", 1),
    ("abc", 1),
    ("cab", 1),
    ("é", 1),
    ("aè", 1),
    ("\":▁", 1),
    ("\"}", 1),
    (",▁\"", 1),
    ("10", 1),
];
const SIZE: usize = 256 + WORDS.len();
const START: Token = 256;
const ENDS: [Token; 2] = [257, 258];
const THINK: Token = 259;

static TOKENIZER: LazyLock<Arc<Tokenizer>> = LazyLock::new(|| tokenizer_with(&[]));
static GRAMMARS: LazyLock<Grammars> = LazyLock::new(|| Grammars::new(TOKENIZER.clone()));

fn tokenizer_with(more: &[(&str, i32)]) -> Arc<Tokenizer> {
    let bytes = (0..256).map(|byte| (format!("<0x{byte:02X}>"), 6));
    let (tokens, types): (Vec<_>, Vec<_>) =
        bytes.chain(WORDS.iter().chain(more).map(|&(word, kind)| (word.to_owned(), kind))).unzip();
    let mut metadata = Metadata::default();
    metadata.set("tokenizer.ggml.model", "llama");
    metadata.set("tokenizer.ggml.tokens", tokens);
    metadata.set("tokenizer.ggml.token_type", types);
    metadata.set("tokenizer.ggml.scores", vec![0.0_f32; SIZE + more.len()]);
    metadata.set("tokenizer.ggml.unknown_token_id", START);
    metadata.set("tokenizer.ggml.bos_token_id", START);
    metadata.set("tokenizer.ggml.eos_token_id", ENDS[0]);
    Arc::new(Tokenizer::new(&metadata).unwrap())
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn word(text: &str) -> Token {
    256 + WORDS.iter().position(|(word, _)| *word == text).unwrap() as Token
}

fn allowed(matcher: &mut Matcher) -> Result<Vec<Token>> {
    let mut logits = [0.0; SIZE];
    matcher.mask(&mut logits)?;
    Ok((0..).zip(logits).filter(|(_, logit)| *logit == 0.0).map(|(token, _)| token).collect())
}

/// Whether the masks let a whole text through, byte by byte.
fn matches(matcher: &Matcher, text: &str) -> bool {
    let mut matcher = matcher.clone();
    text.bytes().map(Token::from).chain([ENDS[0]]).all(|token| {
        let is_allowed = allowed(&mut matcher).unwrap().contains(&token);
        assert_eq!(matcher.accept(token).is_ok(), is_allowed, "token {token} of {text:?}");
        is_allowed
    })
}

#[track_caller]
fn assert_refused(result: Result<Matcher>, parts: &[&str]) {
    let message = result.err().expect("it should be refused").to_string();
    assert!(parts.iter().all(|part| message.contains(part)) && !message.contains('\n'), "{message}");
}
