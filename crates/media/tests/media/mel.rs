use std::ops::Range;

use chaski_media::{Audio, Mel};
use serde::Deserialize;

use crate::{MINUTE, cases, differences, expected, file};

#[derive(Debug, Deserialize)]
struct Case {
    bins: usize,
    len: usize,
    padded_len: usize,
    values: Range<usize>,
}

/// The speech at another rate, and how close its features come when soxr resamples it.
#[derive(Deserialize)]
struct OtherRate {
    name: String,
    soxr_mean: f32,
    soxr_largest: f32,
}

fn speech(name: &str) -> Vec<f32> {
    Audio::decode(&file(&format!("speech-{name}.flac")), MINUTE).unwrap().samples
}

#[test]
fn features_are_whispers() {
    for case in cases::<Case>("mels.json") {
        let values: Vec<f32> = expected(&case.values).as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        let mel = Mel::new(&speech("16k")[..case.len], case.bins, case.padded_len);
        assert_eq!(mel.frames(), values.len() / case.bins);
        let (_, largest) = differences(&mel.values, &values);
        assert!(largest < 1e-4, "{case:?}: {largest}");
    }
}

#[test]
fn other_rates_and_stereo_give_nearly_the_features_of_16_khz_mono() {
    let features = |name: &str| Mel::new(&speech(name), 80, 0).values;
    for OtherRate { name, soxr_mean, soxr_largest } in cases("rates.json") {
        let (mean, largest) = differences(&features(&name), &features("16k"));
        assert!(mean <= soxr_mean && largest <= soxr_largest, "{name}: {mean}, {largest}");
    }
}

#[test]
fn any_length_and_number_of_bins_gives_finite_features() {
    let samples = speech("16k");
    for len in [0, 1, 159, 160, 161, 199, 200, 201, 319, 320, 401] {
        for (bins, padded_len) in [(0, 0), (1, 0), (80, 0), (80, 160), (128, 500), (1000, 0)] {
            let mel = Mel::new(&samples[..len], bins, padded_len);
            assert_eq!(mel.values.len(), len.max(padded_len) / 160 * bins);
            assert_eq!(mel.values.len(), mel.frames() * bins);
            assert!(mel.values.iter().all(|value| value.is_finite()));
        }
    }
}
