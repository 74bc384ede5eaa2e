//! Makes the codes, scale and zero point of each group: of a file's blocks, or of values.

use chaski_gguf::{Block, BlockType};
use half::f16;

use super::{Codes, Element};

/// A weight is `(code − zero) × scale`.
#[derive(Clone, Copy)]
pub struct Affine {
    pub scale: f32,
    pub zero: f32,
}

impl Codes {
    /// Takes whole blocks apart. Each code gets a byte, in two's complement if it is signed.
    pub(super) fn extract(&self, block_type: BlockType, bytes: &[u8], codes: &mut [u8], affines: &mut Vec<Affine>) {
        let (mut block, coding) = (Block::default(), block_type.coding().expect("the type has blocks"));
        for (bytes, codes) in bytes.chunks(block_type.block_bytes()).zip(codes.chunks_mut(block_type.block_len())) {
            block.decode(block_type, bytes);
            codes.iter_mut().zip(&block.codes).for_each(|(code, &stored)| *code = coding.level(stored).cast_unsigned());
            for (group, codes) in codes.chunks_mut(self.group_len).enumerate() {
                let step = coding.scaling.step(block.scale.to_f32(), block.group_scales[group]);
                affines.push(match self.zero {
                    None => Affine { scale: step, zero: 0.0 },
                    Some(_) => self.with_minimum(step, block.min.to_f32() * f32::from(block.group_mins[group]), codes),
                });
            }
        }
    }

    /// For a group whose weights are `step × code − offset`.
    fn with_minimum(&self, step: f32, offset: f32, codes: &mut [u8]) -> Affine {
        let (zero, is_integer) = (offset / step, self.zero == Some(self.code));
        if is_integer && (0.0..=self.highest()).contains(&zero.round()) {
            Affine { scale: step, zero: zero.round() }
        } else if is_integer {
            // Zero is outside the group's range, which no code can say.
            self.quantize(&Vec::from_iter(codes.iter().map(|&code| step * f32::from(code) - offset)), codes)
        } else if self.rounded(zero).is_finite() {
            Affine { scale: step, zero }
        } else {
            // The step is nothing, or next to nothing, beside the offset.
            codes.fill(0);
            Affine { scale: offset, zero: 1.0 }
        }
    }

    /// Rounds a group's values.
    pub(super) fn quantize(&self, values: &[f32], codes: &mut [u8]) -> Affine {
        let (min, max) = values.iter().fold((0f32, 0f32), |(min, max), &x| (min.min(x), max.max(x)));
        let (lowest, step) = match self.code {
            // The largest value gets the code -8, which has no opposite, so that all sixteen are used.
            Element::I4 => (-8.0, if max > -min { max } else { min } / -8.0),
            Element::I8 => (-127.0, max.max(-min) / 127.0),
            _ => (0.0, (max - min) / self.highest()),
        };
        let scale = self.rounded(step);
        let inverse = if scale.is_normal() { scale.recip() } else { 0.0 };
        let zero = if self.zero.is_some() { (-min * inverse).round().min(self.highest()) } else { 0.0 };
        for (code, value) in codes.iter_mut().zip(values) {
            *code = ((value * inverse).round() + zero).clamp(lowest, self.highest()) as i32 as u8;
        }
        Affine { scale, zero }
    }

    fn highest(&self) -> f32 {
        ((1 << (self.code.bits() - usize::from(self.zero.is_none()))) - 1) as f32
    }

    /// As a scale is stored.
    fn rounded(&self, x: f32) -> f32 {
        if self.scale == Element::F16 { f16::from_f32(x).to_f32() } else { x }
    }
}
