//! Files, and what `load_res` says of them.

use std::collections::BTreeMap;

use chaski_glue::{LoadRequest, LoadResponse, ResultRequest};

use super::client::{Glue, completion, loading, strings};
use crate::common::{fixture, media_fixture, model};
use crate::serve::requests::endless;

fn metadata(response: &LoadResponse) -> BTreeMap<&str, &str> {
    response.metadata_key.iter().zip(&response.metadata_val).map(|(key, value)| (&**key, &**value)).collect()
}

#[test]
fn the_description_has_the_values_of_the_models_configuration() {
    let mut glue = Glue::start();
    let found = glue.load(loading(&model("qwen3")));
    let expected = LoadResponse {
        n_ctx: 1024,
        n_batch: 512,
        n_ubatch: 512,
        n_vocab: 384,
        n_ctx_train: 4096,
        n_embd: 64,
        n_layer: 2,
        token_bos: -1,
        token_eos: 381,
        token_eot: 381,
        list_tokens_eog: vec![381, 382],
        add_bos_token: false,
        add_eos_token: false,
        has_encoder: false,
        token_decoder_start: -1,
        has_image_input: false,
        has_audio_input: false,
        ..found.clone()
    };
    assert_eq!(found, expected);
    let values = metadata(&found);
    assert_eq!((values.len(), values.get("tokenizer.ggml.tokens")), (21, None));
    let keys = ["general.name", "qwen3.block_count", "qwen3.rope.freq_base", "tokenizer.ggml.add_bos_token"];
    assert_eq!(keys.map(|key| values[key]), ["tiny-qwen3", "2", "20000.000000", "false"]);

    let bert = glue.load(loading(&fixture("../embed/bert", "model.gguf")));
    assert_eq!((bert.n_ctx, bert.token_bos, bert.token_eos, bert.token_eot), (256, 3, 4, -1));
    assert!(bert.add_bos_token && bert.add_eos_token && !bert.has_encoder);
    assert_eq!(metadata(&bert)["bert.attention.layer_norm_epsilon"].parse(), Ok(1e-12f32));
}

#[test]
fn whisper_has_an_encoder() {
    let (mut glue, folder) = (Glue::start(), fixture("../whisper", "tiny"));
    let whisper = glue.load(loading(glue.sandbox.run(&["pull", &folder]).text().trim()));
    let config = std::fs::read(format!("{folder}/config.json")).unwrap();
    let config: serde_json::Value = serde_json::from_slice(&config).unwrap();
    assert!(whisper.has_encoder);
    assert_eq!(whisper.token_decoder_start, config["decoder_start_token_id"]);
    assert_eq!(whisper.n_layer, config["decoder_layers"]);
}

#[test]
fn the_parts_of_a_split_model_may_come_in_any_order_or_by_one_name() {
    let mut glue = Glue::start();
    let names = ["m-00001-of-00003.gguf", "m-00002-of-00003.gguf", "m-00003-of-00003.gguf"];
    for (number, name) in names.into_iter().enumerate() {
        glue.sandbox.write_edited(name, "qwen3", |metadata, tensors| {
            metadata.set("split.no", number as u16);
            metadata.set("split.count", 3u16);
            *tensors = tensors.drain(..).skip(number).step_by(3).collect();
        });
    }
    let of = |paths: &[&str]| LoadRequest { model_paths: strings(paths).unwrap(), ..loading("") };
    for paths in [&names[..], &[names[2], names[0], names[1]], &names[..1]] {
        glue.load(of(paths));
        glue.assert_is("qwen3");
    }
    glue.refuses(of(&names[..2]), &["only 2 of the model's 3 parts", "give each part"]);
    glue.refuses(of(&[names[0], names[0], names[1]]), &["give each part"]);
    glue.refuses(of(&[names[0], &model("llama")]), &["llama/model.gguf", "no part of a split model"]);
}

#[test]
fn a_file_that_cannot_be_opened_is_named_and_the_earlier_model_stays() {
    let mut glue = Glue::with("qwen3");
    glue.sandbox.write("page.gguf", "<!doctype html><title>Not found</title>");
    glue.sandbox.write("cut.gguf", &std::fs::read(model("llama")).unwrap()[..100_000]);
    glue.refuses(LoadRequest::default(), &["model_paths", "empty"]);
    glue.refuses(loading("missing\n.gguf"), &["missing .gguf: "]);
    glue.refuses(loading("cut.gguf"), &["cut.gguf", "truncated"]);
    glue.refuses(loading("page.gguf"), &["page.gguf", "not a GGUF file", "; give a .gguf file"]);
    glue.refuses(LoadRequest { mmproj_path: Some("page.gguf".into()), ..loading(&model("llama")) }, &["page.gguf"]);
    glue.assert_is("qwen3");
}

#[test]
fn a_model_that_cannot_be_run_is_named_and_another_can_be_loaded() {
    let (mut glue, projector) = (Glue::with("qwen3"), media_fixture("gemma3/mmproj.gguf"));
    glue.begin(completion(&endless()));
    glue.refuses(loading(&projector), &["mmproj.gguf", "beside its model"]);
    glue.refuses(ResultRequest {}, &["no model"]);
    glue.refuses(LoadRequest { mmproj_path: Some(projector), ..loading(&model("llama")) }, &["gemma3/mmproj.gguf"]);
    glue.load(loading(&model("llama")));
    glue.refuses(ResultRequest {}, &["no job"]);
    glue.assert_is("llama");
}
