//! How keys and values are stored.

use chaski_gguf::BlockType;

use crate::{Attention, named};

/// How the cache stores keys or values.
///
/// The quantized types [rotate](Self::rotate) each token's head, and round it in blocks of 32, of which the last is
/// filled up with zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum CacheType {
    /// As they are computed.
    F32,
    /// In 16 bits. They saturate, so that one huge value does not become an infinity.
    #[default]
    F16,
    /// In 8.5 bits.
    Q8_0,
    /// In 4.5 bits.
    Q4_0,
}
named!(CacheType, "cache type": F32 = "f32", F16 = "f16", Q8_0 = "q8_0", Q4_0 = "q4_0");

impl CacheType {
    /// The type of weights that is rounded in the same way.
    pub fn block_type(self) -> BlockType {
        match self {
            Self::F32 => BlockType::F32,
            Self::F16 => BlockType::F16,
            Self::Q8_0 => BlockType::Q8_0,
            Self::Q4_0 => BlockType::Q4_0,
        }
    }

    /// Whether it has codes and scales in place of floats.
    pub fn is_quantized(self) -> bool {
        matches!(self, Self::Q8_0 | Self::Q4_0)
    }

    /// For a quantized type, spreads a head's outliers over its dimensions, which about halves the error of rounding.
    ///
    /// It is the Walsh-Hadamard transform of each stretch as long as the largest power of two that divides the head.
    /// That keeps dot products, and undoes itself. Its f32 operations are part of the definition, as they decide codes.
    pub fn rotate(self, head: &mut [f32]) {
        if !self.is_quantized() {
            return;
        }
        let levels = head.len().trailing_zeros();
        for half in (0..levels).map(|level| 1 << level) {
            for stretch in head.chunks_exact_mut(2 * half) {
                let (firsts, seconds) = stretch.split_at_mut(half);
                firsts.iter_mut().zip(seconds).for_each(|(a, b)| (*a, *b) = (*a + *b, *a - *b));
            }
        }
        let scale = ((1usize << levels) as f32).sqrt().recip();
        head.iter_mut().for_each(|value| *value *= scale);
    }
}

/// The types of a cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CacheTypes {
    /// For keys.
    pub keys: CacheType,
    /// For values.
    pub values: CacheType,
}

impl CacheTypes {
    /// The types that a layer uses. A latent cache is compressed already, so it is not quantized.
    pub fn of(self, attention: &Attention) -> Self {
        let floats = if self.keys.is_quantized() { CacheType::F16 } else { self.keys };
        if attention.is_latent { Self { keys: floats, values: floats } } else { self }
    }
}
