//! What a file's settings and tensors make of a model, on edited copies of the tiny embedders and rerankers.

use std::sync::Arc;

use chaski_gguf::{BlockType, TensorInfo};
use chaski_graph::{Backend, Batch, CacheTypes, Interpreter, Op, Output, Pooling, Rope, Share};
use chaski_models::Logits;

use crate::File;

fn labels(names: &[&str]) -> Logits {
    Logits::Labels(names.iter().map(|&name| name.to_owned()).collect())
}

#[test]
fn a_model_says_what_it_makes() {
    for (name, logits, logits_len, pooling) in [
        ("bert", Logits::None, 0, Some(Pooling::Mean)),
        ("bert-rerank", labels(&["LABEL_0"]), 1, None),
        ("qwen3-rerank", labels(&["yes", "no"]), 2, Some(Pooling::Rank)),
    ] {
        let model = File::open(name).model().unwrap();
        assert_eq!((model.logits_len(), model.embedding_len, model.pooling), (logits_len, 64, pooling), "{name}");
        assert_eq!((model.logits, model.is_encoder), (logits, name.starts_with("bert")), "{name}");
    }
}

#[test]
fn a_head_may_lack_either_part() {
    let reranker = || File::open("bert-rerank");
    for file in [reranker().without("cls.output"), reranker().without("cls.weight").without("cls.bias")] {
        assert_eq!(file.model().unwrap().logits_len(), 1);
    }
    let with_vocabulary = File::open("qwen3-rerank").with_zeros("output.weight", &[64, 8]);
    assert_eq!(with_vocabulary.model().unwrap().logits_len(), 2);
}

#[test]
fn the_context_stays_within_the_position_table() {
    let model = File::open("bert").with_zeros("position_embd.weight", &[64, 40]).model().unwrap();
    assert_eq!((model.context_len, model.position_limit), (40, Some(40)));
}

#[test]
fn one_qkv_matrix_is_the_same_as_three() {
    let mut fused = File::open("bert");
    for (kind, shape) in [("weight", vec![64, 192]), ("bias", vec![192])] {
        let name = |part: &str| format!("blk.0.attn_{part}.{kind}");
        let bytes = ["q", "k", "v"].map(|part| fused.take(&name(part))).concat();
        fused.tensors.push((TensorInfo::new(name("qkv"), shape, BlockType::F32).unwrap(), bytes));
    }
    let mut batch = Batch::default();
    batch.push(Share { tokens: &[3, 9, 27], outputs: 0..3, wants: Output::Embeddings, ..Share::default() });
    let [fused, separate] = [fused, File::open("bert")].map(|file| {
        let mut backend = Interpreter::new(file.model().unwrap().graph, CacheTypes::default());
        backend.submit(&batch).unwrap();
        backend.outputs().embeddings.to_vec()
    });
    assert!(fused.len() == 3 * 64 && fused == separate);
}

#[test]
fn bad_files_are_refused_with_their_cause() {
    let bert = || File::open("bert-rerank");
    bert().without("position_embd").assert_refused("position_embd.weight");
    bert().without("blk.0.layer_output_norm.bias").assert_refused("layer_output_norm.bias");
    for name in ["position_embd.weight", "token_types.weight", "cls.weight", "cls.output.weight"] {
        bert().with_zeros(name, &[64, 0]).assert_refused(name);
        bert().with_zeros(name, &[32, 1]).assert_refused(name);
    }
    bert().with_zeros("blk.0.ffn_gate.weight", &[64, 64]).assert_refused("ffn_gate");
    bert().set("bert.pooling_type", 5u32).assert_refused("pooling_type");
    bert().set("bert.attention.causal", true).assert_refused("only to the past");
    bert().set("bert.classifier.output_labels", vec![String::new(); 2]).assert_refused("output_labels");
    File::open("qwen3-embed").set("qwen3.attention.causal", false).assert_refused("both ways");
    File::open("qwen3-embed").set("qwen3.rope.scaling.yarn_ext_factor", f32::INFINITY).assert_refused("ext_factor");
}

fn rope(scaling: &str, mix: f32) -> Arc<Rope> {
    let file = File::open("qwen3-embed").set("qwen3.rope.scaling.type", scaling).set("qwen3.rope.scaling.factor", 4f32);
    let graph = file.set("qwen3.rope.scaling.yarn_ext_factor", mix).model().unwrap().graph;
    graph
        .nodes()
        .find_map(|(_, node)| if let Op::Rope { rope, .. } = &node.op { Some(rope.clone()) } else { None })
        .unwrap()
}

#[test]
fn the_mix_runs_from_linear_scaling_to_yarn() {
    let [linear, half, yarn] = [rope("linear", -1.0), rope("yarn", 0.5), rope("yarn", -1.0)];
    assert!(linear == rope("yarn", 0.0) && yarn == rope("yarn", 1.0) && linear.rotations != yarn.rotations);
    for ((linear, half), yarn) in linear.rotations.iter().zip(&half.rotations).zip(&yarn.rotations) {
        assert!(((linear.frequency + yarn.frequency) / half.frequency - 2.0).abs() < 1e-6);
    }
}
