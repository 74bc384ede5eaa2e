//! Vocabularies, texts and chat templates.

#![no_main]

use std::collections::BTreeMap;
use std::sync::LazyLock;

use chaski_fuzz::fixtures::{self, GGUFS};
use chaski_fuzz::{case, count, input, items, metadata, text};
use chaski_text::{CHATML, Chat, ChatTemplate, EncodeOptions, RerankFormat, TextStream, Token, Tokenizer};
use serde_json::{Value, json};

chaski_fuzz::target!(seeds, ["text/src/tokenizer", "text/src/chat"], check);

static TOKENIZERS: LazyLock<BTreeMap<&str, Tokenizer>> = LazyLock::new(|| {
    GGUFS.iter().filter_map(|(&name, gguf)| Some((name, Tokenizer::new(&gguf.metadata).ok()?))).collect()
});

/// Those that do not normalize.
const LOSSLESS: [&str; 4] =
    ["text/llama/model.gguf", "text/gemma3/model.gguf", "vocab/gemma4/vocab.gguf", "vocab/deepseek2/vocab.gguf"];

static CHATS: LazyLock<BTreeMap<&str, ChatTemplate>> = LazyLock::new(|| {
    let source = ["{{ bos_token }}", CHATML, "{{ eos_token }}"].concat();
    LOSSLESS.map(|name| (name, ChatTemplate::new(&source, &TOKENIZERS[name]).unwrap())).into()
});

fn seeds() -> Vec<Vec<u8>> {
    let (texts, templates) = (fixtures::json("vocab/cases.json"), fixtures::json("templates/cases.json"));
    let mut texts = items(&texts["texts"]).iter().cycle();
    let mut seeds = Vec::new();
    for name in TOKENIZERS.keys() {
        let vocabulary = metadata::describe(&GGUFS[name].metadata, |key, _| key.starts_with("tokenizer"));
        seeds.push(
            json!({"file": name, "metadata": vocabulary, "text": "a<s> the  é中\n<|im_end|>12", "tokens": [1, 300]}),
        );
        seeds.extend(texts.by_ref().take(3).map(|text| json!({"file": name, "text": text, "tokens": [200, 9999]})));
    }
    let template =
        |case: &Value| json!({"file": LOSSLESS[0], "template": case["source"], "variables": case["variables"]});
    seeds.into_iter().chain(items(&templates).iter().map(template)).map(input).collect()
}

fn check(input: &[u8]) {
    let Some(case) = case(input) else { return };
    let (name, string) = (text(&case["file"]), text(&case["text"]));
    let Some(tokenizer) = TOKENIZERS.get(name) else { return };
    if case["metadata"].is_object() {
        let metadata = metadata::edited(&GGUFS[name].metadata, &case["metadata"]);
        let Ok(tokenizer) = Tokenizer::new(&metadata) else { return };
        _ = RerankFormat::new(&metadata, &tokenizer);
        return check_any(&tokenizer, &case);
    }
    check_any(tokenizer, &case);
    if LOSSLESS.contains(&name) && !string.contains('▁') {
        for parse_special in [false, true] {
            let tokens = tokenizer.encode(string, EncodeOptions { add_special: false, parse_special });
            assert_eq!(tokenizer.decode(&tokens), string);
        }
        let controls = |content| {
            let tokens = CHATS[name].encode(&chat(content), tokenizer).unwrap();
            Vec::from_iter(tokens.into_iter().filter(|&token| tokenizer.is_control(token)))
        };
        assert_eq!(controls(string), controls(""));
    }
    if let Some(Ok(template)) = case["template"].as_str().map(|source| ChatTemplate::new(source, tokenizer)) {
        let variables = case["variables"].as_object().cloned().unwrap_or_default();
        _ = template.encode(&Chat { variables, ..chat(string) }, tokenizer);
    }
}

/// What holds for every vocabulary: its tokens are its own, and streamed text is the whole text.
fn check_any(tokenizer: &Tokenizer, case: &Value) {
    for flag in [false, true] {
        let mut tokens =
            tokenizer.encode(text(&case["text"]), EncodeOptions { add_special: flag, parse_special: flag });
        assert!(tokens.iter().all(|&token| (token as usize) < tokenizer.vocab_size()));
        tokens.extend(items(&case["tokens"]).iter().map(|token| count(token) as Token));
        tokenizer.decode(&tokens);
        let (pieces, mut stream) =
            (Vec::from_iter(tokens.iter().map(|&token| tokenizer.piece(token))), TextStream::default());
        let streamed = String::from_iter(pieces.iter().map(|piece| stream.push(piece))) + &stream.finish();
        assert_eq!(streamed, String::from_utf8_lossy(&pieces.concat()));
    }
}

fn chat(content: &str) -> Chat {
    Chat { messages: vec![json!({"role": "user", "content": content})], ..Chat::default() }
}
