//! What the decoders overlook in a file's structure.

use crate::riff;

/// Whether a JPEG reaches its end marker. The decoder would paint what is missing grey.
pub fn jpeg_is_whole(file: &[u8]) -> bool {
    // Segments are skipped by their length, since they may hold a thumbnail with an end marker of its own.
    let mut rest = file;
    loop {
        rest = match rest {
            [] => return false,
            [0xFF, 0xD9, ..] => return true,
            [0xFF, 0xC0..=0xCF | 0xDA..=0xFE, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([*high, *low]))..).unwrap_or_default()
            }
            [_, tail @ ..] => tail,
        };
    }
}

/// A PNG's EXIF data, which ImageMagick puts after the pixels.
pub fn png_exif(file: &[u8]) -> Option<&[u8]> {
    let mut rest = file.get(8..)?;
    loop {
        let (len, tail) = rest.split_first_chunk()?;
        let (name, tail) = tail.split_first_chunk()?;
        let (body, tail) = tail.split_at_checked(u32::from_be_bytes(*len) as usize)?;
        if name == b"eXIf" {
            return Some(body);
        }
        rest = tail.get(4..)?;
    }
}

/// A WebP's EXIF data, which some writers start as in a JPEG.
pub fn webp_exif(file: &[u8]) -> Option<&[u8]> {
    riff::chunk(file, b"EXIF").map(|exif| exif.strip_prefix(b"Exif\0\0").unwrap_or(exif))
}
