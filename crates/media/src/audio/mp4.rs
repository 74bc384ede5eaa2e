//! Which part of an MP4 track is meant to be heard. Encoders put priming before it and padding after it, and the
//! demuxer does not say how much.

use super::recording::Audible;

/// What the track's edit list or Apple's gapless tag says.
pub fn audible(file: &[u8], track_id: u32) -> Option<Audible> {
    let movie = child(file, b"moov")?;
    let track = children(movie, b"trak").find(|track| header_field(track, b"tkhd") == Some(track_id))?;
    let track_scale = f64::from(header_field(child(track, b"mdia")?, b"mdhd")?);
    let movie_scale = f64::from(header_field(movie, b"mvhd")?);
    let audible = |(delay, len): (u64, u64), len_scale: f64| Audible {
        delay: delay as f64 / track_scale,
        padding: 0.0,
        len: (len > 0).then(|| len as f64 / len_scale),
    };
    // A header that comes before fragments may have been written before they were recorded.
    let is_whole = child(movie, b"mvex").is_none();
    let edit = first_edit(track).map(|(delay, len)| audible((delay, if is_whole { len } else { 0 }), movie_scale));
    let tag = gapless_tag(movie).map(|tag| audible(tag, track_scale));
    edit.filter(|edit| edit.delay > 0.0).or(tag).or(edit)
}

/// The start of the first edit that plays something, in the track's ticks, and its length in the movie's ticks.
/// The length is 0 if it is unknown or more edits follow.
fn first_edit(track: &[u8]) -> Option<(u64, u64)> {
    let list = child(child(track, b"edts")?, b"elst")?;
    let width = if *list.first()? == 0 { 4 } else { 8 };
    let is_pause = |edit: &[u8]| edit[width] >= 0x80;
    let mut edits = list.get(8..)?.chunks_exact(2 * width + 4).filter(|edit| !is_pause(edit));
    let edit = edits.next()?;
    let len = if edits.next().is_none() { number(&edit[..width]) } else { 0 };
    Some((number(&edit[width..2 * width]), len))
}

/// The priming and the length in an `iTunSMPB` tag, which is text: 0, priming, padding and length, in hexadecimal.
fn gapless_tag(movie: &[u8]) -> Option<(u64, u64)> {
    let items = child(child(child(movie, b"udta")?, b"meta")?.get(4..)?, b"ilst")?;
    let is_gapless = |item: &&[u8]| child(item, b"name").is_some_and(|name| name.ends_with(b"iTunSMPB"));
    let text = child(children(items, b"----").find(is_gapless)?, b"data")?.get(8..)?;
    let mut fields = str::from_utf8(text).ok()?.split_whitespace().map(|field| u64::from_str_radix(field, 16).ok());
    Some((fields.nth(1)??, fields.nth(1)??))
}

/// The number after a header box's two dates: a track's id, or a time scale.
fn header_field(parent: &[u8], name: &[u8; 4]) -> Option<u32> {
    let header = child(parent, name)?;
    let offset = if *header.first()? == 0 { 12 } else { 20 };
    Some(u32::from_be_bytes(*header.get(offset..)?.first_chunk()?))
}

fn child<'a>(parent: &'a [u8], name: &[u8; 4]) -> Option<&'a [u8]> {
    children(parent, name).next()
}

/// The bodies of the boxes with this name.
fn children<'a>(mut rest: &'a [u8], name: &[u8; 4]) -> impl Iterator<Item = &'a [u8]> {
    let boxes = std::iter::from_fn(move || {
        let (header, len) = match number(rest.get(..4)?) {
            0 => (8, rest.len()),
            1 => (16, number(rest.get(8..16)?).try_into().ok()?),
            len => (8, len as usize),
        };
        let whole = rest.split_off(..len)?;
        Some((whole.get(4..8)?, whole.get(header..)?))
    });
    boxes.filter(move |(found, _)| found == name).map(|(_, body)| body)
}

fn number(big_endian: &[u8]) -> u64 {
    big_endian.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
