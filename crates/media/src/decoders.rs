//! Who decodes a file. Callers are handed this, so that a program which never names [`BuiltInDecoders`] links none.

use std::time::Duration;

use crate::{Audio, Image, Result};

/// Turns files into pixels and samples.
pub trait Decoders {
    /// As [`Image::decode`].
    fn image(&self, file: &[u8]) -> Result<Image>;

    /// As [`Audio::decode`].
    fn audio(&self, file: &[u8], longest: Duration) -> Result<Audio>;
}

/// Decodes in this program.
#[derive(Clone, Copy, Debug)]
pub struct BuiltInDecoders;

impl Decoders for BuiltInDecoders {
    fn image(&self, file: &[u8]) -> Result<Image> {
        Image::decode(file)
    }

    fn audio(&self, file: &[u8], longest: Duration) -> Result<Audio> {
        Audio::decode(file, longest)
    }
}
