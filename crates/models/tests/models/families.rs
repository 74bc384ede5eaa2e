//! Each family on the interpreter, against transformers.

use chaski_graph::{Backend, Batch, Share, Token};
use chaski_models::Model;
use serde_json::Value;

use crate::{File, fixture, interpreter};

/// With an F32 cache, only transformers' own rounding is left.
const TOLERANCE: f32 = 5e-4;

pub const FAMILIES: [&str; 13] = [
    "deepseek2",
    "deepseek2-lite",
    "gemma4",
    "gemma4-moe",
    "gpt-oss",
    "lfm2",
    "mistral3",
    "mixtral",
    "phi3",
    "qwen35",
    "qwen35-fused",
    "qwen35moe",
    "qwen3moe",
];

/// The largest error of a logprob over a fixture's steps.
pub fn distance(name: &str, model: Model) -> f32 {
    let expected = std::fs::read(fixture("text").join(name).join("expected.json")).unwrap();
    let expected: Value = serde_json::from_slice(&expected).unwrap();
    let mut tokens: Vec<Token> = serde_json::from_value(expected["prompt"].clone()).unwrap();
    let mut backend = interpreter(model);
    let (mut past, mut worst) = (0, 0f32);
    for step in expected["steps"].as_array().unwrap() {
        let (mut batch, outputs) = (Batch::default(), tokens.len() - 1..tokens.len());
        batch.push(Share { tokens: &tokens, past, pages: &[0, 1], outputs, ..Share::default() });
        backend.submit(&batch).unwrap();
        let logits = backend.outputs().logits;
        let log_sum = logits.iter().map(|logit| logit.exp()).sum::<f32>().ln();
        assert!(log_sum.is_finite(), "{name}");
        for (token, logprob) in serde_json::from_value::<Vec<(usize, f32)>>(step["top"].clone()).unwrap() {
            worst = worst.max((logits[token] - log_sum - logprob).abs());
        }
        past += tokens.len();
        tokens = vec![serde_json::from_value(step["token"].clone()).unwrap()];
    }
    worst
}

#[track_caller]
pub fn assert_matches(name: &str, file: File) {
    let distance = distance(name, file.model().unwrap());
    println!("{name}: largest logprob error {distance:.6}");
    assert!(distance < TOLERANCE, "{name}: {distance}");
}

#[test]
fn each_family_matches_transformers() {
    for name in FAMILIES {
        assert_matches(name, File::text(name));
    }
}

#[test]
fn other_names_of_an_architecture_run_alike() {
    let sections = vec![6u32, 5, 5, 0];
    assert_matches("qwen3moe", File::text("qwen3moe").called("qwen3vlmoe").with("rope.dimension_sections", sections));
    assert_matches("deepseek2", File::text("deepseek2").called("mistral4"));
    assert_matches(
        "lfm2",
        File::text("lfm2").called("lfm2moe").renamed("token_embd_norm.weight", "output_norm.weight"),
    );
}

#[test]
fn an_architecture_that_we_lack_is_refused_with_those_that_we_have() {
    for cause in ["\"rwkv7\" is not supported", "deepseek2, gemma3, gemma4, gpt-oss", "qwen35, qwen35moe"] {
        File::text("lfm2").called("rwkv7").assert_refused(cause);
    }
}
