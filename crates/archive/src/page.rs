//! A page's file: its name, and a header before the back end's bytes.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use chaski_engine::PageKey;
use xxhash_rust::xxh3::Xxh3Default;

use crate::Setup;

const MAGIC: &[u8; 12] = b"chaski page\n";
const VERSION: u32 = 1;
const EXTENSION: &str = ".page";
pub const HEADER_BYTES: usize = 120;
/// Where the header has the key of the page before this one.
const PREVIOUS_AT: usize = 64;
/// What it has there if there is none.
const NO_KEY: PageKey = PageKey([0; 32]);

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

pub fn write(mut file: &File, setup: Setup, key: PageKey, previous: Option<PageKey>, bytes: &[u8]) -> io::Result<()> {
    file.write_all(&header(setup, key, previous, bytes))?;
    file.write_all(bytes)
}

/// Fails unless the file is, byte for byte, one that [`write`] made for this page.
pub fn read(path: &Path, setup: Setup, key: PageKey, bytes: &mut [u8]) -> io::Result<()> {
    let (mut file, found) = open(path)?;
    let is_whole = file.metadata()?.len() == (HEADER_BYTES + bytes.len()) as u64 && {
        file.read_exact(bytes)?;
        found[..] == header(setup, key, previous_in(&found), bytes)
    };
    if is_whole { Ok(()) } else { Err(damaged()) }
}

/// The page before this one, as far as a header that is not checked can tell.
pub fn previous(path: &Path) -> io::Result<Option<PageKey>> {
    open(path).map(|(_, header)| previous_in(&header))
}

fn open(path: &Path) -> io::Result<(File, [u8; HEADER_BYTES])> {
    // To open a pipe would be to wait for ever.
    let metadata = path.symlink_metadata()?;
    if !metadata.is_file() || metadata.len() < HEADER_BYTES as u64 {
        return Err(damaged());
    }
    let (mut file, mut header) = (File::open(path)?, [0; HEADER_BYTES]);
    file.read_exact(&mut header).map(|()| (file, header))
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is damaged")
}

fn previous_in(header: &[u8; HEADER_BYTES]) -> Option<PageKey> {
    header[PREVIOUS_AT..].first_chunk().copied().map(PageKey).filter(|&key| key != NO_KEY)
}

fn header(setup: Setup, key: PageKey, previous: Option<PageKey>, bytes: &[u8]) -> Vec<u8> {
    let (previous, len) = (previous.unwrap_or(NO_KEY), (bytes.len() as u64).to_le_bytes());
    let fields = [&MAGIC[..], &VERSION.to_le_bytes(), &setup.0.to_le_bytes(), &key.0, &previous.0, &len].concat();
    let mut checksum = Xxh3Default::new();
    [&fields, bytes].into_iter().for_each(|part| checksum.update(part));
    [&fields[..], &checksum.digest128().to_le_bytes()].concat()
}
