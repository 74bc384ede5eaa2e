//! What a file is, by its first bytes. Names and media types are too often wrong.

use std::fmt;

use crate::{Error, Result};

/// A kind of media.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Modality {
    /// A still picture.
    Image,
    /// A recording.
    Audio,
}

impl Modality {
    /// The kind of media in a file. Known formats that cannot be decoded count too, so that decoding names them.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        Format::of(bytes)?.modality()
    }

    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Image => "an image",
            Self::Audio => "audio",
        }
    }

    pub(crate) fn accepted(self) -> &'static str {
        match self {
            Self::Image => "JPEG, PNG, WebP, GIF or BMP",
            Self::Audio => "WAV, MP3, FLAC, Ogg, WebM or M4A",
        }
    }
}

impl fmt::Display for Modality {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Image => "image",
            Self::Audio => "audio",
        })
    }
}

/// A file format, with the name that people know it by.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Image(&'static str, image::ImageFormat),
    Audio(&'static str, Container),
    Unsupported(&'static str, Option<Modality>),
}

/// How audio is packed, where that takes more than the demuxer.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Container {
    Wav,
    Mp4,
    /// A bare run of frames, with at most a count of them in front.
    Frames,
    Other,
}

impl Format {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        use image::ImageFormat::{Bmp, Gif, Jpeg, Png, WebP};
        let (tagged, bytes) = (bytes.starts_with(b"ID3"), untagged(bytes));
        let at = |offset: usize, magic: &[u8]| bytes.get(offset..).is_some_and(|rest| rest.starts_with(magic));
        let other_image = |name| Self::Unsupported(name, Some(Modality::Image));
        let other_audio = |name| Self::Unsupported(name, Some(Modality::Audio));
        Some(match bytes {
            [0xFF, 0xD8, 0xFF, ..] => Self::Image("JPEG", Jpeg),
            _ if at(0, b"\x89PNG") => Self::Image("PNG", Png),
            _ if at(0, b"RIFF") && at(8, b"WEBP") => Self::Image("WebP", WebP),
            _ if at(0, b"GIF87a") || at(0, b"GIF89a") => Self::Image("GIF", Gif),
            // The high bytes of the header's size tell it from text that starts with "BM".
            _ if at(0, b"BM") && at(15, &[0; 3]) => Self::Image("BMP", Bmp),
            _ if at(0, b"II*\0") || at(0, b"MM\0*") => other_image("TIFF"),
            _ if at(0, b"\xFF\x0A") || at(4, b"JXL ") => other_image("JPEG XL"),
            _ if at(4, b"jP  ") => other_image("JPEG 2000"),
            _ if at(4, b"ftypavi") => other_image("AVIF"),
            _ if at(4, b"ftyphei") || at(4, b"ftyphev") || at(4, b"ftypmif1") || at(4, b"ftypmsf1") => {
                other_image("HEIC")
            }

            _ if at(0, b"RIFF") && at(8, b"WAVE") => Self::Audio("WAV", Container::Wav),
            _ if at(4, b"ftyp") => Self::Audio("MP4", Container::Mp4),
            _ if at(0, b"fLaC") => Self::Audio("FLAC", Container::Frames),
            _ if at(0, b"OggS") && at(28, b"Speex") => other_audio("Speex"),
            _ if at(0, b"OggS") => Self::Audio("Ogg", Container::Other),
            _ if at(0, b"\x1A\x45\xDF\xA3") => Self::Audio("WebM", Container::Other),
            [0xFF, 0xE2 | 0xE3 | 0xF2 | 0xF3 | 0xFA | 0xFB, ..] => Self::Audio("MP3", Container::Frames),
            [0xFF, 0xF0 | 0xF1 | 0xF8 | 0xF9, ..] => Self::Audio("AAC", Container::Frames),
            [0xFF, 0xF4 | 0xF5 | 0xFC | 0xFD, ..] => other_audio("MP2"),
            _ if tagged => Self::Audio("MP3", Container::Frames),
            _ if at(0, b"FORM") && at(8, b"AIF") => other_audio("AIFF"),
            _ if at(0, b"caff\0") => other_audio("CAF"),
            _ if at(0, b"RF64") => other_audio("RF64"),
            _ if at(0, b"#!AMR") => other_audio("AMR"),
            _ if at(0, b"\x30\x26\xB2\x75") => other_audio("WMA"),

            _ if at(0, b"%PDF") => Self::Unsupported("PDF", None),
            _ if has_tag(bytes, b"<html") => Self::Unsupported("HTML", None),
            _ if has_tag(bytes, b"<svg") => other_image("SVG"),
            _ => return None,
        })
    }

    fn modality(self) -> Option<Modality> {
        match self {
            Self::Image(..) => Some(Modality::Image),
            Self::Audio(..) => Some(Modality::Audio),
            Self::Unsupported(_, modality) => modality,
        }
    }
}

/// Refuses a file that is not in a supported format of the wanted kind, saying what it is instead.
pub(crate) fn refuse<T>(bytes: &[u8], wanted: Modality) -> Result<T> {
    let found = match Format::of(bytes) {
        Some(Format::Image(name, _)) => format!("an image ({name})"),
        Some(Format::Audio(name, _)) => format!("audio or video ({name})"),
        Some(Format::Unsupported(name, _)) => name.into(),
        None if bytes.is_empty() => "an empty file".into(),
        None => format!("a file that starts with \"{}\"", bytes[..bytes.len().min(12)].escape_ascii()),
    };
    Err(Error::Unsupported { found, wanted })
}

/// The file without its leading ID3 tags, whose cover art could pass for audio frames, and without the zeros
/// that a removed tag leaves before the first frame.
pub(crate) fn untagged(mut bytes: &[u8]) -> &[u8] {
    while let Some(([b'I', b'D', b'3', 2..=4, _, _, len @ ..], rest)) = bytes.split_first_chunk::<10>() {
        let len = len.iter().fold(0, |len, &byte| len << 7 | usize::from(byte & 0x7F));
        bytes = rest.get(len..).unwrap_or_default();
    }
    let padding = bytes.iter().take_while(|&&byte| byte == 0).count();
    if bytes.get(padding) == Some(&0xFF) { &bytes[padding..] } else { bytes }
}

fn has_tag(bytes: &[u8], tag: &[u8]) -> bool {
    bytes[..bytes.len().min(1024)].windows(tag.len()).any(|window| window.eq_ignore_ascii_case(tag))
}
