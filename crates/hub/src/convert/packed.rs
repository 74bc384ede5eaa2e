//! Checkpoints that are quantized already: FP8 with scales, and gpt-oss's MXFP4.

use std::ops::Range;

use chaski_gguf::{BlockType, Tensor};

use super::families::GPT_OSS;
use super::json::Object;
use super::{Result, views};

/// What follows a weight's name in that of its scales. Both kinds are factors, whatever they are called.
pub const SCALE_ENDINGS: [&str; 2] = ["_scale_inv", "_scale"];

pub const MXFP4_LEN: usize = BlockType::MXFP4.block_len();

/// Whether the configuration names a method of these, for this GGUF architecture.
pub fn is_readable(config: &Object, architecture: &str) -> Result<bool> {
    let settings = config.section("quantization_config", &[])?;
    Ok(match settings.optional::<String>("quant_method")?.as_deref() {
        Some("fp8") => {
            let block = settings.optional::<Vec<usize>>("weight_block_size")?;
            block.iter().flatten().all(|side| side.is_power_of_two())
        }
        Some("compressed-tensors") => settings.optional::<String>("format")?.as_deref() == Some("float-quantized"),
        Some("mxfp4") => architecture == GPT_OSS,
        _ => false,
    })
}

/// FP8 matrices times their scales, as F32. Both have three dimensions. `None` if the scales do not fit.
pub fn scaled(codes: Tensor, scales: Tensor, shape: Vec<usize>) -> Option<Tensor> {
    // A scale is for a whole side, or for a power of two of which the last may be cut short. Only one can fit.
    let block = |axis: usize| {
        let (len, count) = (codes.shape()[axis], scales.shape()[axis]);
        let block = len.div_ceil(count.max(1)).next_power_of_two();
        (len.div_ceil(block) == count).then_some(block)
    };
    let (columns, rows, matrices) = (block(0)?, block(1)?, block(2)?);
    let (height, scales_height) = (codes.shape()[1], scales.shape()[1]);
    let mut values_of_codes = [0.0; 256];
    BlockType::F8_E4M3.dequantize(&Vec::from_iter(0..=u8::MAX), &mut values_of_codes);
    let make = move |parts: &[Tensor], wanted: Range<usize>, bytes: &mut Vec<u8>| {
        let (codes, scales) = (&parts[0], &parts[1]);
        for (row, codes) in wanted.clone().zip(codes.read_rows(wanted)?.chunks(codes.width())) {
            let at = row / height / matrices * scales_height + row % height / rows;
            for (codes, scale) in codes.chunks(columns).zip(scales.dequantize_rows(at..at + 1)?) {
                bytes.extend(codes.iter().flat_map(|&code| (values_of_codes[usize::from(code)] * scale).to_le_bytes()));
            }
        }
        Ok(())
    };
    Some(views::view(vec![codes, scales], shape, BlockType::F32, Box::new(make)))
}

/// GGUF's blocks, from a row of bytes and one of exponents for each row. A checkpoint's byte holds two neighbours, and
/// GGUF's holds a value of each half of the block.
pub fn mxfp4(codes: Tensor, exponents: Tensor, shape: Vec<usize>) -> Tensor {
    const HALF: usize = MXFP4_LEN / 2;
    let make = |parts: &[Tensor], rows: Range<usize>, bytes: &mut Vec<u8>| {
        let (codes, exponents) = (parts[0].read_rows(rows.clone())?, parts[1].read_rows(rows)?);
        for (block, &exponent) in codes.as_chunks::<HALF>().0.iter().zip(exponents.iter()) {
            let code = |at: usize| block[at / 2] >> (at % 2 * 4) & 0xF;
            bytes.push(exponent);
            bytes.extend((0..HALF).map(|at| code(at) | code(at + HALF) << 4));
        }
        Ok(())
    };
    views::view(vec![codes, exponents], shape, BlockType::MXFP4, Box::new(make))
}
