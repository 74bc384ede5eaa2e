//! One form for the blocks of every quantized type, and how each type's bytes hold it.

use half::f16;

use crate::BlockType;

/// A quantized block with its bit fields spread out. Value `i`, in group `g`, is
///
/// ```text
/// step(scale, group_scales[g]) × level(codes[i]) − min × group_mins[g]
/// ```
///
/// with `step`, `level` and the length of a group from [`BlockType::coding`]. Most often a step is the product of the two
/// scales, and a level is the code less a constant. Scales and minimums that a type does not give its groups are 1.
/// Entries past the type's counts are unused.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    /// The factor of every group's scale.
    pub scale: f16,
    /// The factor of every group's minimum; zero for a type that has none.
    pub min: f16,
    /// Each group's scale.
    pub group_scales: [i8; 32],
    /// Each group's minimum.
    pub group_mins: [u8; 32],
    /// One unsigned code for each value.
    pub codes: [u8; 256],
}

impl Default for Block {
    fn default() -> Self {
        Self { scale: f16::ZERO, min: f16::ZERO, group_scales: [1; 32], group_mins: [1; 32], codes: [0; 256] }
    }
}

impl Block {
    /// Reads one block of a quantized type. `self` is new, or last held the same type.
    #[inline(always)] // With a constant type, the match and the bounds checks vanish.
    pub fn decode(&mut self, block_type: BlockType, bytes: &[u8]) {
        use BlockType::*;
        let bytes = &bytes[..block_type.block_bytes()];
        let half = |at: usize| f16::from_le_bytes([bytes[at], bytes[at + 1]]);
        let codes = &mut self.codes[..block_type.block_len()];
        codes.fill(0);
        match block_type {
            Q4_0 | Q4_1 | Q5_0 | Q5_1 => {
                let (header, nibbles) = bytes.split_at(bytes.len() - 16);
                self.scale = half(0);
                if matches!(block_type, Q4_1 | Q5_1) {
                    self.min = -half(2);
                }
                spread::<4, 16>(nibbles, 0, codes);
                if matches!(block_type, Q5_0 | Q5_1) {
                    spread::<1, 1>(&header[header.len() - 4..], 4, codes);
                }
            }
            Q8_0 => {
                self.scale = half(0);
                codes.iter_mut().zip(&bytes[2..]).for_each(|(code, signed)| *code = signed ^ 0x80);
            }
            Q2_K => {
                (self.scale, self.min) = (half(80), half(82));
                for (group, both) in bytes[..16].iter().enumerate() {
                    (self.group_scales[group], self.group_mins[group]) = ((both & 15) as i8, both >> 4);
                }
                spread::<2, 32>(&bytes[16..80], 0, codes);
            }
            Q3_K => {
                self.scale = half(108);
                let mut scales = [0; 16];
                spread::<4, 8>(&bytes[96..104], 0, &mut scales);
                spread::<2, 4>(&bytes[104..108], 4, &mut scales);
                self.group_scales[..16].copy_from_slice(&scales.map(|scale| scale as i8 - 32));
                spread::<2, 32>(&bytes[32..96], 0, codes);
                spread::<1, 32>(&bytes[..32], 2, codes);
            }
            Q4_K | Q5_K => {
                (self.scale, self.min) = (half(0), half(2));
                for group in 0..4 {
                    let (scale, min, nibbles) = (bytes[4 + group], bytes[8 + group], bytes[12 + group]);
                    self.group_scales[group] = (scale & 63) as i8;
                    self.group_mins[group] = min & 63;
                    self.group_scales[group + 4] = (scale >> 6 << 4 | nibbles & 15) as i8;
                    self.group_mins[group + 4] = min >> 6 << 4 | nibbles >> 4;
                }
                spread::<4, 32>(&bytes[bytes.len() - 128..], 0, codes);
                if block_type == Q5_K {
                    spread::<1, 32>(&bytes[16..48], 4, codes);
                }
            }
            Q6_K => {
                self.scale = half(208);
                self.group_scales.iter_mut().zip(&bytes[192..208]).for_each(|(scale, &byte)| *scale = byte as i8);
                spread::<4, 64>(&bytes[..128], 0, codes);
                spread::<2, 32>(&bytes[128..192], 4, codes);
            }
            _ => self.decode_tabled(block_type, bytes),
        }
    }

    /// Writes one block of a quantized type that is [writable](BlockType::WRITABLE): the inverse of [`Self::decode`].
    pub fn encode(&self, block_type: BlockType, bytes: &mut [u8]) {
        use BlockType::*;
        let len = block_type.block_bytes();
        let bytes = &mut bytes[..len];
        let put = |bytes: &mut [u8], at: usize, x: f16| bytes[at..at + 2].copy_from_slice(&x.to_le_bytes());
        let codes = &self.codes[..block_type.block_len()];
        let (scales, mins) = (self.group_scales.map(i8::cast_unsigned), self.group_mins);
        bytes.fill(0);
        match block_type {
            Q4_0 | Q4_1 | Q5_0 | Q5_1 => {
                put(bytes, 0, self.scale);
                if matches!(block_type, Q4_1 | Q5_1) {
                    put(bytes, 2, -self.min);
                }
                gather::<4, 16>(codes, 0, &mut bytes[len - 16..]);
                if matches!(block_type, Q5_0 | Q5_1) {
                    gather::<1, 1>(codes, 4, &mut bytes[len - 20..len - 16]);
                }
            }
            Q8_0 => {
                put(bytes, 0, self.scale);
                bytes[2..].iter_mut().zip(codes).for_each(|(signed, code)| *signed = code ^ 0x80);
            }
            Q2_K => {
                put(bytes, 80, self.scale);
                put(bytes, 82, self.min);
                (0..16).for_each(|group| bytes[group] = mins[group] << 4 | scales[group]);
                gather::<2, 32>(codes, 0, &mut bytes[16..80]);
            }
            Q3_K => {
                put(bytes, 108, self.scale);
                let scales = scales.map(|scale| scale.wrapping_add(32));
                gather::<4, 8>(&scales, 0, &mut bytes[96..104]);
                gather::<2, 4>(&scales, 4, &mut bytes[104..108]);
                gather::<2, 32>(codes, 0, &mut bytes[32..96]);
                gather::<1, 32>(codes, 2, &mut bytes[..32]);
            }
            Q4_K | Q5_K => {
                put(bytes, 0, self.scale);
                put(bytes, 2, self.min);
                for group in 0..4 {
                    bytes[4 + group] = scales[group + 4] >> 4 << 6 | scales[group];
                    bytes[8 + group] = mins[group + 4] >> 4 << 6 | mins[group];
                    bytes[12 + group] = mins[group + 4] << 4 | scales[group + 4] & 15;
                }
                gather::<4, 32>(codes, 0, &mut bytes[len - 128..]);
                if block_type == Q5_K {
                    gather::<1, 32>(codes, 4, &mut bytes[16..48]);
                }
            }
            Q6_K => {
                put(bytes, 208, self.scale);
                bytes[192..208].copy_from_slice(&scales[..16]);
                gather::<4, 64>(codes, 0, &mut bytes[..128]);
                gather::<2, 32>(codes, 4, &mut bytes[128..192]);
            }
            _ => panic!("{block_type} has no blocks that can be written"),
        }
    }

    /// Writes the block's values.
    pub fn dequantize(&self, block_type: BlockType, values: &mut [f32]) {
        let coding = block_type.coding().expect("only quantized types have blocks");
        let (scale, min) = (self.scale.to_f32(), self.min.to_f32());
        let groups = values.chunks_mut(coding.group_len).zip(self.codes.chunks(coding.group_len));
        for (group, (values, codes)) in groups.enumerate() {
            let step = coding.scaling.step(scale, self.group_scales[group]);
            let offset = min * f32::from(self.group_mins[group]);
            for (value, &code) in values.iter_mut().zip(codes) {
                *value = step * f32::from(coding.level(code)) - offset;
            }
        }
    }
}

/// Adds `BITS`-wide fields to `codes`, at bit `shift`. Each run of `RUN` bytes holds the next `RUN` codes in its lowest
/// field, the `RUN` after those in the field above, and so on.
#[inline(always)]
pub(crate) fn spread<const BITS: usize, const RUN: usize>(packed: &[u8], shift: usize, codes: &mut [u8]) {
    // The compiler vectorises only what it knows to overlap nothing, hence the copies.
    for (&run, codes) in packed.as_chunks::<RUN>().0.iter().zip(codes.chunks_exact_mut(RUN * 8 / BITS)) {
        for (field, codes) in codes.as_chunks_mut::<RUN>().0.iter_mut().enumerate() {
            let mut fuller = *codes;
            for (code, byte) in fuller.iter_mut().zip(&run) {
                *code |= (byte >> (field * BITS) & ((1 << BITS) - 1)) << shift;
            }
            *codes = fuller;
        }
    }
}

/// The inverse of [`spread`]: adds the `BITS`-wide field at bit `shift` of each code to `packed`.
#[inline(always)]
fn gather<const BITS: usize, const RUN: usize>(codes: &[u8], shift: usize, packed: &mut [u8]) {
    for (run, codes) in packed.as_chunks_mut::<RUN>().0.iter_mut().zip(codes.chunks_exact(RUN * 8 / BITS)) {
        for (field, codes) in codes.as_chunks::<RUN>().0.iter().enumerate() {
            for (byte, code) in run.iter_mut().zip(codes) {
                *byte |= (code >> shift & ((1 << BITS) - 1)) << (field * BITS);
            }
        }
    }
}
