//! Packets to mono samples. Symphonia has no Opus, and its AAC is only the plain profile with up to two channels.

use rusty_aac::{AacDecoder, AudioSpecificConfig};
use symphonia::core::codecs::audio::well_known::{
    CODEC_ID_AAC, CODEC_ID_AC3, CODEC_ID_EAC3, CODEC_ID_MP3, CODEC_ID_OPUS,
};
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder, AudioDecoderOptions};
use symphonia::core::errors::Error as Fault;
use symphonia::core::packet::Packet;

use super::opus::Opus;
use crate::{Error, Modality, Result};

/// Float files may go beyond full scale, even to that of integers, but sums of samples must stay finite.
const LOUDEST: f32 = 65_536.0;

pub enum Codec {
    Aac(Box<AacDecoder>),
    Opus(Opus),
    Other(Box<dyn AudioDecoder>),
}

/// The mean of a packet's channels.
pub struct Block {
    pub rate: u32,
    pub samples: Vec<f32>,
}

impl Codec {
    pub fn new(parameters: &AudioCodecParameters, format: &'static str) -> Result<Self> {
        let unsupported =
            |codec: &str| Error::Unsupported { found: format!("{format} with {codec}"), wanted: Modality::Audio };
        match (parameters.codec, parameters.extra_data.as_deref()) {
            (CODEC_ID_AAC, Some(config)) => match AacDecoder::with_config_bytes(config) {
                Ok(decoder) => Ok(Self::Aac(decoder.into())),
                Err(cause) => Err(unsupported(&format!("this kind of AAC ({cause})"))),
            },
            (CODEC_ID_AAC, None) => {
                let channels = parameters.channels.as_ref().map_or(0, |channels| channels.count() as u16);
                let sample_rate = parameters.sample_rate.unwrap_or(0);
                Ok(Self::Aac(
                    AacDecoder::with_config(AudioSpecificConfig { object_type: 2, sample_rate, channels }).into(),
                ))
            }
            (CODEC_ID_OPUS, head) => {
                head.and_then(Opus::new).map(Self::Opus).ok_or_else(|| Error::damaged(format, "a bad Opus header"))
            }
            (CODEC_ID_AC3 | CODEC_ID_EAC3, _) => Err(unsupported("Dolby Digital")),
            (codec, _) => {
                // Symphonia would cut an MP3 off at a length that may be a guess.
                let options = AudioDecoderOptions::default().gapless(codec != CODEC_ID_MP3);
                match symphonia::default::get_codecs().make_audio_decoder(parameters, &options) {
                    Ok(decoder) => Ok(Self::Other(decoder)),
                    Err(Fault::Unsupported(_)) => Err(unsupported("this codec")),
                    Err(cause) => Err(Error::damaged(format, cause)),
                }
            }
        }
    }

    pub fn decode(&mut self, packet: &Packet) -> Result<Block, Box<dyn std::error::Error>> {
        Ok(match self {
            Self::Aac(decoder) => {
                let audio = decoder.decode(&packet.data, None)?;
                Block::mix(audio.sample_rate, audio.channels.into(), &audio.samples)
            }
            Self::Opus(decoder) => decoder.decode(packet)?,
            Self::Other(decoder) => {
                let (audio, mut interleaved) = (decoder.decode(packet)?, Vec::new());
                audio.copy_to_vec_interleaved(&mut interleaved);
                Block::mix(audio.spec().rate(), audio.num_planes(), &interleaved)
            }
        })
    }
}

impl Block {
    pub fn mix(rate: u32, channels: usize, interleaved: &[f32]) -> Self {
        let tame = |sample: &f32| if sample.is_finite() { sample.clamp(-LOUDEST, LOUDEST) } else { 0.0 };
        let mean = |frame: &[f32]| frame.iter().map(tame).sum::<f32>() / channels as f32;
        Self { rate, samples: interleaved.chunks_exact(channels.max(1)).map(mean).collect() }
    }
}
