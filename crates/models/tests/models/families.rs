//! Each family on the interpreter, against transformers.

use chaski_graph::{Backend, Batch, CacheType, CacheTypes, Interpreter, Share, Token};
use chaski_models::Model;
use serde_json::Value;

use crate::{File, fixture};

/// With an F32 cache, only transformers' own rounding is left.
const TOLERANCE: f32 = 5e-4;

pub const FAMILIES: [&str; 11] = [
    "deepseek2",
    "gemma4",
    "gemma4-moe",
    "gpt-oss",
    "lfm2",
    "mistral3",
    "phi3",
    "qwen35",
    "qwen35-fused",
    "qwen35moe",
    "qwen3moe",
];

impl File {
    pub fn text(name: &str) -> Self {
        Self::at(&format!("text/{name}/model.gguf"))
    }
}

/// The largest error of a logprob over a fixture's steps.
pub fn distance(name: &str, model: Model) -> f32 {
    let expected = std::fs::read(fixture("text").join(name).join("expected.json")).unwrap();
    let expected: Value = serde_json::from_slice(&expected).unwrap();
    let mut tokens: Vec<Token> = serde_json::from_value(expected["prompt"].clone()).unwrap();
    let mut backend = Interpreter::new(model.graph, CacheTypes { keys: CacheType::F32, values: CacheType::F32 });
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
