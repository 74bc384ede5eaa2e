//! Chooses the scales and codes of a block.
//!
//! The types with blocks of 32 have one customary rounding rule each. The K types search: every group finds the evenly
//! spaced levels that suit it best, the block's factors are set to reach them all, and every group then takes the best
//! of the integer scales and minimums around its ideal.

use std::array::from_fn;

use half::f16;

use crate::{Block, BlockType, Coding};

const F16_MAX: f32 = f16::MAX.to_f32_const();
/// How many spacings a group tries.
const TRIALS: i32 = 16;
/// Where a group looks for its integer scale and minimum, from the ideal ones.
const NUDGES: [f32; 3] = [0.0, -1.0, 1.0];
/// Adding this to a magnitude below 2^22 leaves no bits for a fraction, and the nearest integer in the low bits.
const INTEGER_SHIFT: f32 = (3 << 22) as f32;

impl Block {
    /// Sets the block to stand for `values`. `self` is new, or last held the same type.
    pub(crate) fn quantize(&mut self, block_type: BlockType, values: &[f32]) {
        use BlockType::*;
        let coding = block_type.coding().expect("only quantized types have blocks");
        match block_type {
            Q8_0 => self.round_to_bytes(tame(values)),
            Q4_0 | Q4_1 | Q5_0 | Q5_1 => self.round(coding, tame(values)),
            Q2_K => self.search::<16, 16>(coding, (0.0, 15.0), values),
            Q3_K => self.search::<16, 16>(coding, (-32.0, 31.0), values),
            Q4_K | Q5_K => self.search::<8, 32>(coding, (0.0, 63.0), values),
            Q6_K => self.search::<16, 16>(coding, (-128.0, 127.0), values),
            _ => panic!("{block_type} is not writable"),
        }
    }

    /// The greatest magnitude becomes ±127, and halves round away from zero.
    fn round_to_bytes(&mut self, values: [f32; 32]) {
        let step = extreme(&values).abs() / 127.0;
        self.scale = f16::from_f32(step);
        let inverse = reciprocal(step);
        for (code, value) in self.codes.iter_mut().zip(values) {
            let scaled = value * inverse;
            *code = low_byte(floor(scaled.abs() + 0.5f32.next_down()).copysign(scaled) + 128.0);
        }
    }

    /// The levels span the values exactly, and halves round up.
    fn round(&mut self, coding: Coding, values: [f32; 32]) {
        let (zero, top) = (f32::from(coding.zero), ((1 << coding.bits) - 1) as f32);
        let (step, origin) = if coding.has_min {
            let (least, greatest) =
                (values.into_iter().fold(F16_MAX, lesser), values.into_iter().fold(-F16_MAX, greater));
            self.min = f16::from_f32(-least);
            ((greatest - least) / top, least)
        } else {
            (extreme(&values) / -zero, 0.0)
        };
        self.scale = f16::from_f32(step);
        let inverse = reciprocal(step);
        for (code, value) in self.codes.iter_mut().zip(values) {
            *code = low_byte(floor(clip((value - origin) * inverse + (zero + 0.5), 0.0, top)));
        }
    }

    /// A group's scale is an integer from `lowest` to `highest`, and its minimum one from zero to `highest`.
    fn search<const GROUPS: usize, const LEN: usize>(
        &mut self,
        coding: Coding,
        (lowest, highest): (f32, f32),
        values: &[f32],
    ) {
        let groups = Groups::<GROUPS, LEN>::new(coding, tame(values));
        let ideal = groups.best_levels();
        self.scale = at_least(extreme(&ideal.step) / extreme(&[lowest, highest]));
        self.min = at_least(extreme(&ideal.offset) / highest);

        let (scale, min) = (self.scale.to_f32(), self.min.to_f32());
        let ideal = ideal.times(reciprocal(scale), reciprocal(min));
        let mut best = Best::new();
        for scale_nudge in NUDGES {
            for min_nudge in &NUDGES[..if coding.has_min { NUDGES.len() } else { 1 }] {
                let integers = Levels {
                    step: each(|g| whole(clip(ideal.step[g] + scale_nudge, lowest, highest))),
                    offset: each(|g| whole(clip(ideal.offset[g] + min_nudge, 0.0, highest))),
                };
                best.consider(&integers, groups.errors(&integers.times(scale, min)));
            }
        }

        let levels = best.levels.times(scale, min);
        let nearest = groups.rounding(&levels);
        for (i, values) in groups.values.iter().enumerate() {
            for (g, n) in nearest(values).into_iter().enumerate() {
                self.codes[g * LEN + i] = low_byte(n + f32::from(coding.zero));
            }
        }
        for g in 0..GROUPS {
            (self.group_scales[g], self.group_mins[g]) = (best.levels.step[g] as i8, best.levels.offset[g] as u8);
        }
    }
}

/// In group `g`, level `n` stands for `step[g] × n − offset[g]`.
struct Levels<const GROUPS: usize> {
    step: [f32; GROUPS],
    offset: [f32; GROUPS],
}

impl<const GROUPS: usize> Levels<GROUPS> {
    fn times(&self, scale: f32, min: f32) -> Self {
        Self { step: each(|g| self.step[g] * scale), offset: each(|g| self.offset[g] * min) }
    }
}

/// The levels that have had the least error so far, in each group.
struct Best<const GROUPS: usize> {
    levels: Levels<GROUPS>,
    errors: [f32; GROUPS],
}

impl<const GROUPS: usize> Best<GROUPS> {
    fn new() -> Self {
        Self { levels: Levels { step: [0.0; GROUPS], offset: [0.0; GROUPS] }, errors: [f32::INFINITY; GROUPS] }
    }

    fn consider(&mut self, levels: &Levels<GROUPS>, errors: [f32; GROUPS]) {
        let pick =
            |new: [f32; GROUPS], old: [f32; GROUPS]| each(|g| if errors[g] < self.errors[g] { new[g] } else { old[g] });
        self.levels =
            Levels { step: pick(levels.step, self.levels.step), offset: pick(levels.offset, self.levels.offset) };
        self.errors = pick(errors, self.errors);
    }
}

/// A block's groups side by side, so that a vector instruction works on several at once.
struct Groups<const GROUPS: usize, const LEN: usize> {
    values: [[f32; GROUPS]; LEN],
    /// What each value's squared error counts for. A model suffers more from errors in its large weights.
    importance: [[f32; GROUPS]; LEN],
    lowest_level: f32,
    highest_level: f32,
    has_min: bool,
}

impl<const GROUPS: usize, const LEN: usize> Groups<GROUPS, LEN> {
    fn new(coding: Coding, block: [f32; 256]) -> Self {
        let values: [[f32; GROUPS]; LEN] = from_fn(|i| each(|g| block[g * LEN + i]));
        let squares = values.iter().fold([0.0; GROUPS], |sum, x| each(|g| sum[g] + x[g] * x[g]));
        let unit: [f32; GROUPS] = each(|g| reciprocal((squares[g] / LEN as f32).sqrt()));
        let importance = from_fn(|i| each(|g| 1.0 + values[i][g].abs() * unit[g]));
        let lowest_level = -f32::from(coding.zero);
        let highest_level = lowest_level + ((1 << coding.bits) - 1) as f32;
        Self { values, importance, lowest_level, highest_level, has_min: coding.has_min }
    }

    /// Rounds the values with spacings near the one that just spans them, and fits levels to each rounding.
    fn best_levels(&self) -> Levels<GROUPS> {
        // Minimums are unsigned, so the lowest level cannot be above zero.
        let least = self.values.iter().fold([0.0; GROUPS], |least, x| each(|g| lesser(x[g], least[g])));
        let greatest = self.values.iter().fold(self.values[0], |most, x| each(|g| greater(x[g], most[g])));
        let (offset, reach, last_level): (_, [f32; GROUPS], _) = if self.has_min {
            (each(|g| -least[g]), each(|g| greatest[g] - least[g]), self.highest_level)
        } else {
            ([0.0; GROUPS], each(|g| if greatest[g] > -least[g] { greatest[g] } else { least[g] }), self.lowest_level)
        };
        // Fine levels are worth trying further apart, as a different rounding then costs little range.
        let stride = (0.1 + last_level.abs() / 400.0).copysign(last_level);
        let [total, _, x] = self.moments(|_| [1.0; GROUPS]);
        let mut best = Best::new();
        for trial in -TRIALS / 2..TRIALS / 2 {
            let spacing = Levels { step: each(|g| reach[g] / (last_level + stride * trial as f32)), offset };
            let [n, nn, nx] = self.moments(self.rounding(&spacing));

            // Weighted least squares, through zero where the offset would be negative or the type has none.
            let slope: [f32; GROUPS] =
                each(|g| greater((total[g] * nx[g] - n[g] * x[g]) * reciprocal(total[g] * nn[g] - n[g] * n[g]), 0.0));
            let offset =
                if self.has_min { each(|g| greater((slope[g] * n[g] - x[g]) / total[g], 0.0)) } else { offset };
            let step = each(|g| (nx[g] + offset[g] * n[g]) * reciprocal(nn[g]));
            // The error less a constant.
            best.consider(&Levels { step, offset }, each(|g| offset[g] * x[g] - step[g] * nx[g]));
        }
        best.levels
    }

    /// A function from one value of each group to their nearest levels.
    #[inline(always)]
    fn rounding(&self, levels: &Levels<GROUPS>) -> impl Fn(&[f32; GROUPS]) -> [f32; GROUPS] {
        let inverse: [f32; GROUPS] = each(|g| reciprocal(levels.step[g]));
        move |x| each(|g| whole(clip((x[g] + levels.offset[g]) * inverse[g], self.lowest_level, self.highest_level)))
    }

    /// The weighted sums of `n`, `n × n` and `n × x`, where `n` is the level of the value `x`.
    #[inline(always)]
    fn moments(&self, level_of: impl Fn(&[f32; GROUPS]) -> [f32; GROUPS]) -> [[f32; GROUPS]; 3] {
        let mut sums = [[0.0; GROUPS]; 3];
        for (x, importance) in self.values.iter().zip(&self.importance) {
            let n = level_of(x);
            for g in 0..GROUPS {
                let weighted = importance[g] * n[g];
                sums[0][g] += weighted;
                sums[1][g] += weighted * n[g];
                sums[2][g] += weighted * x[g];
            }
        }
        sums
    }

    fn errors(&self, levels: &Levels<GROUPS>) -> [f32; GROUPS] {
        let nearest = self.rounding(levels);
        let mut sums = [0.0; GROUPS];
        for (x, importance) in self.values.iter().zip(&self.importance) {
            let n = nearest(x);
            for g in 0..GROUPS {
                let error = levels.step[g] * n[g] - levels.offset[g] - x[g];
                sums[g] += importance[g] * error * error;
            }
        }
        sums
    }
}

/// `array::from_fn` as a plain loop, which the compiler turns into vector instructions more readily.
#[inline(always)]
fn each<const N: usize>(value: impl Fn(usize) -> f32) -> [f32; N] {
    let mut values = [0.0; N];
    for (index, slot) in values.iter_mut().enumerate() {
        *slot = value(index);
    }
    values
}

/// The first `LEN` values, within a range that keeps every scale finite.
fn tame<const LEN: usize>(values: &[f32]) -> [f32; LEN] {
    let values = &values[..LEN];
    each(|i| if values[i].is_nan() { 0.0 } else { clip(values[i], -F16_MAX, F16_MAX) })
}

/// The first value of the greatest magnitude.
fn extreme(values: &[f32]) -> f32 {
    let magnitude = values.iter().map(|value| value.abs().to_bits()).max().unwrap_or(0);
    values.iter().copied().find(|value| magnitude != 0 && value.abs().to_bits() == magnitude).unwrap_or(0.0)
}

/// Zero where the reciprocal could overflow.
fn reciprocal(x: f32) -> f32 {
    if x.abs() < f32::MIN_POSITIVE { 0.0 } else { 1.0 / x }
}

// Unlike their namesakes in the standard library, the next six are a few vector instructions on any CPU.

fn lesser(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

fn greater(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

fn clip(x: f32, lowest: f32, highest: f32) -> f32 {
    lesser(greater(x, lowest), highest)
}

fn whole(x: f32) -> f32 {
    x + INTEGER_SHIFT - INTEGER_SHIFT
}

fn floor(x: f32) -> f32 {
    whole(x) - if whole(x) > x { 1.0 } else { 0.0 }
}

fn low_byte(integer: f32) -> u8 {
    (integer + INTEGER_SHIFT).to_bits() as u8
}

/// Rounds away from zero, so that a factor reaches its greatest group even where F16 is coarse.
fn at_least(x: f32) -> f16 {
    let x = clip(x, -F16_MAX, F16_MAX);
    let nearest = f16::from_f32(x);
    f16::from_bits(nearest.to_bits() + u16::from(nearest.to_f32().abs() < x.abs()))
}
