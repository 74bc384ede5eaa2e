//! An image file to the pixels that a viewer shows on a white page.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{ColorType, DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, RgbImage};

use super::{Image, MAX_PIXELS, MAX_SIDE, structure};
use crate::error::catch_panic;
use crate::format::{Format, refuse};
use crate::{Error, Modality, Result};

impl Image {
    /// Decodes JPEG, PNG, WebP, GIF or BMP; of an animation, the first frame. The size is checked first.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let Some(Format::Image(name, format)) = Format::of(bytes) else { return refuse(bytes, Modality::Image) };
        catch_panic(name, || decode(bytes, name, format))
    }
}

fn decode(bytes: &[u8], name: &'static str, format: ImageFormat) -> Result<Image> {
    let explain = |cause| match cause {
        ImageError::Unsupported(_) => {
            Error::Unsupported { found: format!("this kind of {name}"), wanted: Modality::Image }
        }
        cause => Error::damaged(name, std::error::Error::source(&cause).unwrap_or(&cause)),
    };
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(explain)?;
    let (width, height) = decoder.dimensions();
    check_size(width as usize, height as usize, name)?;
    if format == ImageFormat::Jpeg && !structure::jpeg_is_whole(bytes) {
        return Err(Error::damaged(name, "it ends early"));
    }
    let orientation = match format {
        ImageFormat::Png => structure::png_exif(bytes).and_then(Orientation::from_exif_chunk),
        ImageFormat::WebP => structure::webp_exif(bytes).and_then(Orientation::from_exif_chunk),
        _ => decoder.orientation().ok(),
    };

    let colour = decoder.color_type();
    let mut pixels = vec![0; decoder.total_bytes() as usize];
    decoder.read_image(&mut pixels).map_err(explain)?;
    let rgb = RgbImage::from_raw(width, height, to_rgb(pixels, colour)).expect("three bytes for each pixel");
    let mut image = DynamicImage::from(rgb);
    image.apply_orientation(orientation.unwrap_or(Orientation::NoTransforms));
    Ok(Image { width: image.width() as usize, height: image.height() as usize, rgb: image.into_bytes() })
}

fn check_size(width: usize, height: usize, name: &'static str) -> Result<()> {
    match width.saturating_mul(height) {
        0 => Err(Error::damaged(name, "it has no pixels")),
        pixels if pixels > MAX_PIXELS || width.max(height) > MAX_SIDE => Err(Error::TooLarge { width, height }),
        _ => Ok(()),
    }
}

/// Makes grey or RGB of 8 or 16 bits, with or without alpha, into 8-bit RGB on white.
fn to_rgb(mut pixels: Vec<u8>, colour: ColorType) -> Vec<u8> {
    if colour.bytes_per_pixel() > colour.channel_count() {
        // Like Pillow, keep the high bytes; in place, as these are the largest buffers.
        let samples = pixels.len() / 2;
        for i in 0..samples {
            pixels[i] = (u16::from_ne_bytes([pixels[2 * i], pixels[2 * i + 1]]) >> 8) as u8;
        }
        pixels.truncate(samples);
        pixels.shrink_to_fit();
    }
    match colour.channel_count() {
        1 => map_pixels(&pixels, |[grey]| [grey; 3]),
        2 => map_pixels(&pixels, |[grey, alpha]| [on_white(grey, alpha); 3]),
        3 => pixels,
        _ => map_pixels(&pixels, |[red, green, blue, alpha]| [red, green, blue].map(|value| on_white(value, alpha))),
    }
}

fn map_pixels<const CHANNELS: usize>(pixels: &[u8], convert: impl Fn([u8; CHANNELS]) -> [u8; 3]) -> Vec<u8> {
    pixels.as_chunks().0.iter().copied().map(convert).collect::<Vec<_>>().into_flattened()
}

fn on_white(value: u8, alpha: u8) -> u8 {
    let (value, alpha) = (u32::from(value), u32::from(alpha));
    ((value * alpha + 255 * (255 - alpha) + 127) / 255) as u8
}
