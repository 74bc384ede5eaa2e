use std::f64::consts::TAU;
use std::ops::Range;
use std::time::Duration;

use chaski_media::{Audio, Error, Modality, SAMPLE_RATE};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::Deserialize;

use crate::{MINUTE, cases, differences, expected, file, wav};

#[derive(Deserialize)]
struct Case {
    file: String,
    samples: Range<usize>,
}

fn decode(bytes: &[u8]) -> Vec<f32> {
    Audio::decode(bytes, MINUTE).unwrap().samples
}

fn tone(hertz: f64, rate: u32, len: usize) -> Vec<f32> {
    (0..len).map(|i| (TAU * hertz * i as f64 / f64::from(rate)).sin() as f32).collect()
}

/// How far the difference is below the signal.
fn decibels(samples: &[f32], signal: &[f32]) -> f32 {
    let noise: f32 = samples.iter().zip(signal).map(|(a, b)| (a - b).powi(2)).sum();
    10.0 * (signal.iter().map(|sample| sample * sample).sum::<f32>() / noise).log10()
}

#[test]
fn files_give_ffmpegs_samples() {
    for case in cases::<Case>("audio.json") {
        let (name, bytes) = (&case.file, file(&case.file));
        assert_eq!(Modality::of(&bytes), Some(Modality::Audio), "{name}");
        let samples = Audio::decode(&bytes, MINUTE).unwrap_or_else(|error| panic!("{name}: {error}")).samples;
        let to_float = |bytes: &[u8; 2]| f32::from(i16::from_le_bytes(*bytes)) / 32768.0;
        let signal: Vec<f32> = expected(&case.samples).as_chunks().0.iter().map(to_float).collect();
        // The demuxer does not say how much of a WebM's last packet, of 20 ms, is padding.
        let padding = if name.ends_with(".webm") { SAMPLE_RATE / 50 } else { 0 };
        assert!((signal.len()..=signal.len() + padding).contains(&samples.len()), "{name}: {}", samples.len());
        // The expected samples have 16 bits, which at this loudness is 62 to 77 dB.
        assert!(decibels(&samples, &signal) > 60.0, "{name}: {}", decibels(&samples, &signal));
    }
}

#[test]
fn a_tone_at_any_rate_keeps_its_phase_level_and_length() {
    let mut random = Pcg64::seed_from_u64(1);
    let odd_rates = [(); 8].map(|()| random.random_range(1000..100_000));
    for rate in [1000, 8000, 15_999, 16_000, 16_001, 44_100, 48_000, 383_999, 384_000].into_iter().chain(odd_rates) {
        let (hertz, len) = (0.45 * f64::from(rate.min(16_000)), random.random_range(rate / 4..rate / 2) as usize);
        let samples = decode(&wav(rate, &tone(hertz, rate, len)));
        assert_eq!(samples.len(), (len as f64 * 16_000.0 / f64::from(rate)).round() as usize, "{rate}");
        let middle = 1100..samples.len() - 1100;
        let (_, largest) = differences(&samples[middle.clone()], &tone(hertz, 16_000, samples.len())[middle]);
        assert!(largest < 1e-3, "{rate}: {largest}");
    }
}

#[test]
fn tones_above_8_khz_do_not_alias() {
    for hertz in [8200.0, 9000.0, 15_000.0, 21_000.0] {
        let samples = decode(&wav(44_100, &tone(hertz, 44_100, 4410)));
        assert!(samples[100..1500].iter().all(|sample| sample.abs() < 2e-4), "{hertz}");
    }
}

#[test]
fn joined_files_are_heard_to_the_end() {
    for name in ["constant.mp3", "piped.mp3", "vorbis.ogg", "voice.opus", "piped.aac"] {
        let (once, thrice) = (decode(&file(name)).len(), decode(&file(name).repeat(3)).len());
        assert!((3 * once..3 * once + SAMPLE_RATE / 5).contains(&thrice), "{name}: {once}, {thrice}");
    }
}

#[test]
fn samples_are_finite_whatever_the_file_holds() {
    let samples = decode(&wav(48_000, &[f32::NAN, f32::INFINITY, f32::MAX, f32::MAX, f32::MIN].repeat(300)));
    assert!(samples.len() == 500 && samples.iter().all(|sample| sample.is_finite()));
}

#[test]
fn the_limit_is_exact_for_every_format() {
    for case in cases::<Case>("audio.json") {
        let bytes = file(&case.file);
        let lasting = |samples: usize| Duration::from_secs(samples as u64) / SAMPLE_RATE as u32;
        let len = decode(&bytes).len();
        assert_eq!(Audio::decode(&bytes, lasting(len)).unwrap().samples.len(), len);
        assert!(matches!(Audio::decode(&bytes, lasting(len - 1)), Err(Error::TooLong { .. })), "{}", case.file);
    }
}
