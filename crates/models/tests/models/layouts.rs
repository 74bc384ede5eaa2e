//! The other ways in which files hold a family's weights. Each is made of a fixture, and must still match transformers.

use crate::File;
use crate::families::assert_matches;

#[test]
fn a_tensor_for_each_expert() {
    let mut file = File::text("mixtral");
    for name in file.names("_exps.weight") {
        let (shape, values) = file.take_floats(&name);
        for (index, values) in values.chunks(shape[0] * shape[1]).enumerate() {
            file = file.with_floats(&name.replace("_exps", &format!(".{index}")), &shape[..2], values);
        }
    }
    assert_matches("mixtral", file.clone());
    file.without("blk.1.ffn_up.3").assert_refused("blk.1.ffn_up.3.weight");
}

/// Each of `count` stretches of `a`, followed by that of `b`.
fn interleaved(a: &[f32], b: &[f32], count: usize) -> Vec<f32> {
    a.chunks(a.len() / count).zip(b.chunks(b.len() / count)).flat_map(|(a, b)| [a, b].concat()).collect()
}

fn with_gate_and_up_joined(mut file: File) -> File {
    for name in [file.names("ffn_gate_exps.weight"), file.names("ffn_gate_exps.bias")].concat() {
        let ((mut shape, gate), (_, up)) = (file.take_floats(&name), file.take_floats(&name.replace("gate", "up")));
        let outputs = shape.len() - 2;
        shape[outputs] *= 2;
        file = file.with_floats(&name.replace("gate", "gate_up"), &shape, &interleaved(&gate, &up, shape[outputs + 1]));
    }
    file
}

#[test]
fn the_experts_gate_and_up_in_one_tensor() {
    for name in ["qwen35moe", "gpt-oss"] {
        assert_matches(name, with_gate_and_up_joined(File::text(name)));
    }
}

#[test]
fn one_matrix_from_the_latent_to_keys_and_values() {
    let mut file = File::text("deepseek2-lite");
    for name in file.names("attn_k_b.weight") {
        let ((shape, keys), (_, values)) = (file.take_floats(&name), file.take_floats(&name.replace("k_b", "v_b")));
        let [plain, latent, heads] = shape[..] else { panic!("{shape:?}") };
        let turned = |head: &[f32]| Vec::from_iter((0..head.len()).map(|at| head[at % latent * plain + at / latent]));
        let both = interleaved(&Vec::from_iter(keys.chunks(plain * latent).flat_map(turned)), &values, heads);
        file = file.with_floats(&name.replace("k_b", "kv_b"), &[latent, both.len() / latent], &both);
    }
    let file = file.unset("attention.key_length_mla").unset("attention.value_length_mla").unset("expert_gating_func");
    let file = file.with("attention.key_length", 80u32).with("attention.value_length", 32u32);
    assert_matches("deepseek2-lite", file.with("attention.head_count_kv", 2u32));
}

#[test]
fn scales_beside_the_matrices() {
    let ends = ["output", "_q", "_k", "_v", "_qkv", "_gate", "_up", "_down", "_out", "_alpha", "_shexp", "_exps"];
    for name in ["qwen2", "phi3", "qwen35-fused", "qwen35moe"] {
        let file = File::text(name);
        let matrices = ends.map(|end| file.names(&format!("{end}.weight"))).concat();
        assert_matches(name, matrices.iter().fold(file, |file, name| file.with_scales_apart(name)));
    }
    let joined = with_gate_and_up_joined(File::text("mixtral"));
    assert_matches("mixtral", joined.with_scales_apart("blk.0.ffn_gate_up_exps.weight"));
    File::text("phi3").with_zeros("blk.0.ffn_down.scale", &[1]).assert_refused("\"blk.0.ffn_down.scale\" must hold");
    File::text("gpt-oss").with_scales_apart("blk.0.ffn_up_exps.weight").assert_refused("both scales and biases");
}

#[test]
fn layers_that_predict_further_tokens() {
    for (name, layers) in [("qwen35", 4u32), ("deepseek2", 3)] {
        let tensor = |name| format!("blk.{layers}.{name}.weight");
        let file =
            File::text(name).with_zeros(&tensor("nextn.eh_proj"), &[64, 32]).with_zeros(&tensor("attn_norm"), &[32]);
        file.clone().assert_refused("nextn.eh_proj");
        let file = file.with("attention.recurrent_layers", vec![true, true, true, false, false]);
        assert_matches(name, file.with("block_count", layers + 1).with("nextn_predict_layers", 1u32));
    }
}

#[test]
fn keys_and_values_of_a_layer_that_borrows_others() {
    let tensors = [("attn_k", &[32, 64][..]), ("attn_v", &[32, 64]), ("attn_k_norm", &[32])];
    let add = |file: File, (name, shape)| file.with_zeros(&format!("blk.2.{name}.weight"), shape);
    assert_matches("gemma4", tensors.into_iter().fold(File::text("gemma4"), add));
}
