//! An image file to the pixels that a viewer shows on a white page.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageReader, RgbImage};

use super::{Image, MAX_PIXELS, MAX_SIDE};
use crate::format::{Format, refuse};
use crate::{Error, Modality, Result};

impl Image {
    /// Decodes JPEG, PNG, WebP, GIF or BMP; of an animation, the first frame. The size is checked first.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let Some(Format::Image(name, format)) = Format::of(bytes) else { return refuse(bytes, Modality::Image) };
        let damaged = |cause: ImageError| Error::damaged(name, cause);
        let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(damaged)?;
        let (width, height) = decoder.dimensions();
        let (width, height) = (width as usize, height as usize);
        if width.max(height) > MAX_SIDE || width.saturating_mul(height) > MAX_PIXELS {
            return Err(Error::TooLarge { width, height });
        }
        if width == 0 || height == 0 {
            return Err(Error::damaged(name, "it has no pixels"));
        }
        let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
        let mut image = DynamicImage::from(flatten(DynamicImage::from_decoder(decoder).map_err(damaged)?));
        image.apply_orientation(orientation);
        Ok(Self { width: image.width() as usize, height: image.height() as usize, rgb: image.into_bytes() })
    }
}

fn flatten(image: DynamicImage) -> RgbImage {
    if !image.has_alpha() {
        return image.into_rgb8();
    }
    let rgba = image.into_rgba8();
    RgbImage::from_fn(rgba.width(), rgba.height(), |x, y| {
        let [red, green, blue, alpha] = rgba[(x, y)].0.map(u32::from);
        [red, green, blue].map(|colour| ((colour * alpha + 255 * (255 - alpha) + 127) / 255) as u8).into()
    })
}
