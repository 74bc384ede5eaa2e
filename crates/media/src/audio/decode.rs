//! An audio file to mono samples: find its track, and feed the packets through a codec into a recording.

use std::io::{Cursor, ErrorKind};
use std::time::Duration;

use symphonia::core::codecs::audio::well_known::CODEC_ID_MP3;
use symphonia::core::errors::Error as Fault;
use symphonia::core::formats::{FormatReader, TrackType};
use symphonia::core::io::{MediaSource, MediaSourceStream, ReadOnlySource};

use super::codec::Codec;
use super::recording::{Audible, Recording};
use super::{Audio, RATES, mp4, wav};
use crate::error::catch_panic;
use crate::format::{Container, Format, refuse, untagged};
use crate::{Error, Modality, Result};

/// MP3 frames are found by searching, so tags and cuts in a sound file make a few false ones.
const FALSE_MP3_FRAMES: usize = 8;

impl Audio {
    /// Decodes WAV, MP3, FLAC, Ogg, WebM or M4A of at most the `longest` duration, as the mean of its channels.
    pub fn decode(bytes: &[u8], longest: Duration) -> Result<Self> {
        let Some(Format::Audio(name, container)) = Format::of(bytes) else { return refuse(bytes, Modality::Audio) };
        let samples = catch_panic(name, || File { bytes: untagged(bytes), name, container }.decode(longest))?;
        if samples.is_empty() { Err(Error::NoAudio(name)) } else { Ok(Self { samples }) }
    }
}

struct File<'a> {
    bytes: &'a [u8],
    name: &'static str,
    container: Container,
}

struct Track {
    id: u32,
    codec: Codec,
    audible: Audible,
    /// The seconds that the header states, unless they may be a guess.
    stated_len: Option<f64>,
    /// Whether fewer seconds than stated mean that the file was cut off.
    exact_len: bool,
    false_packets: usize,
}

impl<'a> File<'a> {
    fn decode(&self, longest: Duration) -> Result<Vec<f32>> {
        let mut reader = self.open()?;
        let mut track = self.track(&*reader)?;
        let mut recording = Recording::new(track.audible, longest);
        recording.check_length(track.stated_len.unwrap_or(0.0))?;

        // An index may point at the same bytes without end.
        let mut unread = self.bytes.len();
        loop {
            let packet = match reader.next_packet() {
                Ok(Some(packet)) => packet,
                Ok(None) => break,
                // Ogg files may be joined end to end.
                Err(Fault::ResetRequired) => {
                    track = self.track(&*reader)?;
                    continue;
                }
                // A live recording just stops, but MP4 lists its packets.
                Err(cause) if is_end(&cause) && self.container != Container::Mp4 => break,
                Err(cause) => return Err(self.explain(cause)),
            };
            unread = unread.checked_sub(packet.data.len().max(1)).ok_or_else(|| self.damaged("its packets overlap"))?;
            if packet.track_id != track.id {
                continue;
            }
            match track.codec.decode(&packet) {
                Ok(block) => recording.push(block)?,
                Err(_) if track.false_packets > 0 => track.false_packets -= 1,
                Err(cause) => return Err(self.damaged(cause)),
            }
        }
        if track.exact_len && track.stated_len.is_some_and(|len| recording.falls_short_of(len)) {
            return Err(self.damaged("it is shorter than its header says"));
        }
        recording.finish()
    }

    fn open(&self) -> Result<Box<dyn FormatReader + 'a>> {
        let source: Box<dyn MediaSource + 'a> = match self.container {
            Container::Wav => Box::new(ReadOnlySource::new(wav::mended(self.bytes)?)),
            // Unable to seek, the demuxer gives only a length that is written in the file.
            Container::Frames => Box::new(ReadOnlySource::new(self.bytes)),
            Container::Mp4 | Container::Other => Box::new(Cursor::new(self.bytes)),
        };
        let stream = MediaSourceStream::new(source, Default::default());
        symphonia::default::get_probe()
            .probe(&Default::default(), stream, Default::default(), Default::default())
            .map_err(|cause| self.explain(cause))
    }

    fn track(&self, reader: &dyn FormatReader) -> Result<Track> {
        let track = reader.default_track(TrackType::Audio).or_else(|| reader.first_track(TrackType::Audio));
        let track = track.ok_or(Error::NoAudio(self.name))?;
        let parameters =
            track.codec_params.as_ref().and_then(|codec| codec.audio()).ok_or(Error::NoAudio(self.name))?;
        let codec = Codec::new(parameters, self.name)?;

        let rate = parameters.sample_rate.filter(|rate| RATES.contains(rate));
        let seconds = |samples: u32| rate.map_or(0.0, |rate| f64::from(samples) / f64::from(rate));
        let (delay, padding) = match &codec {
            Codec::Opus(opus) => (opus.delay, 0),
            _ if parameters.codec == CODEC_ID_MP3 => (track.delay.unwrap_or(0), track.padding.unwrap_or(0)),
            _ => (0, 0),
        };
        let from_codec = Audible { delay: seconds(delay), padding: seconds(padding), len: None };
        let from_container = if self.container == Container::Mp4 { mp4::audible(self.bytes, track.id) } else { None };
        Ok(Track {
            id: track.id,
            codec,
            audible: from_container.unwrap_or(from_codec),
            stated_len: rate.and_then(|rate| {
                track.num_frames.map(|len| len as f64 / f64::from(rate)).or_else(|| whole_len(reader))
            }),
            exact_len: self.container == Container::Frames,
            false_packets: if parameters.codec == CODEC_ID_MP3 { FALSE_MP3_FRAMES } else { 0 },
        })
    }

    fn explain(&self, cause: Fault) -> Error {
        match cause {
            Fault::Unsupported(_) if self.container == Container::Wav => {
                Error::Unsupported { found: "WAV with this codec".into(), wanted: Modality::Audio }
            }
            _ if is_end(&cause) => self.damaged("it ends early"),
            _ => self.damaged(cause),
        }
    }

    fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        Error::damaged(self.name, cause)
    }
}

/// The seconds that the header states for all tracks together.
fn whole_len(reader: &dyn FormatReader) -> Option<f64> {
    let info = reader.media_info();
    Some(info.time_base?.calc_duration(info.duration?)?.as_secs_f64())
}

fn is_end(cause: &Fault) -> bool {
    matches!(cause, Fault::IoError(cause) if cause.kind() == ErrorKind::UnexpectedEof)
}
