//! Reads the blocks of the types whose codes are looked up in a table of levels.

use half::f16;

use crate::block::spread;
use crate::{Block, BlockType};

impl Block {
    /// `bytes` is one block, and the codes are all zero.
    #[inline] // With a constant type, only its arms are left.
    pub(crate) fn decode_tabled(&mut self, block_type: BlockType, bytes: &[u8]) {
        use BlockType::*;
        let (codes, scales) = (&mut self.codes, &mut self.group_scales);
        self.scale = f16::from_bits(match block_type {
            MXFP4 | NVFP4 => 0,
            TQ1_0 | TQ2_0 => short(bytes, bytes.len() - 2),
            IQ1_M => (0..4).fold(0, |bits, nibble| bits | short(bytes, 48 + 2 * nibble) >> 12 << (4 * nibble)),
            _ => short(bytes, 0),
        });
        match block_type {
            IQ4_NL => spread::<4, 16>(&bytes[2..], 0, codes),
            IQ4_XS => {
                for (group, scale) in scales[..8].iter_mut().enumerate() {
                    *scale = (field(&bytes[4..], 4, group) | field(&bytes[2..], 2, group) << 4) as i8 - 32;
                }
                spread::<4, 16>(&bytes[8..], 0, codes);
            }
            MXFP4 => {
                scales[0] = bytes[0].cast_signed();
                spread::<4, 16>(&bytes[1..], 0, codes);
            }
            NVFP4 => {
                scales.iter_mut().zip(&bytes[..4]).for_each(|(scale, byte)| *scale = byte.cast_signed());
                spread::<4, 8>(&bytes[4..], 0, codes);
            }
            Q1_0 => spread::<1, 1>(&bytes[2..], 0, codes),
            Q2_0 => spread::<2, 1>(&bytes[2..], 0, codes),
            TQ2_0 => spread::<2, 32>(&bytes[..64], 0, codes),
            TQ1_0 => {
                spread_trits(&bytes[..32], &mut codes[..160]);
                spread_trits(&bytes[32..48], &mut codes[160..240]);
                spread_trits(&bytes[48..52], &mut codes[240..]);
            }
            IQ3_S | IQ3_XXS => self.decode_iq3(block_type, bytes),
            IQ2_S | IQ2_XS | IQ2_XXS => self.decode_iq2(block_type, bytes),
            IQ1_S | IQ1_M => self.decode_iq1(block_type, bytes),
            _ => unreachable!("{block_type} has no table"),
        }
    }

    /// Each run of 8 codes is two entries of the book, and signs.
    fn decode_iq3(&mut self, block_type: BlockType, bytes: &[u8]) {
        let book = block_type.code_book();
        for (run, codes) in self.codes.as_chunks_mut().0.iter_mut().enumerate() {
            let (high_bits, (signs, scale)) = match block_type {
                BlockType::IQ3_S => (field(&bytes[66..], 2, run), (bytes[74 + run], field(&bytes[106..], 4, run / 4))),
                _ => (0, signs_and_scale(&bytes[66 + run / 4 * 4..], run % 4)),
            };
            let entry = |i: usize| u32::from(book[index(bytes[2 + 2 * run + i], high_bits >> i & 1)]);
            *codes = (in_bytes::<4>(entry(0) | entry(1) << 16) | in_bytes::<1>(signs.into()) << 3).to_le_bytes();
            self.group_scales[run / 4] = odd(scale);
        }
    }

    /// Each run of 8 codes is an entry of the book, and signs.
    fn decode_iq2(&mut self, block_type: BlockType, bytes: &[u8]) {
        let book = block_type.code_book();
        for (run, codes) in self.codes.as_chunks_mut().0.iter_mut().enumerate() {
            let (index, (signs, scale), group) = match block_type {
                BlockType::IQ2_XXS => {
                    let group = &bytes[2 + run / 4 * 8..];
                    (group[run % 4].into(), signs_and_scale(&group[4..], run % 4), run / 4)
                }
                BlockType::IQ2_XS => {
                    let both = short(bytes, 2 + 2 * run);
                    ((both & 511).into(), (with_parity((both >> 9) as u8), field(&bytes[66..], 4, run / 2)), run / 2)
                }
                _ => {
                    let index = index(bytes[2 + run], field(&bytes[66..], 2, run));
                    (index, (bytes[34 + run], field(&bytes[74..], 4, run / 2)), run / 2)
                }
            };
            *codes = (in_bytes::<2>(book[index].into()) | in_bytes::<1>(signs.into()) << 2).to_le_bytes();
            self.group_scales[group] = odd(scale);
        }
    }

    /// Each run of 8 codes is an entry of the book, whose levels lie an eighth above -1, 0 and 1, or an eighth below.
    fn decode_iq1(&mut self, block_type: BlockType, bytes: &[u8]) {
        let book = block_type.code_book();
        let triple = |short: u16, place: usize| (short >> (3 * place) & 7) as u8;
        for (run, codes) in self.codes.as_chunks_mut().0.iter_mut().enumerate() {
            let (index, scale, is_below, group) = if block_type == BlockType::IQ1_S {
                let rest = short(bytes, 34 + run / 4 * 2);
                (index(bytes[2 + run], triple(rest, run % 4)), triple(rest, 4), rest >= 0x8000, run / 4)
            } else {
                let (rest, scales) = (field(&bytes[32..], 4, run), short(bytes, 48 + run / 8 * 2));
                (index(bytes[run], rest & 7), triple(scales, run / 2 % 4), rest >= 8, run)
            };
            let entry = if is_below { 0xaaaa - book[index] } else { book[index] };
            *codes = in_bytes::<2>(entry.into()).to_le_bytes();
            self.group_scales[group] = if is_below { -odd(scale) } else { odd(scale) };
        }
    }
}

fn short(bytes: &[u8], at: usize) -> u16 {
    u16::from_le_bytes([bytes[at], bytes[at + 1]])
}

/// The `index`th field of 2 or 4 bits.
#[inline(always)]
fn field(bytes: &[u8], bits: usize, index: usize) -> u8 {
    bytes[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1)
}

fn index(low: u8, high: u8) -> usize {
    u16::from_le_bytes([low, high]).into()
}

fn odd(scale: u8) -> i8 {
    (2 * scale + 1).cast_signed()
}

/// Four bytes hold 7 signs for each of four runs, and then their scale.
fn signs_and_scale(bytes: &[u8], run: usize) -> (u8, u8) {
    let word = u32::from_le_bytes(*bytes.first_chunk().expect("the block has them"));
    (with_parity((word >> (7 * run)) as u8 & 0x7f), bytes[3] >> 4)
}

/// The eighth sign makes the number of negative values even.
fn with_parity(signs: u8) -> u8 {
    signs | (signs.count_ones() as u8 & 1) << 7
}

/// Eight fields of `BITS` bits, each in a byte of its own.
#[inline(always)]
fn in_bytes<const BITS: usize>(fields: u32) -> u64 {
    let halved = |word: u64, count: usize, places: u64| {
        (word | word << (count * (8 - BITS))) & (((1 << (count * BITS)) - 1) * places)
    };
    halved(halved(halved(fields.into(), 4, 0x1_0000_0001), 2, 0x1_0001_0001_0001), 1, 0x0101_0101_0101_0101)
}

/// A byte is a fraction in base 3. The first digits of all bytes are the first codes, and so on.
fn spread_trits(bytes: &[u8], codes: &mut [u8]) {
    for (codes, power) in codes.chunks_mut(bytes.len()).zip([1, 3, 9, 27, 81]) {
        for (code, byte) in codes.iter_mut().zip(bytes) {
            *code = ((u16::from(byte.wrapping_mul(power)) * 3) >> 8) as u8;
        }
    }
}
