//! Whisper's one file. `tools/make_whisper_fixture.py` writes the checkpoint.

use chaski_gguf::BlockType;

use super::*;
use crate::world::World;

const CONFIG: &str = "config.json";
const GENERATION: &str = "generation_config.json";
const TOKENIZER: &str = "tokenizer.json";

fn whisper() -> Folder {
    Folder::copy_of(&fixture("../whisper/tiny"))
}

fn json_of(folder: &Folder, file: &str) -> Value {
    serde_json::from_slice(&folder.read(file)).unwrap()
}

/// The name that `docs/convert.md` gives a tensor of the checkpoint.
fn documented_name(stored: &str) -> String {
    let encoder = [
        ("model.encoder.", "a."),
        ("conv", "conv1d."),
        ("self_attn_layer_norm", "ln1"),
        ("final_layer_norm", "ln2"),
        ("layer_norm", "post_ln"),
    ];
    let decoder = [
        ("model.decoder.", ""),
        ("encoder_attn", "cross_attn"),
        ("final_layer_norm", "ffn_norm"),
        ("attn_layer_norm", "attn_norm"),
        ("layer_norm", "output_norm"),
        ("out_proj", "output_proj"),
    ];
    let shared = [
        ("layers", "blk"),
        ("self_attn", "attn"),
        ("attn.", "attn_"),
        ("_proj", ""),
        ("fc1", "ffn_up"),
        ("fc2", "ffn_down"),
        ("embed_positions", "position_embd"),
        ("embed_tokens", "token_embd"),
    ];
    let own = if stored.starts_with("model.encoder.") { &encoder[..] } else { &decoder[..] };
    own.iter().chain(&shared).fold(stored.to_owned(), |name, (from, to)| name.replace(from, to))
}

#[test]
fn every_tensor_arrives_unchanged() {
    let folder = whisper();
    let (gguf, stored) = (folder.import(), folder.tensors());
    assert_eq!(gguf.tensors().len(), stored.len());
    for (name, (_, mut shape, data)) in stored {
        let tensor = gguf.tensor(&documented_name(&name)).unwrap_or_else(|| panic!("{name} is missing"));
        let is_matrix = shape.len() == 2 && !name.contains("positions");
        shape.extend((name.contains("conv") && name.ends_with("bias")).then_some(1));
        assert!(tensor.shape().iter().eq(shape.iter().rev()), "{tensor:?}");
        assert!(tensor.dequantize().unwrap().iter().flat_map(|value| value.to_le_bytes()).eq(data), "{tensor:?}");
        assert_eq!(tensor.block_type(), if is_matrix { BlockType::F16 } else { BlockType::F32 }, "{tensor:?}");
    }
}

#[test]
fn weights_that_f16_cannot_hold_stay_f32() {
    let folder = whisper();
    folder.edit_tensors(|tensors| tensors.get_mut("model.decoder.layers.1.fc2.weight").unwrap().2[40] = 1);
    assert!(folder.import().tensors().all(|tensor| tensor.block_type() == BlockType::F32));
}

#[test]
fn an_f16_checkpoint_with_128_bins_and_a_short_decoder_imports() {
    let folder = whisper();
    folder.set(CONFIG, json!({"num_mel_bins": 128, "decoder_layers": 1})).edit_tensors(|tensors| {
        tensors.insert("model.encoder.conv1.weight".into(), (Dtype::F32, vec![32, 128, 3], vec![0; 32 * 128 * 3 * 4]));
        for (dtype, _, data) in tensors.values_mut() {
            let halves = data.as_chunks().0.iter().map(|&bytes| half::f16::from_f32(f32::from_le_bytes(bytes)));
            (*dtype, *data) = (Dtype::F16, halves.flat_map(half::f16::to_le_bytes).collect());
        }
    });
    let (gguf, original) = (folder.import(), whisper().import());
    assert_eq!(gguf.tensor("a.conv1d.1.weight").unwrap().shape(), [3, 128, 32]);
    assert!(gguf.tensor("a.blk.1.ln1.weight").is_some() && gguf.tensor("blk.1.attn_norm.weight").is_none());
    assert!(gguf.tensors().all(|tensor| tensor.block_type() == original.tensor(tensor.name()).unwrap().block_type()));
}

#[test]
fn only_matrices_are_quantized() {
    let own = whisper().import();
    for tensor in converted(whisper().path(), Some(Quantization::Q8_0)).unwrap().tensors() {
        let is_matrix = own.tensor(tensor.name()).unwrap().block_type() == BlockType::F16;
        assert_eq!(tensor.block_type(), if is_matrix { BlockType::Q8_0 } else { BlockType::F32 }, "{tensor:?}");
    }
}

#[test]
fn the_settings_are_recorded() {
    let folder = whisper();
    let (metadata, config, generation) = (folder.metadata(), json_of(&folder, CONFIG), json_of(&folder, GENERATION));
    for (key, field) in [
        ("whisper.block_count", "decoder_layers"),
        ("whisper.context_length", "max_target_positions"),
        ("whisper.embedding_length", "d_model"),
        ("whisper.feed_forward_length", "decoder_ffn_dim"),
        ("whisper.attention.head_count", "decoder_attention_heads"),
        ("clip.audio.block_count", "encoder_layers"),
        ("clip.audio.embedding_length", "d_model"),
        ("clip.audio.feed_forward_length", "encoder_ffn_dim"),
        ("clip.audio.attention.head_count", "encoder_attention_heads"),
        ("clip.audio.num_mel_bins", "num_mel_bins"),
        ("tokenizer.ggml.eos_token_id", "eos_token_id"),
    ] {
        assert_eq!(config[field], metadata.get::<u32>(key).unwrap(), "{key}");
    }
    for key in ["suppress_tokens", "begin_suppress_tokens"] {
        assert_eq!(generation[key], json!(metadata.get::<Vec<u32>>(&format!("whisper.{key}")).unwrap()));
    }
    assert_eq!(metadata.get::<u32>("whisper.max_initial_timestamp_index").unwrap(), 50);
    assert!(metadata.get::<bool>("whisper.is_multilingual").unwrap());
    assert!(!convert::has_projector(folder.path()));

    assert!(folder.write(GENERATION, "{}").metadata().value("whisper.suppress_tokens").is_none());
    folder.remove(GENERATION).set(CONFIG, json!({"suppress_tokens": [-1, 7, 50257]}));
    assert_eq!(folder.metadata().get::<Vec<u32>>("whisper.suppress_tokens").unwrap(), [7]);
    folder.set(CONFIG, json!({"activation_function": "relu"})).assert_unsupported(CONFIG, "\"relu\"");
}

#[test]
fn added_tokens_are_control_tokens_at_their_ids() {
    let folder = whisper();
    let metadata = folder.metadata();
    let texts: &[String] = metadata.get("tokenizer.ggml.tokens").unwrap();
    let kinds: Vec<i32> = metadata.get("tokenizer.ggml.token_type").unwrap();
    for token in json_of(&folder, TOKENIZER)["added_tokens"].as_array().unwrap() {
        let id = token["id"].as_u64().unwrap() as usize;
        assert!(token["content"] == texts[id] && kinds[id] == 3, "{token}");
    }
    assert_eq!(texts.last().unwrap(), "<|30.00|>");
    assert!(!metadata.get::<bool>("tokenizer.ggml.add_bos_token").unwrap());
}

#[test]
fn a_repo_with_the_older_tokenizer_files_and_no_timestamps_gives_the_same_tokens() {
    let (folder, world) = (whisper(), World::new());
    let (expected, tokenizer) = (folder.metadata(), json_of(&folder, TOKENIZER));
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let merges = tokenizer["model"]["merges"].as_array().unwrap().iter();
    let merges: String = merges.map(|pair| format!("{} {}\r\n", text(&pair[0]), text(&pair[1]))).collect();
    let added = tokenizer["added_tokens"].as_array().unwrap().iter().filter(|token| token["special"] == true);
    let added: Value = added.map(|token| (text(&token["content"]), token["id"].clone())).collect();
    folder.write("vocab.json", tokenizer["model"]["vocab"].to_string()).write("added_tokens.json", added.to_string());
    folder.write("merges.txt", format!("#version: 0.2\r\n{merges}")).remove(TOKENIZER);

    world.server.publish("o/r", files_in(folder.path()));
    let found = Gguf::open(&world.hub().resolve("o/r").unwrap()).unwrap().metadata;
    for (key, value) in expected.iter().filter(|(key, _)| key.starts_with("tokenizer.")) {
        assert_eq!(found.value(key), Some(value), "{key}");
    }
    assert_eq!(world.hub().projector("o/r").unwrap(), None);
}
