//! Where a file's bytes come from.

use std::borrow::Cow;
use std::io;

/// Bytes that can be read at any offset: a mapped file natively, a Blob in a browser.
pub trait Source: Send + Sync {
    /// The length in bytes.
    fn size(&self) -> u64;

    /// `len` bytes from `offset`.
    fn read(&self, offset: u64, len: usize) -> io::Result<Cow<'_, [u8]>>;

    /// Says that these bytes will not be read again soon, so that they need not stay in memory.
    fn release(&self, _offset: u64, _len: usize) {}
}

impl Source for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read(&self, offset: u64, len: usize) -> io::Result<Cow<'_, [u8]>> {
        window(self, offset, len).map(Cow::Borrowed)
    }
}

pub(crate) fn window(bytes: &[u8], offset: u64, len: usize) -> io::Result<&[u8]> {
    let start = usize::try_from(offset).ok();
    start.and_then(|start| bytes.get(start..)?.get(..len)).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}
