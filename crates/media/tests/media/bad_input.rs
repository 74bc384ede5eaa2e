use std::time::Duration;

use chaski_media::{Audio, Error, Image, Modality};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::{MINUTE, file, folder, wav};

fn image_error(bytes: &[u8]) -> String {
    Image::decode(bytes).unwrap_err().to_string()
}

fn audio_error(bytes: &[u8]) -> String {
    Audio::decode(bytes, MINUTE).unwrap_err().to_string()
}

/// The file with bytes replaced, at an offset from a marker.
fn patched(name: &str, marker: &[u8], offset: usize, new: &[u8]) -> Vec<u8> {
    let mut bytes = file(name);
    let start = bytes.windows(marker.len()).position(|window| window == marker).unwrap() + offset;
    bytes[start..][..new.len()].copy_from_slice(new);
    bytes
}

fn png_of_size(width: u32, height: u32) -> Vec<u8> {
    let mut bytes = patched("rgb.png", b"IHDR", 4, &[width.to_be_bytes(), height.to_be_bytes()].concat());
    let crc = crc32fast::hash(&bytes[12..29]);
    bytes[29..33].copy_from_slice(&crc.to_be_bytes());
    bytes
}

fn media_files() -> Vec<(String, Modality, Vec<u8>)> {
    let mut names: Vec<_> = folder().read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    let names = names.into_iter().map(|name| name.into_string().unwrap()).filter(|name| name != "expected.bin");
    names.filter_map(|name| Some((name.clone(), Modality::of(&file(&name))?, file(&name)))).collect()
}

#[test]
fn other_formats_are_named() {
    let images: [(&[u8], &str); 9] = [
        (b"\0\0\0\x18ftypheic\0\0\0\0", "HEIC"),
        (b"\0\0\0\x1cftypavif\0\0\0\0", "AVIF"),
        (b"II*\0\x08\0\0\0", "TIFF"),
        (b"<?xml version=\"1.0\"?>\n<svg>", "SVG"),
        (b"<!DOCTYPE html><html><svg>", "HTML"),
        (b"%PDF-1.7", "PDF"),
        (b"", "an empty file"),
        (b"BMW\nsells cars and motorcycles", "a file that starts with \"BMW\\nsells ca\""),
        (&file("constant.mp3"), "audio or video (MP3)"),
    ];
    for (bytes, found) in images {
        assert_eq!(image_error(bytes), format!("cannot read {found} as an image; give JPEG, PNG, WebP, GIF or BMP"));
    }
    let audio: [(&[u8], &str); 6] = [
        (b"#!AMR\n", "AMR"),
        (b"FORM\0\0\0\0AIFF", "AIFF"),
        (&file("dolby.mp4"), "MP4 with Dolby Digital"),
        (&patched("s16le.wav", b"fmt ", 8, &[0x31]), "WAV with this codec"),
        (&patched("s16le.wav", b"fmt ", 10, &[27]), "WAV with more than 26 channels"),
        (&file("rgb.png"), "an image (PNG)"),
    ];
    for (bytes, found) in audio {
        assert_eq!(audio_error(bytes), format!("cannot read {found} as audio; give WAV, MP3, FLAC, Ogg, WebM or M4A"));
    }
}

#[test]
fn files_without_sound_say_so() {
    assert_eq!(audio_error(&file("silent-film.mp4")), "the MP4 file holds no audio; give a recording");
    assert_eq!(audio_error(&wav(16_000, &[])), "the WAV file holds no audio; give a recording");
}

#[test]
fn sizes_are_refused_from_the_header() {
    assert_eq!(
        image_error(&png_of_size(20_000, 6401)),
        "the image has 20000x6401 pixels; scale it down to at most 128 megapixels and 1000000 pixels a side"
    );
    let huge = [
        png_of_size(1, 1_000_001),
        png_of_size(100_000, 100_000),
        patched("420.jpg", b"\xFF\xC0", 5, &[0xF0; 4]),
        patched("animated.gif", b"GIF", 6, &[0xFF; 4]),
        patched("rgb.bmp", b"BM", 18, &[0, 0x70, 0, 0, 0, 0x70, 0, 0]),
        patched("lossy.webp", b"\x9D\x01\x2A", 3, &[0xFF, 0x3F, 0xFF, 0x3F]),
    ];
    for bytes in huge {
        assert!(matches!(Image::decode(&bytes), Err(Error::TooLarge { .. })), "{}", image_error(&bytes));
    }
}

#[test]
fn durations_are_refused_from_the_header() {
    let long =
        [patched("lossless.flac", b"fLaC", 22, &[1, 0, 0, 0]), patched("constant.mp3", b"Info", 8, &[0, 1, 0, 0])];
    for bytes in long {
        assert_eq!(audio_error(&bytes), "the audio is longer than the limit of 60 seconds; cut it into shorter parts");
    }
}

#[test]
fn decoding_stops_at_the_limit_where_no_header_gives_the_length() {
    let bytes = [file("voice.opus").repeat(10), file("vorbis.ogg")].concat();
    assert_eq!(audio_error(&bytes), "the audio's sample rate changes midway; convert it to one rate");
    assert!(matches!(Audio::decode(&bytes, Duration::from_secs(1)), Err(Error::TooLong { .. })));
}

#[test]
fn absurd_rates_are_refused() {
    for rate in [1, 999, 384_001, u32::MAX] {
        let advice = "convert it to one from 1000 to 384000 Hz";
        assert_eq!(audio_error(&wav(rate, &[0.0; 100])), format!("the audio has a sample rate of {rate} Hz; {advice}"));
    }
}

#[test]
fn truncated_files_are_refused() {
    for name in ["420.jpg", "progressive.jpg", "rgb.png", "lossy.webp", "lossless.webp", "transparent.gif", "rgb.bmp"] {
        let bytes = file(name);
        for len in (20..bytes.len() - 20).step_by(7) {
            assert!(matches!(Image::decode(&bytes[..len]), Err(Error::Damaged { .. })), "{name}, {len}");
        }
    }
    for name in ["96000.wav", "lossless.flac", "constant.mp3", "aac.m4a", "faststart.m4a", "vorbis.ogg"] {
        let bytes = file(name);
        for len in (20..bytes.len() / 2).step_by(37) {
            let result = Audio::decode(&bytes[..len], MINUTE).map(|audio| audio.samples.len());
            assert!(matches!(result, Err(Error::Damaged { .. })), "{name}, {len}: {result:?}");
        }
    }
}

#[test]
fn mutated_files_give_sound_media_or_one_line() {
    let mut random = Pcg64::seed_from_u64(1);
    for (name, modality, original) in media_files() {
        for _ in 0..25 {
            let mut bytes = original.clone();
            for _ in 0..random.random_range(1..4) {
                // Headers, at either end, have the most to break.
                let offset = random.random_range(0..bytes.len()) >> random.random_range(0..5);
                let index = if random.random_bool(0.7) { offset } else { bytes.len() - 1 - offset };
                bytes[index] = [0, 0xFF, random.random(), bytes[index] ^ 1][random.random_range(0..4)];
            }
            if random.random_bool(0.1) {
                bytes.truncate(random.random_range(0..bytes.len()));
            }
            let sound = match modality {
                Modality::Image => Image::decode(&bytes)
                    .map(|image| !image.rgb.is_empty() && image.rgb.len() == image.width * image.height * 3),
                Modality::Audio => {
                    Audio::decode(&bytes, MINUTE).map(|audio| audio.samples.iter().all(|sample| sample.is_finite()))
                }
            };
            match sound {
                Ok(sound) => assert!(sound, "{name}"),
                Err(error) => assert_eq!(error.to_string().lines().count(), 1, "{name}: {error}"),
            }
        }
    }
}
