//! Rotary position embedding.

use crate::Position;

/// How heads turn. Every kind of scaling comes down to these numbers.
#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    /// The width of a head. Values past the last pair are left as they are.
    pub head_len: usize,
    /// Which two values make a pair.
    pub pairing: Pairing,
    /// One entry for each pair.
    pub rotations: Vec<Rotation>,
    /// A factor on the rotated values.
    pub magnitude: f32,
    /// How that factor grows with the position.
    pub growth: Option<Growth>,
}

/// A factor of `1 + rate × ln(1 + ⌊position / period⌋)`, by which queries keep attention sharp in a long context.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the formula describes them")]
pub struct Growth {
    pub rate: f32,
    pub period: u32,
}

impl Rope {
    /// The factor on the rotated values of a row.
    pub fn magnitude_at(&self, position: &Position) -> f32 {
        let grown = |Growth { rate, period }| 1.0 + rate * ((position[0] / period) as f32).ln_1p();
        self.magnitude * self.growth.map_or(1.0, grown)
    }

    /// Writes a position's cosine for each pair, and then its sines, all times the magnitude.
    pub fn angles(&self, position: &Position, out: &mut [f32]) {
        let (cosines, sines) = out.split_at_mut(self.rotations.len());
        let magnitude = self.magnitude_at(position);
        for ((rotation, cosine), sine) in self.rotations.iter().zip(cosines).zip(sines) {
            let (sin, cos) = (position[rotation.axis] as f32 * rotation.frequency).sin_cos();
            (*cosine, *sine) = (cos * magnitude, sin * magnitude);
        }
    }

    /// For each pair, where its two values are in a head.
    pub fn pairs(&self) -> impl Iterator<Item = [usize; 2]> {
        (0..self.rotations.len()).map(|pair| match self.pairing {
            Pairing::Adjacent => [2 * pair, 2 * pair + 1],
            Pairing::Halves => [pair, pair + self.rotations.len()],
        })
    }
}

/// Which two values of a head are rotated together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// `2i` and `2i + 1`.
    Adjacent,
    /// `i` and `i + pairs`, as in GPT-NeoX.
    Halves,
}

/// How one pair turns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rotation {
    /// Radians for each step of the position.
    pub frequency: f32,
    /// The axis of the [`Position`] that it follows.
    pub axis: usize,
}
