//! Opus, which browsers and messengers record, set up from its header (RFC 7845, section 5.1).

use ruopus::{MultistreamDecoder, PacketError};
use symphonia::core::packet::Packet;

use super::codec::Block;

const RATE: u32 = 48_000;
/// Surround sound has up to this many channels. Each takes a decoder's time, however few bytes it has.
const MAX_CHANNELS: u8 = 8;
const SILENT: u8 = 255;

pub struct Opus {
    decoder: MultistreamDecoder,
    gain: f32,
    /// Samples of the encoder's delay at the start.
    pub delay: u32,
}

impl Opus {
    pub fn new(head: &[u8]) -> Option<Self> {
        let (head, table) = head.strip_prefix(b"OpusHead")?.split_first_chunk::<11>()?;
        let (version, channels, family) = (head[0], head[1], head[10]);
        // MP4 has version 0, and the other byte order.
        let read = if version == 0 { u16::from_be_bytes } else { u16::from_le_bytes };
        let decibels = f32::from(read([head[8], head[9]]).cast_signed()) / 256.0;

        let (streams, pairs, mapping) = match (family, channels, table) {
            (0, 1, _) => (1, 0, &[0][..]),
            (0, 2, _) => (1, 1, &[0, 1][..]),
            (1.., 1..=MAX_CHANNELS, &[streams @ 1..=MAX_CHANNELS, pairs, ref mapping @ ..]) if pairs <= streams => {
                (streams, pairs, mapping.get(..channels.into())?)
            }
            _ => return None,
        };
        mapping.iter().all(|&source| source < streams + pairs || source == SILENT).then(|| Self {
            decoder: MultistreamDecoder::with_rate(RATE, streams.into(), pairs.into(), mapping),
            gain: 10_f32.powf(decibels / 20.0),
            delay: read([head[2], head[3]]).into(),
        })
    }

    pub fn decode(&mut self, packet: &Packet) -> Result<Block, PacketError> {
        let mut interleaved = self.decoder.decode_packet(&packet.data)?;
        interleaved.iter_mut().for_each(|sample| *sample *= self.gain);
        let mut block = Block::mix(RATE, self.decoder.channels(), &interleaved);
        block.samples.truncate(block.samples.len().saturating_sub(packet.trim_end.get() as usize));
        Ok(block)
    }
}
