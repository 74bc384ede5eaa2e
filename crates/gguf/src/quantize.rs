//! Chooses the scales and codes of a block.
//!
//! The types with blocks of 32 have one customary rounding rule each. The K types search: every group finds the evenly
//! spaced levels that suit it best, the block's factors are set to reach them all, and every group then takes the best
//! of the integer scales and minimums around its ideal.

use std::array::from_fn;

use half::f16;

use crate::{Block, BlockType, Coding};

const F16_MAX: f32 = f16::MAX.to_f32_const();
/// Sums are kept in this many parts, so that the compiler may use vector instructions.
const LANES: usize = 4;
/// How many spacings a group tries.
const TRIALS: usize = 16;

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
            F32 | F16 | BF16 => unreachable!("these have no coding"),
        }
    }

    /// The greatest magnitude becomes ±127, and halves round away from zero.
    fn round_to_bytes(&mut self, values: [f32; 32]) {
        let step = extreme(&values).abs() / 127.0;
        self.scale = f16::from_f32(step);
        let inverse = reciprocal(step);
        for (code, value) in self.codes.iter_mut().zip(values) {
            // The same as `round`, which is a library call on plain x86-64.
            *code = ((value * inverse + 0.5f32.next_down().copysign(value)) as i8).cast_unsigned() ^ 0x80;
        }
    }

    /// The levels span the values exactly, and halves round up.
    fn round(&mut self, coding: Coding, values: [f32; 32]) {
        let (zero, top) = (f32::from(coding.zero), (1 << coding.bits) - 1);
        let (step, origin) = if coding.has_min {
            let (least, greatest) = bounds(&values);
            self.min = f16::from_f32(-least);
            ((greatest - least) / f32::from(top), least)
        } else {
            (extreme(&values) / -zero, 0.0)
        };
        self.scale = f16::from_f32(step);
        let inverse = reciprocal(step);
        for (code, value) in self.codes.iter_mut().zip(values) {
            *code = (((value - origin) * inverse + (zero + 0.5)) as u8).min(top);
        }
    }

    /// A group's scale is an integer from `lowest` to `highest`, and its minimum one from zero to `highest`.
    fn search<const GROUPS: usize, const LEN: usize>(
        &mut self,
        coding: Coding,
        (lowest, highest): (f32, f32),
        values: &[f32],
    ) {
        let groups: [Group<LEN>; GROUPS] = from_fn(|group| Group::new(coding, tame(&values[group * LEN..])));
        let ideals = groups.each_ref().map(Group::best_levels);
        self.scale = at_least(extreme(&ideals.map(|ideal| ideal.step)) / extreme(&[lowest, highest]));
        self.min = at_least(extreme(&ideals.map(|ideal| ideal.offset)) / highest);

        let (scale, min) = (self.scale.to_f32(), self.min.to_f32());
        let levels = |(group_scale, group_min)| Levels { step: scale * group_scale, offset: min * group_min };
        for (index, (group, ideal)) in groups.iter().zip(ideals).enumerate() {
            let scales = around(ideal.step * reciprocal(scale), lowest, highest);
            let mins = around(ideal.offset * reciprocal(min), 0.0, highest);
            let mins = if coding.has_min { &mins[..] } else { &[0.0] };
            let pairs = scales.into_iter().flat_map(|scale| mins.iter().map(move |&min| (scale, min)));
            let best = cheapest(pairs.map(|pair| (pair, group.error(levels(pair)))));
            (self.group_scales[index], self.group_mins[index]) = (best.0 as i8, best.1 as u8);
            for (code, level) in self.codes[index * LEN..].iter_mut().zip(group.nearest(levels(best))) {
                *code = (level + f32::from(coding.zero)) as u8;
            }
        }
    }
}

/// Level `n` stands for `step × n − offset`.
#[derive(Clone, Copy)]
struct Levels {
    step: f32,
    offset: f32,
}

/// Values that share a scale.
struct Group<const LEN: usize> {
    values: [f32; LEN],
    /// What each value's squared error counts for. A model suffers more from errors in its large weights.
    importance: [f32; LEN],
    lowest_level: f32,
    highest_level: f32,
    has_min: bool,
}

impl<const LEN: usize> Group<LEN> {
    fn new(coding: Coding, values: [f32; LEN]) -> Self {
        let typical = (sum::<LEN>(|i| values[i] * values[i]) / LEN as f32).sqrt();
        let unit = reciprocal(typical);
        let lowest_level = -f32::from(coding.zero);
        let highest_level = lowest_level + ((1 << coding.bits) - 1) as f32;
        let importance = values.map(|value| 1.0 + value.abs() * unit);
        Self { values, importance, lowest_level, highest_level, has_min: coding.has_min }
    }

    /// Rounds the values with spacings near the one that just spans them, and fits levels to each rounding.
    fn best_levels(&self) -> Levels {
        let (offset, reach, last_level) = if self.has_min {
            // Minimums are unsigned, so the lowest level cannot be above zero.
            let (least, greatest) = bounds(&self.values);
            let offset = (-least).max(0.0);
            (offset, greatest + offset, self.highest_level)
        } else {
            (0.0, extreme(&self.values), self.lowest_level)
        };
        // Fine levels are worth trying further apart, as a different rounding then costs little range.
        let stride = (0.1 + last_level.abs() / 400.0).copysign(last_level);
        let spacing = |trial| reach / (last_level + stride * (trial as f32 - (TRIALS / 2) as f32));
        cheapest((0..TRIALS).map(|trial| self.fit(self.nearest(Levels { step: spacing(trial), offset }))))
    }

    /// The level nearest to each value.
    #[inline(always)]
    fn nearest(&self, levels: Levels) -> [f32; LEN] {
        let inverse = reciprocal(levels.step);
        from_fn(|i| whole(clip((self.values[i] + levels.offset) * inverse, self.lowest_level, self.highest_level)))
    }

    /// The least-squares levels for values rounded to `n`, and their error less a constant.
    #[inline(always)]
    fn fit(&self, n: [f32; LEN]) -> (Levels, f32) {
        let (w, x) = (&self.importance, &self.values);
        let (nn, nx) = (sum::<LEN>(|i| w[i] * n[i] * n[i]), sum::<LEN>(|i| w[i] * n[i] * x[i]));
        if self.has_min {
            let (total, n, x) = (sum::<LEN>(|i| w[i]), sum::<LEN>(|i| w[i] * n[i]), sum::<LEN>(|i| w[i] * x[i]));
            let step = ((total * nx - n * x) * reciprocal(total * nn - n * n)).max(0.0);
            let offset = (step * n - x) / total;
            if offset > 0.0 {
                return (Levels { step, offset }, offset * x - step * nx);
            }
        }
        let step = nx * reciprocal(nn);
        (Levels { step, offset: 0.0 }, -step * nx)
    }

    #[inline(always)]
    fn error(&self, levels: Levels) -> f32 {
        let n = self.nearest(levels);
        sum::<LEN>(|i| self.importance[i] * (levels.step * n[i] - levels.offset - self.values[i]).powi(2))
    }
}

/// The first `LEN` values, within a range that keeps every scale finite.
fn tame<const LEN: usize>(values: &[f32]) -> [f32; LEN] {
    let values = &values[..LEN];
    from_fn(|i| if values[i].is_nan() { 0.0 } else { clip(values[i], -F16_MAX, F16_MAX) })
}

#[inline(always)]
fn sum<const LEN: usize>(term: impl Fn(usize) -> f32) -> f32 {
    let mut parts = [0.0; LANES];
    for start in (0..LEN).step_by(LANES) {
        parts = from_fn(|lane| parts[lane] + term(start + lane));
    }
    parts.iter().sum()
}

fn cheapest<T>(choices: impl Iterator<Item = (T, f32)>) -> T {
    choices.reduce(|best, next| if next.1 < best.1 { next } else { best }).expect("there is always a choice").0
}

fn bounds(values: &[f32]) -> (f32, f32) {
    values.iter().fold((values[0], values[0]), |(least, greatest), &value| {
        (if value < least { value } else { least }, if value > greatest { value } else { greatest })
    })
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

/// `clamp` without its check, in two vector instructions.
fn clip(x: f32, lowest: f32, highest: f32) -> f32 {
    let x = if x > lowest { x } else { lowest };
    if x < highest { x } else { highest }
}

/// The nearest integer, for magnitudes below 2^22: the addition leaves no bits for a fraction.
fn whole(x: f32) -> f32 {
    const SHIFT: f32 = (3 << 22) as f32;
    x + SHIFT - SHIFT
}

/// The nearest integer in a range, then its neighbours.
fn around(x: f32, lowest: f32, highest: f32) -> [f32; 3] {
    [x, x - 1.0, x + 1.0].map(|x| whole(clip(x, lowest, highest)))
}

/// Rounds away from zero, so that a factor reaches its greatest group even where F16 is coarse.
fn at_least(x: f32) -> f16 {
    let x = clip(x, -F16_MAX, F16_MAX);
    let nearest = f16::from_f32(x);
    f16::from_bits(nearest.to_bits() + u16::from(nearest.to_f32().abs() < x.abs()))
}
