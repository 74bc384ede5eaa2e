//! SmolVLM-256M from the hub, against what `tools/make_smolvlm_cases.py` recorded of transformers.

use std::fs;

use chaski_gguf::Gguf;
use chaski_graph::{Media, Rows};
use chaski_hub::Hub;
use chaski_media::Image;
use chaski_models::{ImageTokens, Model, Piece, Projector};
use serde_json::{Value, json};

use super::{asking, image, path, text};
use crate::serve::client::{items, with};
use crate::serve::process::serve_real;
use crate::serve::requests::CHAT;

const MODEL: &str = "HuggingFaceTB/SmolVLM-256M-Instruct";
/// As for the text models, whose cache is in 16 bits too.
const TOLERANCE: f64 = 0.02;

/// Each with its picture.
fn cases() -> Vec<(Value, Vec<u8>)> {
    let read = |name: &str| fs::read(path(&format!("../smolvlm/{name}"))).unwrap();
    let cases: Vec<Value> = serde_json::from_slice(&read("expected.json")).unwrap();
    cases.into_iter().map(|case| (case.clone(), read(case["image"].as_str().unwrap()))).collect()
}

/// The sum of the squares of a tile's levels, from 0 to 255.
fn squares(media: &Media) -> u64 {
    let batch = (media.pass)().batch;
    let values = (0..batch.count(Rows::Given)).flat_map(|row| batch.given(row));
    values.map(|value| (((value + 1.0) * 127.5).round() as u64).pow(2)).sum()
}

#[test]
#[ignore = "needs a download of 520 MB from huggingface.co"]
fn the_tiles_are_those_of_transformers() {
    let hub = Hub::from_env().unwrap();
    let [model, projector] =
        [hub.resolve(MODEL), hub.resolve_projector(MODEL)].map(|path| Gguf::open(&path.unwrap()).unwrap());
    let (projector, _) = Projector::new(&projector, &Model::new(&model).unwrap(), ImageTokens::default()).unwrap();
    for (case, picture) in cases() {
        let pieces = projector.image(&Image::decode(&picture).unwrap()).unwrap();
        let tiles =
            pieces.iter().filter_map(|piece| if let Piece::Media(tile) = piece { Some(squares(tile)) } else { None });
        assert_eq!(Value::from_iter(tiles), case["squares"], "{}", case["image"]);
    }
}

#[test]
#[ignore = "needs a download of 520 MB from huggingface.co"]
fn it_describes_pictures_as_in_transformers() {
    let server = serve_real(MODEL);
    for (case, picture) in cases().into_iter().filter(|(case, _)| case["top"].is_array()) {
        let request = asking(&[image(&picture), text(case["question"].as_str().unwrap())]);
        let answer =
            server.post(CHAT, &with(&request, json!({"max_tokens": case["max_tokens"], "n_probs": 20}))).json();
        assert_eq!(answer["usage"]["prompt_tokens"], case["prompt_tokens"]);
        assert_eq!(answer["choices"][0]["message"]["content"], case["reply"]);
        let found = items(&answer["choices"][0]["logprobs"]["content"][0]["top_logprobs"]);
        for expected in items(&case["top"]) {
            let logprob = found.iter().find(|entry| entry["id"] == expected[0]).unwrap()["logprob"].as_f64().unwrap();
            assert!(
                (logprob - expected[1].as_f64().unwrap()).abs() < TOLERANCE,
                "{}: {expected} is {logprob}",
                case["image"]
            );
        }
    }
}
