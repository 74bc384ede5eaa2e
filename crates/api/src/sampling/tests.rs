use std::collections::HashMap;
use std::path::Path;

use chaski_engine::{MirostatVersion, Sampler, Sampling, Stage};
use chaski_gguf::Gguf;
use chaski_text::{EncodeOptions, Token, Tokenizer};
use serde_json::{Value, json};

use super::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures");
const RANDOM: u64 = 77;

fn open(name: &str) -> Tokenizer {
    Tokenizer::new(&Gguf::open(&Path::new(FIXTURES).join(name)).unwrap().metadata).unwrap()
}

fn tokenizer() -> Tokenizer {
    open("vocab/qwen35/vocab.gguf")
}

fn fields(json: Value) -> SamplingFields {
    serde_json::from_value(json).unwrap()
}

fn resolve(json: Value) -> Sampling {
    fields(json).resolve(&tokenizer(), RANDOM).unwrap()
}

/// A line of what tools/make_sampling_cases.py writes.
#[derive(Deserialize)]
struct Case {
    vocabulary: String,
    fields: Value,
    logits: Vec<(Token, f32)>,
    history: Vec<Token>,
    taken: Vec<Token>,
    kept: Vec<Vec<(Token, f32)>>,
}

impl Case {
    /// The distribution of each draw, if this seed takes the tokens that llama.cpp took.
    fn distributions(&self, sampling: Sampling, vocab_size: usize) -> Option<Vec<HashMap<Token, f32>>> {
        let mut sampler = Sampler::new(sampling);
        let draw = |step| {
            let mut logits = vec![f32::NEG_INFINITY; vocab_size];
            self.logits.iter().for_each(|&(token, logit)| logits[token as usize] = logit);
            let token = sampler.sample(&mut logits, &self.history).unwrap();
            let is_on_course = self.taken.get(step).is_none_or(|&taken| taken == token);
            is_on_course.then(|| sampler.probabilities(vocab_size).top.into_iter().collect())
        };
        (0..self.kept.len()).map(draw).collect()
    }
}

#[test]
fn the_distributions_are_those_of_llama_cpp() {
    let (mut tokenizers, mut worst) = (HashMap::new(), 0f32);
    let lines = std::fs::read_to_string(Path::new(FIXTURES).join("sampling/cases.jsonl")).unwrap();
    for (line, text) in (1..).zip(lines.lines()) {
        let case: Case = serde_json::from_str(text).unwrap();
        let tokenizer = tokenizers.entry(case.vocabulary.clone()).or_insert_with(|| open(&case.vocabulary));
        let sampling = fields(case.fields.clone()).resolve(tokenizer, 0).unwrap();
        let with_seed = |seed| case.distributions(Sampling { seed, ..sampling.clone() }, tokenizer.vocab_size());
        let found = (0..5000).find_map(with_seed).unwrap_or_else(|| panic!("line {line}: no seed takes its way"));
        for (found, expected) in found.iter().zip(&case.kept) {
            assert_eq!(found.len(), expected.len(), "line {line}: {}", case.fields);
            for (token, probability) in expected {
                let error = (found.get(token).unwrap_or(&0.0) / probability - 1.0).abs();
                assert!(error < 1e-4, "line {line}, token {token}: off by {error} with {}", case.fields);
                worst = worst.max(error);
            }
        }
    }
    println!("{} cases, largest relative error {worst:e}", lines.lines().count());
}

#[test]
fn absent_null_and_unknown_fields_give_the_defaults() {
    let nulls = Value::from_iter(SamplingFields::NAMES.iter().map(|&name| (name, Value::Null)));
    for json in [json!({}), json!({"tfs_z": 1}), nulls] {
        assert_eq!(resolve(json), Sampling { seed: RANDOM, ..Sampling::default() });
    }
}

#[test]
fn a_request_goes_over_the_defaults() {
    let defaults = fields(json!({"top_k": 3, "min_p": 0.5, "dry_base": 3, "ignore_eos": true, "seed": 4}));
    let request = fields(json!({"top_k": 5, "dry_base": 0.5, "ignore_eos": false, "seed": -1}));
    let merged = request.or(&defaults).resolve(&tokenizer(), RANDOM).unwrap();
    assert_eq!(merged, resolve(json!({"top_k": 5, "min_p": 0.5, "dry_base": 3})));
}

#[test]
fn numbers_are_clamped_as_in_llama_server() {
    let wild = json!({"temperature": -1, "top_k": -1, "top_p": 7, "min_p": -1, "xtc_threshold": 2, "dry_base": 0});
    assert_eq!(
        resolve(wild),
        resolve(json!({"temperature": 0, "top_k": 0, "top_p": 1, "min_p": 0, "xtc_threshold": 1}))
    );
    let sampling = resolve(json!({"top_k": 20.0, "repeat_last_n": -1, "mirostat": 9, "temperature": 1e300}));
    assert_eq!((sampling.top_k, sampling.penalty_window), (20, usize::MAX));
    assert_eq!((sampling.mirostat.version, sampling.temperature), (MirostatVersion::Two, f32::MAX));
}

#[test]
fn any_integer_is_a_seed() {
    let seeds = [json!(0), json!(u64::MAX), json!(i64::MIN), json!(-1), json!(u32::MAX)];
    assert_eq!(seeds.map(|seed| resolve(json!({"seed": seed})).seed), [0, u64::MAX, 1 << 63, RANDOM, RANDOM]);
}

#[test]
fn samplers_have_several_spellings() {
    for samplers in [json!("ky?pt"), json!(["Top-K", "typ", "tfs_z", "nucleus", "temp"])] {
        let stages = resolve(json!({"samplers": samplers})).stages;
        assert_eq!(stages, [Stage::TopK, Stage::TypicalP, Stage::TopP, Stage::Temperature]);
    }
}

#[test]
fn a_bias_has_several_forms() {
    let text = tokenizer().encode("a ferry", EncodeOptions::default());
    let mut expected = vec![(5, 1.5), (6, f32::NEG_INFINITY)];
    expected.extend(text.iter().map(|&token| (token, -2.0)));
    let pairs = json!([[5, 1.5], [6, false], ["a ferry", -2], [7, true], [-1, 1], [999_999, 1], [8], null]);
    let object = json!({"5": 1.5, "6": false, "a ferry": -2, "7": "high", "-1": 1, "999999": 1});
    for bias in [pairs, object] {
        assert_eq!(resolve(json!({"logit_bias": bias})).logit_bias, expected);
    }
    let banned = Vec::from_iter(tokenizer().end_of_generation().iter().map(|&token| (token, f32::NEG_INFINITY)));
    assert!(!banned.is_empty() && resolve(json!({"ignore_eos": true})).logit_bias == banned);
}

#[test]
fn the_tokens_that_a_file_suppresses_are_banned() {
    let mut metadata = Gguf::open(&Path::new(FIXTURES).join("vocab/qwen35/vocab.gguf")).unwrap().metadata;
    metadata.set("tokenizer.ggml.suppress_tokens", vec![7, -1, 999_999]);
    let sampling = fields(json!({})).resolve(&Tokenizer::new(&metadata).unwrap(), RANDOM).unwrap();
    assert_eq!(sampling.logit_bias, [(7, f32::NEG_INFINITY)]);
}

#[test]
fn a_refusal_names_its_field() {
    for (name, value) in [
        ("repeat_penalty", json!(0)),
        ("presence_penalty", json!(1e300)),
        ("frequency_penalty", json!(-1e300)),
        ("min_keep", json!(-1)),
        ("dry_allowed_length", json!(-1)),
        ("dry_sequence_breakers", (0..65).map(|number| number.to_string()).collect()),
        ("samplers", json!("k".repeat(17))),
        ("logit_bias", json!([["a".repeat(300_000), 1]])),
    ] {
        assert_eq!(fields(json!({name: value})).resolve(&tokenizer(), 0).unwrap_err().name, name);
    }
}

#[test]
fn what_is_shown_is_complete_and_reads_back() {
    let given = fields(json!({
        "dry_multiplier": 0.8, "dry_penalty_last_n": -1, "dry_sequence_breakers": ["ferry"], "mirostat": 1,
        "samplers": "tyd", "logit_bias": {"a": false, "3": 0.5}, "seed": u64::MAX, "top_n_sigma": 2,
    }));
    let resolved = given.resolve(&tokenizer(), RANDOM).unwrap();
    let shown = serde_json::to_value(given.shown(&resolved)).unwrap();
    assert!(SamplingFields::NAMES.iter().all(|&name| !shown[name].is_null()), "{shown}");
    assert_eq!(shown["samplers"], json!(["temperature", "typ_p", "dry"]));
    let shown_biases = shown["logit_bias"].as_array().unwrap();
    assert!(shown_biases[0]["bias"].is_null() && shown_biases.contains(&json!({"token": 3, "bias": 0.5})));
    assert_eq!(resolve(shown), resolved);
}
