//! The copies of the embeddings and the head that PEFT saves beside an adapter. It loads them in place of the model's
//! own, which is not done here, so they must be the same.

use std::path::Path;

use chaski_gguf::{BlockType, Tensor};
use rayon::prelude::*;

use super::base::{Base, EMBEDDINGS, HEAD};
use super::config::unsupported;
use crate::convert::weights::Weights;
use crate::convert::{Error, Result};

/// Either side may have been rounded to BF16, which changes a value by up to this share.
const FLOAT_ERROR: f32 = 1.0 / 256.0;
/// In steps of a quantized block. Rounding gives 0.29 on average, and 0.5 at most if the block's scale is exact.
const STEP_ERROR: f32 = 0.6;
/// A block's scale is an F16, so values that are smaller than this may be lost altogether.
const LEAST_ERROR: f32 = 1e-4;

/// The GGUF name of what a tensor is a copy of. It lies in `base_layer` if the module has an adapter too.
pub fn original_of(name: &str) -> Option<&'static str> {
    let weight = Base::weight_of(name.strip_suffix(".weight")?.trim_end_matches(".base_layer"))?;
    [EMBEDDINGS, HEAD].into_iter().find(|&known| known == weight)
}

/// `path` is that of the weights.
pub fn check(weights: &mut Weights, path: &Path, base: &Base) -> Result<()> {
    for name in weights.names() {
        let Some(original) = original_of(&name).and_then(|weight| base.weight(weight)) else { continue };
        let copy = weights.as_stored(&name)?;
        let difference = if copy.shape() == original.shape() {
            let row = first_changed_row(&copy, original).map_err(|cause| Error::new(path, cause))?;
            row.map(|row| format!("differs from the model's in the row of token {row}"))
        } else {
            let [found, expected] = [&copy, original].map(|tensor| Vec::from_iter(tensor.shape().iter().rev()));
            Some(format!("has the shape {found:?} instead of the model's {expected:?}"))
        };
        if let Some(difference) = difference {
            return Err(unsupported(path, &format!("an adapter whose tensor {name:?} {difference}")));
        }
    }
    Ok(())
}

/// Rows are judged one by one, since it is often only a few new tokens that were trained.
fn first_changed_row(copy: &Tensor, original: &Tensor) -> chaski_gguf::Result<Option<usize>> {
    let changed = |row: usize| {
        let (saved, own) = (copy.dequantize_rows(row..row + 1)?, original.dequantize_rows(row..row + 1)?);
        let error: f32 = saved.iter().zip(&own).map(|(saved, own)| (saved - own).powi(2)).sum();
        Ok((error.is_nan() || error > allowed_error(&own, original.block_type())).then_some(row))
    };
    (0..original.rows()).into_par_iter().find_map_first(|row| changed(row).transpose()).transpose()
}

/// The sum of squared errors that storing can explain, in a row that came out of this type.
fn allowed_error(row: &[f32], block_type: BlockType) -> f32 {
    let step_share = block_type.coding().map_or(0.0, |coding| 2.0 / (1 << coding.bits) as f32);
    let of_block = |block: &[f32]| {
        let largest = block.iter().fold(0.0, |largest, value| value.abs().max(largest));
        block.len() as f32 * (largest * (STEP_ERROR * step_share + FLOAT_ERROR) + LEAST_ERROR).powi(2)
    };
    row.chunks(block_type.block_len()).map(of_block).sum()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use chaski_gguf::TensorInfo;

    use super::*;

    #[test]
    fn in_every_type_rounding_is_no_change_but_a_new_row_is() {
        let (width, rows) = (256, 60);
        let mut bytes = vec![0; width * rows];
        blake3::Hasher::new().finalize_xof().fill(&mut bytes);
        // Rows of all sizes down to those of untrained tokens, every other one with outliers.
        let value = |(at, &byte): (usize, &u8)| {
            let (row, even) = (at / width, f32::from(byte) / 128.0 - 1.0);
            even.powi(if row % 2 == 0 { 1 } else { 15 }) * 0.7f32.powi(row as i32)
        };
        let values = Vec::from_iter(bytes.iter().enumerate().map(value));
        let stored = |values: &[f32], block_type: BlockType| {
            let mut bytes = vec![0; block_type.bytes_for(values.len())];
            block_type.quantize(values, &mut bytes);
            Tensor::new(TensorInfo::new("table", vec![width, rows], block_type).unwrap(), Arc::new(bytes), 0).unwrap()
        };
        for block_type in BlockType::WRITABLE {
            let original = stored(&values, block_type);
            let changed = |values: &[f32]| first_changed_row(&stored(values, BlockType::BF16), &original).unwrap();
            assert_eq!(changed(&values), None, "{block_type:?}");
            for new in [0.0, f32::NAN] {
                let mut edited = values.clone();
                edited[10 * width..][..width].fill(new);
                assert_eq!(changed(&edited), Some(10), "{block_type:?}");
            }
        }
    }
}
