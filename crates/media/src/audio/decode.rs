//! An audio file to mono samples.

use std::io::{Cursor, ErrorKind};
use std::time::Duration;

use symphonia::core::errors::Error as Fault;
use symphonia::core::formats::TrackType;
use symphonia::core::io::MediaSourceStream;

use super::resample::Resampler;
use super::{Audio, RATES, SAMPLE_RATE};
use crate::format::{Format, refuse};
use crate::{Error, Modality, Result};

impl Audio {
    /// Decodes WAV, MP3, FLAC, Ogg Vorbis or M4A of at most the `longest` duration, as the mean of its channels.
    pub fn decode(bytes: &[u8], longest: Duration) -> Result<Self> {
        let Some(Format::Audio(name, _)) = Format::of(bytes) else { return refuse(bytes, Modality::Audio) };
        let damaged = |cause: Fault| Error::damaged(name, cause);
        let source = MediaSourceStream::new(Box::new(Cursor::new(bytes)), Default::default());
        let mut reader = symphonia::default::get_probe()
            .probe(&Default::default(), source, Default::default(), Default::default())
            .map_err(damaged)?;
        let track = reader.default_track(TrackType::Audio).ok_or(Error::NoAudio(name))?.clone();
        let codec = track.codec_params.as_ref().and_then(|codec| codec.audio()).ok_or(Error::NoAudio(name))?;
        let rate = codec.sample_rate.unwrap_or(0);
        if !RATES.contains(&rate) {
            return Err(Error::SampleRate(rate));
        }
        let mut decoder =
            symphonia::default::get_codecs().make_audio_decoder(codec, &Default::default()).map_err(damaged)?;
        let mut resampler = Resampler::new(rate);
        let (mut samples, mut interleaved) = (Vec::new(), Vec::<f32>::new());
        loop {
            let packet = match reader.next_packet() {
                Ok(Some(packet)) if packet.track_id == track.id => packet,
                Ok(Some(_)) => continue,
                Ok(None) => break,
                Err(Fault::IoError(cause)) if cause.kind() == ErrorKind::UnexpectedEof => break,
                Err(cause) => return Err(damaged(cause)),
            };
            let decoded = decoder.decode(&packet).map_err(damaged)?;
            decoded.copy_to_vec_interleaved(&mut interleaved);
            let mean = |frame: &[f32]| frame.iter().sum::<f32>() / frame.len() as f32;
            let mono: Vec<f32> = interleaved.chunks(decoded.num_planes().max(1)).map(mean).collect();
            resampler.push(&mono, &mut samples);
            if samples.len() as f64 > longest.as_secs_f64() * SAMPLE_RATE as f64 {
                return Err(Error::TooLong { longest });
            }
        }
        resampler.finish(&mut samples);
        Ok(Self { samples })
    }
}
