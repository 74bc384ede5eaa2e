//! WAV headers as programs really write them. One that streams cannot know the lengths, and makes some up.

use std::io::{Cursor, Read};

use crate::{Error, Modality, Result, riff};

/// Made-up lengths are 0 or at least this.
const MADE_UP: usize = 1 << 29;
/// Some recorders count the header into the length of the samples.
const MISCOUNT: usize = 1024;
/// The demuxer has names for this many loudspeakers.
const MAX_CHANNELS: u16 = 26;
const EXTENSIBLE: u16 = 0xFFFE;

/// The file's format and samples under a header with their true length.
pub fn mended(file: &[u8]) -> Result<impl Read> {
    let damaged = |cause| Error::damaged("WAV", cause);
    let mut format = riff::chunk(file, b"fmt ").ok_or_else(|| damaged("it has no format chunk"))?.to_vec();
    if let [_, _, low, high, ..] = format[..]
        && u16::from_le_bytes([low, high]) > MAX_CHANNELS
    {
        let found = format!("WAV with more than {MAX_CHANNELS} channels");
        return Err(Error::Unsupported { found, wanted: Modality::Audio });
    }
    // The mean does not depend on where the loudspeakers stand, and the demuxer refuses some layouts.
    if format.starts_with(&EXTENSIBLE.to_le_bytes())
        && let Some(layout) = format.get_mut(20..24)
    {
        layout.fill(0);
    }
    let (stated, rest) = riff::find(file, b"data").ok_or_else(|| damaged("it has no data chunk"))?;
    let samples = match stated {
        0 | MADE_UP.. => rest.get(..stated).filter(|samples| !samples.is_empty()).unwrap_or(rest),
        _ if stated > rest.len() + MISCOUNT => return Err(damaged("it ends early")),
        _ => &rest[..stated.min(rest.len())],
    };
    let len = |chunk: &[u8]| u32::try_from(chunk.len()).unwrap_or(u32::MAX).to_le_bytes();
    let header = [b"RIFF\xFF\xFF\xFF\xFFWAVEfmt ", &len(&format)[..], &format, b"data", &len(samples)].concat();
    Ok(Cursor::new(header).chain(samples))
}
