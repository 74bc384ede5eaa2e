//! Pictures as RGB pixels.

mod decode;
mod resize;
mod structure;

pub use self::resize::Filter;

/// The most pixels that an image may have: room for the photos of 108-megapixel phones.
pub const MAX_PIXELS: usize = 128_000_000;

/// The longest side that an image may have. A resampling filter takes memory in proportion to it.
pub const MAX_SIDE: usize = 1_000_000;

/// An upright, opaque picture of at least one pixel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    /// Pixels in a row.
    pub width: usize,
    /// Rows.
    pub height: usize,
    /// Red, green and blue of each pixel, row after row from the top.
    pub rgb: Vec<u8>,
}
