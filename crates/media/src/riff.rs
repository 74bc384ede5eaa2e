//! The chunks of WAV and WebP files.

/// The stated length of the first chunk with this name, and the whole file from its body on.
pub fn find<'a>(file: &'a [u8], name: &[u8; 4]) -> Option<(usize, &'a [u8])> {
    let mut rest = file.get(12..)?;
    loop {
        let (found, tail) = rest.split_first_chunk::<4>()?;
        let (len, body) = tail.split_first_chunk()?;
        let len = u32::from_le_bytes(*len) as usize;
        if found == name {
            return Some((len, body));
        }
        rest = body.get(len.checked_next_multiple_of(2)?..)?;
    }
}

/// The body of the first chunk with this name, if it is whole.
pub fn chunk<'a>(file: &'a [u8], name: &[u8; 4]) -> Option<&'a [u8]> {
    find(file, name).and_then(|(len, body)| body.get(..len))
}
