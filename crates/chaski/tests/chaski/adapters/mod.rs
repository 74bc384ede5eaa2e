//! LoRA adapters. `.ci/gpu` and `.ci/openvino` run the tests against transformers on their back ends too.

mod embedding;
mod serving;

use std::fs;

use serde_json::{Value, json};

use crate::common::{Sandbox, expected_in, fixture};
use crate::serve::client::{assert_close, column, items};
use crate::serve::requests::Reply;

const TOLERANCE: f64 = 0.02;
/// The fixture that the adapter was made for.
const BASE: &str = "llama";
/// What [`sandbox`] calls the adapter: as a GGUF file, and as a PEFT folder.
const FORMS: [&str; 2] = ["a.gguf", "peft"];

fn adapter(file: &str) -> String {
    fixture("llama-lora", file)
}

/// With the adapter in both forms, and `b.gguf`, which is another.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    fs::copy(adapter("adapter.gguf"), sandbox.path("a.gguf")).unwrap();
    fs::create_dir(sandbox.path("peft")).unwrap();
    for file in ["adapter_config.json", "adapter_model.safetensors"] {
        fs::copy(adapter(&format!("adapter/{file}")), sandbox.path(&format!("peft/{file}"))).unwrap();
    }
    sandbox.write_edited_file("b.gguf", &adapter("adapter.gguf"), |_, tensors| {
        tensors.retain(|(info, _)| info.name().starts_with("blk.0."));
    });
    sandbox
}

/// What `ask` gets for a text completion is what transformers gives with the adapter at this scale.
#[track_caller]
fn assert_has_scale(scale: f32, ask: impl FnOnce(&Value) -> Reply) {
    let expected = expected_in(&match scale {
        0.0 => fixture(BASE, "expected.json"),
        1.0 => adapter("expected.json"),
        _ => adapter(&format!("expected-scale-{scale}.json")),
    });
    let (prompt, len) = (&expected.prompt, expected.tokens.len());
    let reply =
        ask(&json!({"prompt": prompt, "max_tokens": len, "temperature": 0, "ignore_eos": true, "logprobs": 10}));
    assert_eq!(items(&column(&json!(reply.logprobs), "id")), expected.tokens, "at {scale}");
    for (step, top) in reply.logprobs.iter().zip(&expected.top) {
        let found = |id: u32| items(&step["top_logprobs"]).iter().find(|entry| entry["id"] == id).unwrap();
        let (found, wanted) = top.iter().map(|&(id, logprob)| (found(id)["logprob"].clone(), json!(logprob))).unzip();
        assert_close(&Value::Array(found), &Value::Array(wanted), TOLERANCE, &format!("at {scale}"));
    }
}
