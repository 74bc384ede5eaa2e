//! Whisper's log-mel spectrogram.

use std::f64::consts::TAU;
use std::sync::Arc;

use rustfft::algorithm::butterflies::{Butterfly5, Butterfly16};
use rustfft::algorithm::{GoodThomasAlgorithmSmall, MixedRadixSmall};
use rustfft::num_complex::Complex64;
use rustfft::{Fft, FftDirection};

use super::SAMPLE_RATE;

const WINDOW: usize = 400;
const HOP: usize = 160;
/// The log of the least power.
const SILENCE: f32 = -10.0;
/// Decades of power that are kept below the loudest value.
const DYNAMIC_RANGE: f32 = 8.0;

/// Log-mel features, 100 frames a second.
#[derive(Clone, Debug, PartialEq)]
pub struct Mel {
    /// Values in a frame.
    pub bins: usize,
    /// Frame after frame.
    pub values: Vec<f32>,
}

impl Mel {
    /// What transformers' `WhisperFeatureExtractor` makes of the samples, with zeros appended up to `padded_len`.
    /// There is one frame for each whole 160 samples.
    pub fn new(samples: &[f32], bins: usize, padded_len: usize) -> Self {
        let len = samples.len().max(padded_len);
        let mut values = vec![SILENCE; len / HOP * bins];
        let bands = bands(bins);
        let hann: Vec<f64> = (0..WINDOW).map(|i| 0.5 - 0.5 * (TAU * i as f64 / WINDOW as f64).cos()).collect();
        let fft = window_fft();
        let [mut window, mut spectrum] = [[Complex64::ZERO; WINDOW]; 2];

        // Later frames see only padding.
        let sounding = (samples.len() + WINDOW / 2).div_ceil(HOP);
        for (frame, values) in values.chunks_exact_mut(bins.max(1)).take(sounding).enumerate() {
            for (i, (value, hann)) in window.iter_mut().zip(&hann).enumerate() {
                let index = reflect((frame * HOP + i).abs_diff(WINDOW / 2), len);
                *value = samples.get(index).map_or(0.0, |&sample| hann * f64::from(sample)).into();
            }
            fft.process_outofplace_with_scratch(&mut window, &mut spectrum, &mut []);
            for (value, band) in values.iter_mut().zip(&bands) {
                let power: f64 = band.iter().map(|&(line, weight)| weight * spectrum[line].norm_sqr()).sum();
                *value = (power.log10() as f32).max(SILENCE);
            }
        }

        let floor = values.iter().copied().fold(SILENCE, f32::max) - DYNAMIC_RANGE;
        for value in &mut values {
            *value = (value.max(floor) + 4.0) / 4.0;
        }
        Self { bins, values }
    }

    /// The number of frames.
    pub fn frames(&self) -> usize {
        self.values.len().checked_div(self.bins).unwrap_or(0)
    }
}

/// The transform of 16 × 5 × 5 points. A planner would bring every other algorithm into a browser's download.
fn window_fft() -> impl Fft<f64> {
    let five = Arc::new(Butterfly5::new(FftDirection::Forward));
    let twenty_five = Arc::new(MixedRadixSmall::new(five.clone(), five));
    GoodThomasAlgorithmSmall::new(Arc::new(Butterfly16::new(FftDirection::Forward)), twenty_five)
}

/// Mirrors an index that is past the end of `len` samples.
fn reflect(index: usize, len: usize) -> usize {
    if index < len { index } else { index.abs_diff(2 * (len - 1)) }
}

/// Triangles of equal area, evenly spaced on Slaney's mel scale: for each, its spectral lines and their weights.
fn bands(bins: usize) -> Vec<Vec<(usize, f64)>> {
    // The scale is linear up to 1 kHz, which is 15 mel, and logarithmic from there.
    let log_step = 6.4_f64.ln() / 27.0;
    let highest = 15.0 + (SAMPLE_RATE as f64 / 2.0 / 1000.0).ln() / log_step;
    let corner = |index: usize| {
        let mel = highest * index as f64 / (bins + 1) as f64;
        1000.0 * if mel < 15.0 { mel / 15.0 } else { (log_step * (mel - 15.0)).exp() }
    };
    let band = |bin: usize| {
        let [low, peak, high] = [bin, bin + 1, bin + 2].map(corner);
        let weight = |line: usize| {
            let hertz = (line * SAMPLE_RATE / WINDOW) as f64;
            ((hertz - low) / (peak - low)).min((high - hertz) / (high - peak)) * 2.0 / (high - low)
        };
        (0..=WINDOW / 2).map(|line| (line, weight(line))).filter(|&(_, weight)| weight > 0.0).collect()
    };
    (0..bins).map(band).collect()
}
