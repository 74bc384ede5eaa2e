//! Resizing with the arithmetic of torchvision's antialiased 8-bit kernel, which transformers' processors use.

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};

use super::{Image, MAX_PIXELS};

/// How pixels are interpolated. Each filter widens as an image shrinks, so that it does not alias.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Filter {
    /// A triangle.
    Bilinear,
    /// The Catmull-Rom spline.
    Bicubic,
    /// A sinc of three lobes.
    Lanczos,
}

impl Image {
    /// The image stretched to a size, whose sides are taken as at least 1.
    pub fn resized(&self, width: usize, height: usize, filter: Filter) -> Self {
        let (width, height) = (width.max(1), height.max(1));
        if width == self.width || height == self.height {
            return self.pass(width, height, filter);
        }
        // Each pass rounds to 8 bits, so their order shows. torchvision stretches rows first; so do we, unless a
        // very tall image would become huge on the way.
        let (between_width, between_height) =
            if width.saturating_mul(self.height) <= MAX_PIXELS { (width, self.height) } else { (self.width, height) };
        self.pass(between_width, between_height, filter).pass(width, height, filter)
    }

    /// Resizes along at most one axis.
    fn pass(&self, width: usize, height: usize, filter: Filter) -> Self {
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(match filter {
            Filter::Bilinear => FilterType::Bilinear,
            Filter::Bicubic => FilterType::CatmullRom,
            Filter::Lanczos => FilterType::Lanczos3,
        }));
        let mut rgb = vec![0; width * height * 3];
        let source = TypedImageRef::<U8x3>::from_buffer(self.width as u32, self.height as u32, &self.rgb)
            .expect("an image has three bytes a pixel");
        let mut target = TypedImage::from_buffer(width as u32, height as u32, &mut rgb).expect("made to fit");
        Resizer::new().resize_typed(&source, &mut target, &options).expect("nothing is cropped");
        Self { width, height, rgb }
    }
}
