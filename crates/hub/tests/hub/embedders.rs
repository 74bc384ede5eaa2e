//! Embedders and rerankers by name.

use std::fs;

use chaski_gguf::{BlockType, Gguf};
use chaski_hub::{Hub, Settings};
use chaski_text::{EncodeOptions, RerankFormat, Tokenizer};
use safetensors::SafeTensors;
use serde_json::{Value, json};

use crate::files::{fixture, write};
use crate::imports::files;
use crate::world::World;

fn pooling(gguf: &Gguf) -> Option<u32> {
    let architecture: &str = gguf.metadata.get("general.architecture").unwrap();
    gguf.metadata.optional(&format!("{architecture}.pooling_type")).unwrap()
}

#[test]
fn the_files_that_tell_the_pooling_are_fetched() {
    for (name, expected) in [("bert", 1), ("bert-rerank", 4), ("qwen3-embed", 3)] {
        let world = World::new();
        world.server.publish("o/r", files(&format!("../embed/{name}")));
        assert_eq!(pooling(&Gguf::open(&world.hub().resolve("o/r").unwrap()).unwrap()), Some(expected), "{name}");
    }
}

#[test]
fn a_folder_is_imported_again_when_its_pooling_changes() {
    let (world, folder) = (World::new(), tempfile::tempdir().unwrap());
    files("../embed/bert").iter().for_each(|(name, bytes)| write(&folder.path().join(name), bytes));
    let import = || pooling(&Gguf::open(&world.hub().resolve(folder.path()).unwrap()).unwrap());
    assert_eq!(import(), Some(1));
    write(&folder.path().join("1_Pooling/config.json"), br#"{"pooling_mode": "cls"}"#);
    assert_eq!(import(), Some(2));
}

#[test]
#[ignore = "needs huggingface.co, and downloads 180 MB"]
fn real_models_are_imported_by_name_without_loss() {
    let home = tempfile::tempdir().unwrap();
    let Settings { hub_cache, own_cache, .. } = Settings::new(home.path());
    let from_variables = Settings::from_variables(|name| std::env::var_os(name)).unwrap();
    let hub = Hub::new(Settings { hub_cache, own_cache, ..from_variables }).unwrap();
    let real: Value = serde_json::from_slice(&fs::read(fixture("../embed/real.json")).unwrap()).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();

    // Six layers of sixteen tensors, three tables and their norm.
    const ENCODER: usize = 6 * 16 + 5;
    let import = |role: &str, expected_pooling, tensors, pairs: &[(&str, &str)]| {
        let model = text(&real[role]["model"]);
        let gguf = Gguf::open(&hub.resolve(&model).unwrap()).unwrap();
        assert_eq!((pooling(&gguf), gguf.tensors().len()), (Some(expected_pooling), tensors));
        let keys = ["block_count", "context_length", "embedding_length", "feed_forward_length", "attention.head_count"];
        assert_eq!(keys.map(|key| gguf.metadata.get::<u32>(&format!("bert.{key}")).unwrap()), [6, 512, 384, 1536, 12]);
        assert!(gguf.tensors().all(|tensor| tensor.block_type() == BlockType::F32));
        let bytes = fs::read(hub.source(&model).unwrap().join("model.safetensors")).unwrap();
        let source = SafeTensors::deserialize(&bytes).unwrap();
        for (from, to) in pairs {
            let tensor = gguf.tensor(to).unwrap();
            assert!(*tensor.read_rows(0..tensor.rows()).unwrap() == *source.tensor(from).unwrap().data(), "{to}");
        }
        (Tokenizer::new(&gguf.metadata).unwrap(), gguf.metadata)
    };

    let pairs = [
        ("embeddings.word_embeddings.weight", "token_embd.weight"),
        ("encoder.layer.5.output.LayerNorm.bias", "blk.5.layer_output_norm.bias"),
    ];
    let (tokenizer, _) = import("embedder", 1, ENCODER, &pairs);
    for case in real["embedder"]["texts"].as_array().unwrap() {
        let tokens = tokenizer.encode(&text(&case["text"]), EncodeOptions { add_special: true, parse_special: false });
        assert_eq!(json!(tokens), case["ids"]);
    }

    let pairs = [("bert.pooler.dense.weight", "cls.weight"), ("classifier.weight", "cls.output.weight")];
    let (tokenizer, metadata) = import("reranker", 4, ENCODER + 4, &pairs);
    let format = RerankFormat::new(&metadata, &tokenizer).unwrap();
    for case in real["reranker"]["pairs"].as_array().unwrap() {
        let pair = format.encode(&text(&case["query"]), &text(&case["document"]), &tokenizer);
        assert_eq!(json!(pair.tokens), case["ids"]);
        assert_eq!(case["types"].as_array().unwrap().iter().position(|kind| kind == 1), Some(pair.second_start));
    }
}
