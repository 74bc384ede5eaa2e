//! Any sample rate to [`SAMPLE_RATE`], piece by piece and without delay: a polyphase windowed sinc.

use std::f64::consts::PI;

use super::SAMPLE_RATE;

/// The sinc's reach to each side, in samples of the lower rate.
const REACH: f64 = 64.0;
/// Where the filter lets half through, as a share of the lower rate's highest frequency.
const CUTOFF: f64 = 0.97;
/// Rates with few factors in common with ours have their phases rounded, so that the table stays this small.
const MAX_WEIGHTS: usize = 1 << 20;
/// Independent sums in a dot product, for the compiler to vectorize.
const LANES: usize = 16;

pub struct Resampler {
    rate: u64,
    taps: usize,
    /// One filter for each position between two input samples.
    weights: Vec<f32>,
    /// Input that is still needed. The stream starts with silence, which centres the first filter on its first sample.
    pending: Vec<f32>,
    dropped: u64,
    produced: u64,
}

impl Resampler {
    pub fn new(rate: u32) -> Self {
        let ratio = (SAMPLE_RATE as f64 / f64::from(rate)).min(1.0);
        let taps = ((2.0 * REACH / ratio) as usize).next_multiple_of(LANES);
        let phases = (SAMPLE_RATE / gcd(SAMPLE_RATE, rate as usize)).min(MAX_WEIGHTS / taps);
        let centre = taps / 2 - 1;
        let weight = |index: usize| {
            let distance = (index % taps) as f64 - centre as f64 - (index / taps) as f64 / phases as f64;
            (CUTOFF * ratio * sinc(CUTOFF * ratio * distance) * blackman(distance / (taps / 2) as f64)) as f32
        };
        let weights = (0..phases * taps).map(weight).collect();
        Self { rate: rate.into(), taps, weights, pending: vec![0.0; centre], dropped: 0, produced: 0 }
    }

    pub fn rate(&self) -> u32 {
        self.rate as u32
    }

    /// Takes more input, and appends the output that it completes.
    pub fn push(&mut self, input: &[f32], output: &mut Vec<f32>) {
        if self.rate == SAMPLE_RATE as u64 {
            return output.extend_from_slice(input);
        }
        self.pending.extend_from_slice(input);
        let phases = self.weights.len() / self.taps;
        loop {
            let position = self.produced * self.rate;
            let start = (position / SAMPLE_RATE as u64 - self.dropped) as usize;
            let Some(window) = self.pending.get(start..start + self.taps) else {
                self.pending.drain(..start);
                self.dropped += start as u64;
                return;
            };
            let phase = (position % SAMPLE_RATE as u64) as usize * phases / SAMPLE_RATE;
            output.push(dot(window, &self.weights[phase * self.taps..][..self.taps]));
            self.produced += 1;
        }
    }

    /// Appends the rest of the output, up to the time at which the input ends.
    pub fn finish(mut self, output: &mut Vec<f32>) {
        if self.rate != SAMPLE_RATE as u64 {
            self.push(&vec![0.0; self.taps / 2], output);
        }
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    let mut sums = [0.0; LANES];
    for (a, b) in a.as_chunks::<LANES>().0.iter().zip(b.as_chunks::<LANES>().0) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    sums.iter().sum()
}

fn sinc(x: f64) -> f64 {
    if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) }
}

/// The Blackman window over -1 to 1.
fn blackman(x: f64) -> f64 {
    0.42 + 0.5 * (PI * x).cos() + 0.08 * (2.0 * PI * x).cos()
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
