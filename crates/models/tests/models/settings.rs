//! Settings that the fixtures leave out, or that older files do.

use chaski_graph::{Backend, Batch, Given, Graph, Op, Output, Share, Token};
use chaski_models::{Logits, Model};

use crate::families::{assert_matches, distance};
use crate::{File, interpreter};

fn frequencies(graph: &Graph) -> Vec<f32> {
    let rope = graph.nodes().find_map(|(_, node)| if let Op::Rope { rope, .. } = &node.op { Some(rope) } else { None });
    rope.unwrap().rotations.iter().map(|rotation| rotation.frequency).collect()
}

#[test]
fn older_files_lack_some() {
    assert_matches(
        "qwen35moe",
        File::text("qwen35moe").unset("attention.recurrent_layers").unset("feed_forward_length"),
    );
    assert_matches("qwen35", File::text("qwen35").unset("attention.recurrent_layers").unset("full_attention_interval"));
    assert_matches("deepseek2", File::text("deepseek2").unset("expert_gating_func"));
}

#[test]
fn the_context_chooses_long_ropes_factors() {
    let gguf = File::text("phi3").gguf();
    // The fixture's original context is 32, and its factors are 1 + pair / 32 and 1 + pair / 2.
    for (context_len, step) in [(Some(32), 1.0 / 32.0), (Some(33), 0.5), (None, 0.5)] {
        let model = Model::with_options(&gguf, &[], context_len).unwrap();
        assert_eq!(model.has_long_rope, step == 0.5);
        for (pair, frequency) in frequencies(&model.graph).into_iter().enumerate() {
            let expected = 20_000f32.powf(-(pair as f32) / 12.0) / (1.0 + step * pair as f32);
            assert!((frequency / expected - 1.0).abs() < 1e-5, "{context_len:?}, pair {pair}");
        }
    }
}

#[test]
fn all_of_phis_layers_slide_unless_the_window_spans_the_context() {
    for (window, expected) in [(2047u32, Some(2047)), (262_144, None)] {
        let graph = File::text("phi3").with("attention.sliding_window", window).model().unwrap().graph;
        let window = |op: &Op| if let Op::Attention { attention, .. } = op { Some(attention.window) } else { None };
        assert_eq!(Vec::from_iter(graph.nodes().filter_map(|(_, node)| window(&node.op))), [expected; 3]);
    }
}

#[test]
fn gpt_oss_blends_between_fractions_of_pairs_unless_its_file_says_otherwise() {
    let file = File::text("gpt-oss").with("rope.freq_base", 150_000f32).with("rope.scaling.factor", 32f32);
    let file = file.with("rope.scaling.original_context_length", 4096u32);
    let [stated, silent, truncated] =
        [file.clone(), file.clone().unset("rope.scaling.yarn_truncate"), file.with("rope.scaling.yarn_truncate", true)]
            .map(|file| frequencies(&file.model().unwrap().graph));
    assert_eq!(stated, silent);
    // From transformers.
    for (found, expected) in [(stated[7], 0.002_093_792_7), (truncated[7], 0.002_277_272)] {
        assert!((found / expected - 1.0).abs() < 1e-5, "{found}");
    }
}

#[test]
fn a_file_may_overrule_its_familys_routing() {
    for (name, file) in [
        ("qwen3moe", File::text("qwen3moe").with("expert_weights_norm", false)),
        ("deepseek2-lite", File::text("deepseek2-lite").unset("expert_group_used_count")),
    ] {
        assert!(distance(name, file.model().unwrap()) > 0.02, "{name}");
    }
}

fn outputs(file: File, tokens: &[Token], given: Given, wants: Output) -> Vec<f32> {
    let (mut batch, mut backend) = (Batch::default(), interpreter(file.model().unwrap()));
    batch.push(Share {
        tokens,
        given,
        wants,
        pages: &[0],
        outputs: tokens.len() - 1..tokens.len(),
        ..Share::default()
    });
    backend.submit(&batch).unwrap();
    let outputs = backend.outputs();
    [&*outputs.logits, &*outputs.embeddings].concat()
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32]) {
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4));
}

#[test]
fn gemma_4s_layers_take_rows_of_media_for_padding() {
    let (_, table) = File::text("gemma4").take_floats("token_embd.weight");
    let padding = Vec::from_iter(table[..32].iter().map(|x| x * 32f32.sqrt()));
    let given = Given { start: 1, width: 32, values: &padding };
    let [as_media, as_text] = [(77, given), (0, Given::default())]
        .map(|(token, given)| outputs(File::text("gemma4"), &[9, token, 27], given, Output::Logits));
    assert_close(&as_media, &as_text);
}

#[test]
fn an_embedder_may_project_its_rows() {
    for (name, width, projection) in [("lfm2", 64, "dense_2.weight"), ("qwen35", 32, "cls.output.weight")] {
        let embedding = |file| outputs(file, &[3, 9], Given::default(), Output::Embeddings);
        let file = File::text(name).with_floats(projection, &[width, 1], &vec![1.0; width]);
        let file = file.with("embedding_length_out", 1u32);
        let model = file.clone().model().unwrap();
        assert_eq!((model.embedding_len, model.logits), (1, Logits::Vocabulary));
        assert_close(&embedding(file), &[embedding(File::text(name)).iter().sum()]);
    }
}

#[test]
fn any_family_may_classify() {
    let (labels, (_, head)) =
        (["yes", "no"].map(String::from).to_vec(), File::text("qwen35moe").take_floats("output.weight"));
    let file = File::text("qwen35moe").with_floats("cls.output.weight", &[32, 2], &head[..64]);
    let file = file.with("classifier.output_labels", labels.clone()).with("embedding_length_out", 2u32);
    assert_eq!(file.clone().model().unwrap().logits, Logits::Labels(labels));
    let logits = |file| outputs(file, &[3, 9], Given::default(), Output::Logits);
    assert_close(&logits(file), &logits(File::text("qwen35moe"))[..2]);
}
