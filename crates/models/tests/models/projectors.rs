//! Which projectors fit a model, and how many tokens they make. The server's tests hold their values to transformers'.

use std::sync::Arc;

use chaski_gguf::{TensorInfo, Value};
use chaski_graph::{Backend, CacheTypes, Graph, Interpreter, Media};
use chaski_media::{Audio, Image};
use chaski_models::{ImageTokens, Model, Piece, Projector, Result};

use crate::File;

const FAMILIES: [&str; 6] = ["gemma3", "idefics3", "qwen2vl", "qwen25vl", "qwen25omni", "qwen3vl"];

fn model(family: &str) -> Model {
    File::at(&format!("media/{family}/model.gguf")).model().unwrap()
}

fn file(family: &str) -> File {
    File::at(&format!("media/{family}/mmproj.gguf"))
}

fn load(file: File, model: &Model) -> Result<(Projector, Vec<Graph>)> {
    Projector::new(&file.gguf(), model, ImageTokens::default())
}

fn picture(width: usize, height: usize) -> Image {
    Image { width, height, rgb: (0..3 * width * height).map(|at| (at * at / 7) as u8).collect() }
}

fn media(pieces: Option<Vec<Piece>>) -> Vec<Arc<Media>> {
    let media = |piece| if let Piece::Media(media) = piece { Some(media) } else { None };
    pieces.unwrap().into_iter().filter_map(media).collect()
}

fn tokens(pieces: Option<Vec<Piece>>) -> usize {
    media(pieces).iter().map(|media| media.len).sum()
}

fn rows_of_a_picture(file: File, family: &str) -> Vec<f32> {
    let model = model(family);
    let (projector, graphs) = load(file, &model).unwrap();
    let media = &media(projector.image(&picture(56, 56)))[0];
    let mut backend = Interpreter::new(graphs[media.encoder].clone(), CacheTypes::default());
    backend.submit(&(media.pass)().batch).unwrap();
    assert_eq!(backend.outputs().embeddings.len(), 4 * model.embedding_len);
    backend.outputs().embeddings.to_vec()
}

#[test]
fn a_projector_that_does_not_fit_says_why() {
    let narrower = file("qwen25vl").with_zeros("mm.2.weight", &[128, 48]).without("mm.2.bias");
    for (file, family, cause) in [
        (file("gemma3"), "qwen25vl", "for the architecture gemma3, and the model's is qwen2vl"),
        (narrower, "qwen25vl", "rows of 48 values, and the model takes rows of 64"),
        (file("qwen3vl").without("v.deepstack.2"), "qwen3vl", "rows of 128 values, and the model takes rows of 192"),
        (file("gemma3").set("clip.projector_type", "mlp"), "gemma3", "type \"mlp\" are not supported"),
        (File::at("media/gemma3/model.gguf"), "gemma3", "not a projector"),
        (file("gemma3").with_zeros("v.class_embd", &[32]), "gemma3", "v.class_embd"),
    ] {
        let error = load(file, &model(family)).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
    file("gemma3").assert_refused("it is a projector");
}

#[test]
fn a_file_that_swaps_the_names_of_up_and_down_gives_the_same_rows() {
    let mut swapped = file("qwen2vl");
    for (info, _) in &mut swapped.tensors {
        let (from, to) = if info.name().contains("ffn_up") { ("ffn_up", "ffn_down") } else { ("ffn_down", "ffn_up") };
        *info = TensorInfo::new(info.name().replace(from, to), info.shape().to_vec(), info.block_type()).unwrap();
    }
    assert_eq!(rows_of_a_picture(swapped, "qwen2vl"), rows_of_a_picture(file("qwen2vl"), "qwen2vl"));
}

#[test]
fn a_qwen_file_with_a_dummy_table_of_positions_gives_the_same_rows() {
    for family in ["qwen2vl", "qwen25vl"] {
        let dummy = file(family).with_zeros("v.position_embd.weight", &[10, 10]);
        let dummy = dummy.set("clip.vision.feed_forward_length", 0u32);
        assert_eq!(rows_of_a_picture(dummy, family), rows_of_a_picture(file(family), family));
    }
}

#[test]
fn any_image_keeps_to_the_bounds_on_its_tokens() {
    let sizes = [(1, 1), (28, 28), (300, 200), (90, 700), (5000, 1), (3, 9000)];
    for (family, least_max) in [("qwen25vl", 1), ("qwen3vl", 1), ("idefics3", 16)] {
        let (model, file) = (model(family), file(family).gguf());
        for (min, max) in [(1, 1), (1, 7), (20, 20), (30, 90)].map(|(min, max)| (min, least_max.max(max))) {
            let (projector, _) = Projector::new(&file, &model, ImageTokens { min: Some(min), max: Some(max) }).unwrap();
            for (width, height) in sizes {
                let count = tokens(projector.image(&picture(width, height)));
                let is_enough = count >= min || 3 * min > max || family == "idefics3";
                assert!(count <= max && is_enough, "{family}: {width}x{height} makes {count}, not {min} to {max}");
            }
        }
    }
}

#[test]
fn audio_makes_as_many_tokens_as_in_transformers() {
    let (projector, _) = load(file("qwen25omni"), &model("qwen25omni")).unwrap();
    for samples in [0, 1, 320, 321, 960, 961, 32_000, 32_001, 32_321, 100_000] {
        let frames = (samples + 159) as isize / 160;
        let expected = ((frames - 1).div_euclid(2) + 1 - 2).div_euclid(2) + 1;
        assert_eq!(tokens(projector.audio(&Audio { samples: vec![0.1; samples] })) as isize, expected, "{samples}");
    }
}

#[test]
fn no_setting_makes_a_projector_panic() {
    let mut refusals = 0;
    for family in FAMILIES {
        let (model, file) = (model(family), file(family));
        let optional = ["window_size", "spatial_merge_size", "projector.scale_factor", "image_max_pixels", "resample"];
        let optional = optional.map(|key| format!("clip.vision.{key}")).into_iter();
        let keys = file.metadata.iter().map(|(key, _)| key.to_owned()).filter(|key| key.starts_with("clip."));
        for key in keys.chain(optional).chain(["clip.audio.window_size".to_owned()]) {
            for value in [0u32, 1, 3, 1 << 30, u32::MAX].map(Value::from).into_iter().chain(["text".into()]) {
                let bounds = ImageTokens { min: None, max: Some(20) };
                let Ok((projector, graphs)) = Projector::new(&file.clone().set(&key, value).gguf(), &model, bounds)
                else {
                    refusals += 1;
                    continue;
                };
                let pieces = [projector.image(&picture(9, 5)), projector.audio(&Audio { samples: vec![0.1; 900] })];
                for media in pieces.into_iter().filter(Option::is_some).flat_map(media) {
                    let (graph, batch) = (&graphs[media.encoder], (media.pass)().batch);
                    let (_, output) = graph.nodes().last().unwrap();
                    assert_eq!(
                        (batch.count(output.rows), batch.given(0).len()),
                        (media.len, graph.given_width()),
                        "{key}"
                    );
                }
            }
        }
    }
    assert!(refusals > 300, "{refusals}");
}
