//! Whisper's log-mel spectrogram.

use std::f64::consts::TAU;

use realfft::RealFftPlanner;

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
        let fft = RealFftPlanner::<f64>::new().plan_fft_forward(WINDOW);
        let (mut window, mut spectrum, mut scratch) =
            (fft.make_input_vec(), fft.make_output_vec(), fft.make_scratch_vec());

        // Later frames see only padding.
        let sounding = (samples.len() + WINDOW / 2).div_ceil(HOP);
        for (frame, values) in values.chunks_exact_mut(bins.max(1)).take(sounding).enumerate() {
            for (i, (value, hann)) in window.iter_mut().zip(&hann).enumerate() {
                let index = reflect((frame * HOP + i).abs_diff(WINDOW / 2), len);
                *value = hann * samples.get(index).map_or(0.0, |&sample| f64::from(sample));
            }
            fft.process_with_scratch(&mut window, &mut spectrum, &mut scratch).expect("the plan made the buffers");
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
