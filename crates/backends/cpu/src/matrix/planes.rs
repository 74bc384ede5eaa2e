//! Numbers of 1 to 8 bits, packed so that a shift and a mask turn a line into four bytes for each of 16 rows.
//!
//! A *quad* is four consecutive numbers of one row, one in each byte of a lane. Its low bits go into one plane of
//! lines, and for widths that are no power of two its remaining bits into a second.

use crate::memory::Line;
use crate::simd::Simd;

/// How `quads` quads of `bits`-wide numbers are stored.
#[derive(Clone, Copy)]
pub struct Planes {
    pub bits: usize,
    pub quads: usize,
}

/// Some of a quad's bits: `mask` in the quad is `mask >> place << shift` in `line`.
struct Field {
    line: usize,
    shift: usize,
    place: usize,
    mask: u32,
}

impl Planes {
    pub const fn lines(self) -> usize {
        self.quads * self.bits / 8
    }

    /// The low and the high field. The mask of the second is empty if there is only one.
    #[inline(always)]
    fn fields(self, quad: usize) -> [Field; 2] {
        let low_bits = 1 << self.bits.ilog2();
        let field = |first_line: usize, bits: usize, place: usize| Field {
            line: first_line + quad * bits / 8,
            shift: quad * bits % 8,
            place,
            mask: (((1 << bits) - 1) * 0x0101_0101) << place,
        };
        let high_bits = self.bits - low_bits;
        [field(0, low_bits, 0), field(if high_bits == 0 { 0 } else { self.quads * low_bits / 8 }, high_bits, low_bits)]
    }

    /// Stores one row's numbers.
    #[inline(always)]
    pub fn pack(self, numbers: &[u8], lines: &mut [Line], lane: usize) {
        let mut words = [0; 8];
        for (quad, bytes) in numbers.as_chunks().0[..self.quads].iter().enumerate() {
            for Field { line, shift, place, mask } in self.fields(quad) {
                words[line] |= (u32::from_le_bytes(*bytes) & mask) >> place << shift;
            }
        }
        for (line, word) in lines[..self.lines()].iter_mut().zip(words) {
            line.view_mut::<[u32; Line::WORDS]>()[lane] = word;
        }
    }

    /// Reads one row's numbers back.
    #[inline(always)]
    pub fn unpack(self, lines: &[Line], lane: usize, numbers: &mut [u8]) {
        for (quad, bytes) in numbers.as_chunks_mut().0[..self.quads].iter_mut().enumerate() {
            let mut word = 0;
            for Field { line, shift, place, mask } in self.fields(quad) {
                word |= lines[line].view::<[u32; Line::WORDS]>()[lane] >> shift << place & mask;
            }
            *bytes = word.to_le_bytes();
        }
    }

    /// One quad of each row from `lane` on.
    #[inline(always)]
    pub fn load<S: Simd>(self, simd: S, lines: &[Line], lane: usize, quad: usize) -> S::Ints {
        let [low, high] = self.fields(quad);
        let low = low.load(simd, lines, lane);
        if high.mask == 0 { low } else { low | high.load(simd, lines, lane) }
    }
}

impl Field {
    #[inline(always)]
    fn load<S: Simd>(&self, simd: S, lines: &[Line], lane: usize) -> S::Ints {
        let Self { line, shift, place, mask } = *self;
        let stored = simd.load_ints(&lines[line].view::<[i32; Line::WORDS]>()[lane..]);
        let moved = if shift >= place { stored >> (shift - place) } else { stored << (place - shift) };
        moved & simd.splat_int(mask.cast_signed())
    }
}
