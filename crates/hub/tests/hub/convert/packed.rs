//! Checkpoints that are quantized already. Each must import as one that holds the values that the format defines.

use chaski_gguf::BlockType;

use super::families::{join_experts, transpose};
use super::*;

const CONFIG: &str = "config.json";

fn noise(seed: &str, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    blake3::Hasher::new().update(seed.as_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

fn floats(shape: Vec<usize>, values: impl Iterator<Item = f32>) -> (Dtype, Vec<usize>, Vec<u8>) {
    (Dtype::F32, shape, values.flat_map(f32::to_le_bytes).collect())
}

/// A sign, four bits of exponent and three of mantissa.
fn e4m3(code: u8) -> f32 {
    let (exponent, fraction) = (i32::from(code >> 3 & 15), f32::from(code & 7) / 8.0);
    let magnitude = if exponent == 0 { fraction / 64.0 } else { (1.0 + fraction) * 2f32.powi(exponent - 7) };
    if code < 128 { magnitude } else { -magnitude }
}

/// Two copies of a folder with random projections: in FP8, with a scale for each block of rows and columns, and in F32.
fn fp8_and_floats(source: &Folder, ending: &str, [block_rows, block_columns]: [usize; 2]) -> [Folder; 2] {
    let (mut packed, mut plain) = (source.tensors(), source.tensors());
    for (name, (_, shape, _)) in source.tensors().into_iter().filter(|(name, _)| name.contains("_proj")) {
        let (stack, &[rows, width]) = shape.split_last_chunk().unwrap();
        let (down, across) = (rows.div_ceil(block_rows), width.div_ceil(block_columns));
        let scales_shape = if down * across == 1 { stack.to_vec() } else { [stack, &[down, across]].concat() };
        let scale = |byte| (1.0 + f32::from(byte)) * 1e-5;
        let scales = Vec::from_iter(noise(&name, scales_shape.iter().product()).into_iter().map(scale));
        // The codes that end in seven ones are no numbers.
        let codes = Vec::from_iter(noise(&name, shape.iter().product()).into_iter().map(|code| code & !0x10));
        let value = |(at, &code): (usize, &u8)| {
            let (matrix, row, column) = (at / width / rows, at / width % rows, at % width);
            e4m3(code) * scales[(matrix * down + row / block_rows) * across + column / block_columns]
        };
        plain.insert(name.clone(), floats(shape.clone(), codes.iter().enumerate().map(value)));
        packed.insert(format!("{name}{ending}"), floats(scales_shape, scales.into_iter()));
        packed.insert(name, (Dtype::F8_E4M3, shape, codes));
    }
    [packed, plain].map(|tensors| {
        let folder = Folder::copy_of(source.path());
        folder.write_tensors(WEIGHTS, &tensors);
        folder
    })
}

#[test]
fn fp8_is_multiplied_by_its_scales() {
    let by_block = json!({"quant_method": "fp8", "weight_block_size": [32, 8]});
    let by_row = json!({"quant_method": "compressed-tensors", "format": "float-quantized"});
    let turned = Folder::of("qwen3moe");
    turned.edit_tensors(|tensors| {
        join_experts(tensors, NAMED_EXPERTS);
        tensors.values_mut().filter(|(_, shape, _)| shape.len() == 3).for_each(transpose);
    });
    for (source, method, ending, block) in [
        // Its latent projection has 48 rows, so the last block is short.
        (Folder::of("deepseek2"), &by_block, "_scale_inv", [32, 8]),
        (Folder::of("qwen35moe"), &by_block, "_scale_inv", [32, 8]),
        (turned, &by_block, "_scale_inv", [32, 8]),
        (Folder::of("mistral3"), &json!({"quant_method": "fp8", "weight_block_size": null}), "_scale_inv", [999; 2]),
        (Folder::of("phi3"), &by_row, "_scale", [1, 999]),
    ] {
        let [packed, plain] = fp8_and_floats(&source, ending, block);
        packed.set(CONFIG, json!({"quantization_config": method})).shard();
        assert_same_tensors(&converted(packed.path(), Some(Quantization::F32)).unwrap(), &plain.import());
        assert_same_tensors(&packed.import(), &converted(plain.path(), Some(Quantization::BF16)).unwrap());
    }
}

#[test]
fn fp8_without_fitting_scales_is_refused() {
    const SCALES: &str = "model.layers.0.mlp.up_proj.weight_scale_inv";
    let [folder, _] = fp8_and_floats(&Folder::of("mistral3"), "_scale_inv", [32, 32]);
    for shape in [vec![5, 2], vec![0, 2], vec![1, 3, 2], vec![97]] {
        let scales = floats(shape.clone(), (0..shape.iter().product()).map(|_| 1.0));
        folder
            .edit_tensors(|tensors| drop(tensors.insert(SCALES.into(), scales)))
            .assert_refused(WEIGHTS, "do not fit");
    }
    folder.edit_tensors(|tensors| drop(tensors.remove(SCALES))).assert_refused(WEIGHTS, "_scale_inv\" is missing");
}

#[test]
fn mxfp4_experts_are_kept_without_loss() {
    const LEVELS: [f32; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];
    const WIDTH: usize = 64;
    let [packed, plain] = [(); 2].map(|()| Folder::of("gpt-oss"));
    let (mut blocks, mut values) = (packed.tensors(), plain.tensors());
    for layer in 0..3 {
        for (module, rows, width) in [("gate_up_proj", 2 * WIDTH, 32), ("down_proj", 32, WIDTH)] {
            let name = format!("model.layers.{layer}.mlp.experts.{module}");
            let codes = noise(&name, 8 * rows * width / 2);
            let exponents = Vec::from_iter(codes[..codes.len() / 16].iter().map(|byte| 100 + byte % 30));
            let value = |at: usize| {
                let code = codes[at / 2] >> (4 * (at % 2)) & 15;
                let magnitude = LEVELS[usize::from(code & 7)] * 2f32.powi(i32::from(exponents[at / 32]) - 127);
                if code < 8 { magnitude } else { -magnitude }
            };
            values.insert(name.clone(), floats(vec![8, rows, width], (0..2 * codes.len()).map(value)));
            transpose(values.get_mut(&name).unwrap());
            blocks.remove(&name);
            blocks.insert(format!("{name}_blocks"), (Dtype::U8, vec![8, rows, width / 32, 16], codes));
            blocks.insert(format!("{name}_scales"), (Dtype::U8, vec![8, rows, width / 32], exponents));
            for tensors in [&mut blocks, &mut values] {
                tensors.insert(format!("{name}_bias"), floats(vec![8, rows], (0..8 * rows).map(|at| at as f32)));
            }
        }
    }
    plain.write_tensors(WEIGHTS, &values).set(CONFIG, json!({"intermediate_size": WIDTH}));
    let fields = json!({"intermediate_size": WIDTH, "quantization_config": {"quant_method": "mxfp4"}});
    let gguf = packed.write_tensors(WEIGHTS, &blocks).set(CONFIG, fields).import();
    assert_same_tensors(&gguf, &plain.import());
    assert_eq!(gguf.metadata.get::<u32>("general.file_type").unwrap(), 38);
    for gguf in [gguf, converted(packed.path(), Some(Quantization::Q8_0)).unwrap()] {
        let is_expert = |tensor: &chaski_gguf::Tensor| tensor.name().ends_with("_exps.weight");
        assert!(gguf.tensors().all(|tensor| is_expert(tensor) == (tensor.block_type() == BlockType::MXFP4)));
    }
}

#[test]
fn other_methods_are_refused_by_name() {
    for settings in [
        json!({"quant_method": "gptq"}),
        json!({"quant_method": "bitsandbytes"}),
        json!({"quant_method": "mxfp4"}),
        json!({"quant_method": "fp8", "weight_block_size": [96, 96]}),
        json!({"quant_method": "compressed-tensors", "format": "pack-quantized"}),
    ] {
        let expected = format!("already quantized ({})", settings["quant_method"].as_str().unwrap());
        Folder::of("qwen3moe")
            .set(CONFIG, json!({"quantization_config": settings}))
            .assert_unsupported(CONFIG, &expected);
    }
}
