//! What is kept of a reading, on sound whose "speech" is at known times.

use std::ops::Range;

use chaski_media::{Audio, SAMPLE_RATE};
use chaski_models::Listener;
use proptest::prelude::*;

use super::reading::Reading;
use super::sound::Sound;

const WORD: u32 = 7;
const FIRST_TIMESTAMP: u32 = 100;

/// White noise of some amplitude, with four syllables a second in these stretches of seconds.
fn sound(seconds: usize, noise: f32, speech: &[Range<usize>]) -> Sound {
    let mut state = 1_u64;
    let sample = |index: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let is_voiced = speech.iter().any(|part| part.contains(&(index / SAMPLE_RATE))) && index % 4000 < 2500;
        (state >> 32) as i32 as f32 / i32::MAX as f32 * noise
            + f32::from(is_voiced) * 0.2 * ((index % 40) as f32 * 0.157).sin()
    };
    Sound::new(
        &Audio { samples: (0..seconds * SAMPLE_RATE).map(sample).collect() },
        Listener { bins: 80, frames: 3000 },
    )
}

/// How many of the first window's closed segments stay, and the second at which the next window starts.
fn kept(sound: &Sound, segments: &[[u32; 2]]) -> (usize, usize) {
    let mut reading = Reading::default();
    let time = |second: u32| FIRST_TIMESTAMP + 50 * second;
    reading.tokens = segments.iter().flat_map(|&[start, end]| [time(start), WORD, time(end)]).collect();
    let mut outcome = reading.split(0..3000, FIRST_TIMESTAMP);
    outcome.stop_before_losses(sound, 0..3000);
    (outcome.spans.len(), (outcome.next + 50) / 100)
}

#[test]
fn speech_that_no_segment_covers_is_left_to_the_next_window() {
    for noise in [0.0, 0.1] {
        let sound = sound(40, noise, &[0..4, 10..14, 20..24]);
        assert_eq!(kept(&sound, &[[0, 4], [10, 14], [20, 24]]), (3, 30), "nothing is lost");
        assert_eq!(kept(&sound, &[[0, 4]]), (1, 4), "one early timestamp");
        assert_eq!(kept(&sound, &[[0, 4], [10, 14]]), (2, 14), "an early end");
        assert_eq!(kept(&sound, &[[0, 4], [20, 24]]), (1, 4), "a gap");
    }
}

#[test]
fn a_segment_that_the_window_cuts_is_read_again() {
    let segments = [[0, 25], [25, 30]];
    assert_eq!(kept(&sound(40, 0.0, &[0..25, 25..35]), &segments), (1, 25));
    assert_eq!(kept(&sound(40, 0.0, &[0..25, 25..29]), &segments), (2, 30));
    assert_eq!(kept(&sound(30, 0.0, &[0..25, 25..30]), &segments), (2, 30));
    assert_eq!(kept(&sound(30, 0.0, &[0..28, 29..30]), &segments), (2, 30), "the recording ends within a phrase");
}

#[test]
fn a_long_recording_is_cut_in_pauses() {
    let end = |seconds, speech: &[_], start| (sound(seconds, 0.0, speech).window_to_pause(start).end + 5) / 10;
    assert_eq!(end(60, &[0..13, 14..20, 22..27, 28..60], 0), 218, "0.2 s before the speech at 22 s");
    assert_eq!(end(60, &[0..13, 14..20, 22..27, 28..60], 1000), 278);
    assert_eq!(end(60, &[0..5, 6..60], 0), 300, "the only pause is too early");
    assert_eq!(end(30, &[0..20, 22..30], 0), 300, "one window holds it all");
}

#[test]
fn the_next_window_starts_before_a_phrase_that_a_timestamp_has_just_entered() {
    let sound = sound(40, 0.0, &[0..20, 23..28]);
    let start = |frame| (sound.start_of_speech(frame, 0..3000) + 5) / 10;
    assert_eq!([2100, 2370, 2750].map(start), [210, 228, 275]);
}

#[test]
fn a_word_between_silences_stands_out() {
    assert!(sound(2, 0.0, &[0..1, 1..2]).is_sparse(0..3000));
    assert!(!sound(30, 0.5, &[3..4, 9..10]).is_sparse(0..3000) && !sound(30, 0.0, &[0..9, 10..30]).is_sparse(0..3000));
}

#[test]
fn noise_is_steady_unless_it_has_speech_in_it() {
    for noise in [0.001, 0.5] {
        assert!(sound(30, noise, &[]).is_steady(0..3000) && sound(3, noise, &[]).is_steady(0..3000));
        assert!(!sound(30, noise, &[3..4, 17..18]).is_steady(0..3000));
    }
    assert_eq!(sound(9, 3e-5, &[]).next_sound(0), None);
    assert_eq!(sound(9, 3e-5, &[2..3, 7..8]).next_sound(310).map(|frame| (frame + 5) / 10), Some(70));
}

#[test]
fn any_tokens_make_spans_that_follow_each_other() {
    let sound = sound(31, 0.01, &[0..9, 20..31]);
    let tokens = prop::collection::vec(prop_oneof![Just(WORD), FIRST_TIMESTAMP..FIRST_TIMESTAMP + 1501], 0..9);
    proptest!(|(tokens in tokens, start in 0..3100_usize)| {
        let mut reading = Reading::default();
        reading.tokens = tokens;
        let mut outcome = reading.split(sound.window(start), FIRST_TIMESTAMP);
        outcome.stop_before_losses(&sound, sound.window(start));
        let end = outcome.spans.iter().try_fold(0, |end, span| (span.tokens.start == end).then_some(span.tokens.end));
        prop_assert!(end.is_some_and(|end| end <= reading.tokens.len()) && outcome.next >= start);
    });
}
