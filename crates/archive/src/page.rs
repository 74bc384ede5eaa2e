//! A page's file: its name, and a header before the back end's bytes.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use chaski_engine::PageKey;
use xxhash_rust::xxh3::xxh3_128;

use crate::Setup;

const MAGIC: &[u8; 12] = b"chaski page\n";
const VERSION: u32 = 1;
const EXTENSION: &str = ".page";
pub const HEADER_BYTES: usize = 88;

/// The header has the whole key, so the name can do with half.
pub fn name(setup: Setup, key: PageKey) -> String {
    let half = u128::from_be_bytes(*key.0.first_chunk().expect("a key is longer"));
    format!("{:032x}-{half:032x}{EXTENSION}", setup.0)
}

/// Whether it is one that [`name`] gives, in any release. No other file is ever removed.
pub fn is_name(name: &str) -> bool {
    let is_digest = |text: &str| text.len() == 32 && text.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'));
    let parts = name.strip_suffix(EXTENSION).and_then(|stem| stem.split_once('-'));
    parts.is_some_and(|(setup, key)| is_digest(setup) && is_digest(key))
}

pub fn write(mut file: &File, setup: Setup, key: PageKey, bytes: &[u8]) -> io::Result<()> {
    file.write_all(&header(setup, key, bytes))?;
    file.write_all(bytes)
}

/// Fails unless the file is, byte for byte, one that [`write`] made for this page.
pub fn read(path: &Path, setup: Setup, key: PageKey, bytes: &mut [u8]) -> io::Result<()> {
    let damaged = || io::Error::new(io::ErrorKind::InvalidData, "it is damaged");
    // To open a pipe would be to wait for ever.
    let metadata = path.symlink_metadata()?;
    if !metadata.is_file() || metadata.len() != (HEADER_BYTES + bytes.len()) as u64 {
        return Err(damaged());
    }
    let (mut file, mut found) = (File::open(path)?, [0; HEADER_BYTES]);
    file.read_exact(&mut found)?;
    file.read_exact(bytes)?;
    if found[..] == header(setup, key, bytes) { Ok(()) } else { Err(damaged()) }
}

fn header(setup: Setup, key: PageKey, bytes: &[u8]) -> Vec<u8> {
    let (len, checksum) = ((bytes.len() as u64).to_le_bytes(), xxh3_128(bytes).to_le_bytes());
    [&MAGIC[..], &VERSION.to_le_bytes(), &setup.0.to_le_bytes(), &key.0, &len, &checksum].concat()
}
