//! Decoding in another wasm module, which a page fetches only for media, and which a panic ends without harm.
//!
//! Both ends of the exchange are here. Numbers are little-endian.
//!
//! | First byte | The rest of a request | The rest of a reply |
//! |---|---|---|
//! | `I` | the file | u32 width, u32 height, RGB bytes |
//! | `A` | u64 longest duration in nanoseconds, the file | f32 samples |
//! | `E` | | the error's message |

use std::time::Duration;

use crate::{Audio, Decoders, Error, Image, Result};

const IMAGE: u8 = b'I';
const AUDIO: u8 = b'A';
const ERROR: u8 = b'E';

/// Sends each file through a function that returns what [`answer_request`] makes of its argument, or why it could not.
///
/// A fault in a file comes back as [`Error::Relayed`], with its message.
pub struct RemoteDecoders<F>(F);

impl<F: Fn(&[u8]) -> Result<Vec<u8>, String>> RemoteDecoders<F> {
    /// `exchange` takes a request to its reply. Neither has a length in front.
    pub fn new(exchange: F) -> Self {
        Self(exchange)
    }

    fn ask<T>(&self, kind: u8, fields: &[u8], file: &[u8], read: fn(&[u8]) -> Option<T>) -> Result<T> {
        let reply = self.0(&[&[kind], fields, file].concat()).map_err(Error::Remote)?;
        match reply.split_first() {
            Some((&ERROR, message)) => Err(Error::Relayed(String::from_utf8_lossy(message).into_owned())),
            Some((&found, rest)) if found == kind => read(rest).ok_or_else(|| malformed("reply")),
            _ => Err(malformed("reply")),
        }
    }
}

impl<F: Fn(&[u8]) -> Result<Vec<u8>, String>> Decoders for RemoteDecoders<F> {
    fn image(&self, file: &[u8]) -> Result<Image> {
        self.ask(IMAGE, &[], file, read_image)
    }

    fn audio(&self, file: &[u8], longest: Duration) -> Result<Audio> {
        let nanoseconds = u64::try_from(longest.as_nanos()).unwrap_or(u64::MAX);
        self.ask(AUDIO, &nanoseconds.to_le_bytes(), file, read_audio)
    }
}

/// Decodes the file in a request of [`RemoteDecoders`], and appends the reply to `reply`.
pub fn answer_request(request: &[u8], reply: &mut Vec<u8>) {
    let outcome = match request {
        [IMAGE, file @ ..] => Image::decode(file).map(|image| write_image(&image, reply)),
        [AUDIO, rest @ ..] if let Some((nanoseconds, file)) = rest.split_first_chunk() => {
            let longest = Duration::from_nanos(u64::from_le_bytes(*nanoseconds));
            Audio::decode(file, longest).map(|audio| write_audio(&audio, reply))
        }
        _ => Err(malformed("request")),
    };
    if let Err(error) = outcome {
        reply.push(ERROR);
        reply.extend(error.to_string().bytes());
    }
}

fn write_image(image: &Image, reply: &mut Vec<u8>) {
    reply.push(IMAGE);
    reply.extend([image.width, image.height].map(|side| (side as u32).to_le_bytes()).as_flattened());
    reply.extend(&image.rgb);
}

fn read_image(reply: &[u8]) -> Option<Image> {
    let (width, rest) = reply.split_first_chunk()?;
    let (height, rgb) = rest.split_first_chunk()?;
    let [width, height] = [width, height].map(|side| u32::from_le_bytes(*side) as usize);
    let is_whole = !rgb.is_empty() && width.checked_mul(height)?.checked_mul(3)? == rgb.len();
    is_whole.then(|| Image { width, height, rgb: rgb.to_vec() })
}

fn write_audio(audio: &Audio, reply: &mut Vec<u8>) {
    reply.push(AUDIO);
    reply.extend(audio.samples.iter().flat_map(|sample| sample.to_le_bytes()));
}

fn read_audio(reply: &[u8]) -> Option<Audio> {
    let (samples @ [_, ..], []) = reply.as_chunks() else { return None };
    Some(Audio { samples: samples.iter().copied().map(f32::from_le_bytes).collect() })
}

fn malformed(what: &str) -> Error {
    Error::Relayed(format!("the decoder's {what} is malformed; serve all of chaski's wasm files from one version"))
}
