//! Files of the families that are damaged, or hostile.

use std::sync::LazyLock;

use chaski_gguf::{Gguf, Value};
use chaski_graph::{Backend, Batch, Share};
use chaski_models::{Model, Result};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::families::FAMILIES;
use crate::{File, interpreter};

#[test]
fn the_cause_is_named() {
    for (name, setting, value, cause) in [
        ("mixtral", "expert_used_count", 5u32, "at most the 4 experts"),
        ("mixtral", "expert_count", 8, "ffn_down_exps.weight\" has the shape [64, 32, 4] instead of [64, 32, 8]"),
        ("mixtral", "attention.head_count_kv", 0, "above zero"),
        ("deepseek2", "expert_used_count", 5, "at most the 4 experts"),
        ("deepseek2", "expert_group_count", 3, "a divisor"),
        ("deepseek2", "expert_group_used_count", 5, "at most the number of groups"),
        ("deepseek2", "expert_gating_func", 4, "2 (sigmoid)"),
        ("deepseek2", "rope.dimension_count", 48, "less than the head length"),
        ("deepseek2", "nextn_predict_layers", 3, "less than the block count"),
        ("gemma4", "attention.shared_kv_layers", 3, "a like layer before it"),
        ("lfm2", "shortconv.l_cache", 1, "at least 2"),
        ("lfm2", "block_count", 5, "one number for each layer"),
        ("qwen35", "ssm.group_count", 3, "a multiple of the group count"),
        ("qwen35", "ssm.state_size", 1 << 20, "at most 1024"),
    ] {
        File::text(name).with(setting, value).assert_refused(cause);
    }
    let qwen = || File::text("qwen35");
    qwen().with_floats("blk.0.ssm_a", &[4], &[1.0; 4]).assert_refused("not above zero");
    qwen().set("prism.hadamard.version", 1u32).assert_refused("Hadamard");
    qwen().with("rope.section_order", "zyxt").assert_refused("zyxt");
    File::text("phi3").without("rope_factors_short").assert_refused("rope_factors_short");
}

static FILES: LazyLock<[(File, Gguf); FAMILIES.len()]> =
    LazyLock::new(|| FAMILIES.map(|name| (File::text(name), File::text(name).gguf())));

/// Those that some file has, and others lack.
#[rustfmt::skip]
const OPTIONAL: [&str; 14] = [
    "attention.key_length", "attention.value_length", "attention.key_length_swa", "attention.sliding_window",
    "attention.sliding_window_pattern", "attention.temperature_scale", "attention.temperature_length",
    "attention.shared_kv_layers", "rope.dimension_count", "nextn_predict_layers", "expert_group_count",
    "expert_group_used_count", "expert_gating_func", "embedding_length_per_layer_input",
];

fn awkward_size() -> impl Strategy<Value = usize> {
    select(&[0, 1, 2, 3, 4, 8, 16, 31, 32, 48, 64, 128][..])
}

/// `None` removes a setting.
fn awkward_value() -> impl Strategy<Value = Option<Value>> {
    prop::option::weighted(
        0.9,
        prop_oneof![
            5 => awkward_size().prop_map(|size| Value::from(size as u32)),
            1 => select(&[1u64 << 30, 1 << 32, u64::MAX][..]).prop_map(Value::from),
            1 => select(&[-1.0, 1e-40, 1e38, f32::NAN, f32::INFINITY][..]).prop_map(Value::from),
            1 => prop::collection::vec(0..5u32, 0..6).prop_map(Value::from),
            1 => prop::collection::vec(any::<bool>(), 0..6).prop_map(Value::from),
        ],
    )
}

fn assert_runs_or_is_refused(model: Result<Model>) {
    match model {
        Err(error) => assert!(error.to_string().contains("; ") && error.to_string().lines().count() == 1, "{error}"),
        Ok(model) => {
            let (mut batch, len, mut backend) = (Batch::default(), model.logits_len(), interpreter(model));
            batch.push(Share { tokens: &[0, 0], pages: &[0], outputs: 1..2, ..Share::default() });
            backend.submit(&batch).unwrap();
            assert_eq!(backend.outputs().logits.len(), len);
        }
    }
}

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config(3000))]

    #[test]
    fn any_settings_run_or_are_refused(
        family in 0..FAMILIES.len(),
        edits in prop::collection::vec((any::<Index>(), awkward_value()), 1..4),
    ) {
        let (file, gguf) = &FILES[family];
        let own = file.metadata.iter().map(|(key, _)| key.to_owned()).filter(|key| key.starts_with(&file.key("")));
        let (keys, mut gguf) = (Vec::from_iter(own.chain(OPTIONAL.map(|key| file.key(key)))), gguf.clone());
        for (index, value) in edits {
            let key = index.get(&keys);
            match value {
                Some(value) => gguf.metadata.set(key, value),
                None => gguf.metadata.remove(key),
            }
        }
        assert_runs_or_is_refused(Model::new(&gguf));
    }
}

proptest! {
    #![proptest_config(config(500))]

    #[test]
    fn any_shapes_run_or_are_refused(
        family in 0..FAMILIES.len(),
        tensor: Index,
        shape in prop::option::weighted(0.8, prop::collection::vec(awkward_size(), 1..4)),
    ) {
        let file = FILES[family].0.clone();
        let name = tensor.get(&file.tensors).0.name().to_owned();
        assert_runs_or_is_refused(match shape {
            Some(shape) => file.with_zeros(&name, &shape),
            None => file.without(&name),
        }.model());
    }
}
