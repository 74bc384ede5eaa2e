//! Decoding at the other end of an exchange of bytes, against decoding in place.

use std::time::Duration;

use chaski_media::{BuiltInDecoders, Decoders, RemoteDecoders, Result, answer_request};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::{MINUTE, file, folder, wav};

fn answer(request: &[u8]) -> Vec<u8> {
    let mut reply = Vec::new();
    answer_request(request, &mut reply);
    reply
}

fn remote() -> impl Decoders {
    RemoteDecoders::new(|request| Ok(answer(request)))
}

fn worded<T>(result: Result<T>) -> Result<T, String> {
    result.map_err(|error| error.to_string())
}

#[test]
fn every_file_gives_the_same_pixels_samples_or_message() {
    let (mut images, mut recordings) = (0, 0);
    for entry in folder().read_dir().unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let whole = file(&name);
        for bytes in [&whole, &whole[..whole.len() / 2], &[]] {
            let (image, audio) = (worded(remote().image(bytes)), worded(remote().audio(bytes, MINUTE)));
            assert!(image == worded(BuiltInDecoders.image(bytes)), "{name}");
            assert!(audio == worded(BuiltInDecoders.audio(bytes, MINUTE)), "{name}");
            images += usize::from(image.is_ok());
            recordings += usize::from(audio.is_ok());
        }
    }
    assert!(images > 10 && recordings > 10, "{images} images and {recordings} recordings");
}

#[test]
fn the_longest_duration_arrives_exactly() {
    let bytes = wav(16_000, &[0.5; 24_000]);
    for longest in [Duration::from_millis(1500), Duration::MAX] {
        assert_eq!(remote().audio(&bytes, longest).unwrap().samples, [0.5; 24_000]);
    }
    let error = remote().audio(&bytes, Duration::from_micros(1_499_900)).unwrap_err().to_string();
    assert!(error.contains("longer than the limit of 1.4999 seconds"), "{error}");
}

#[test]
fn a_failed_exchange_is_an_error_with_its_cause() {
    let trapping = RemoteDecoders::new(|_| Err("unreachable".to_owned()));
    let error = trapping.image(&file("orientation-1.png")).unwrap_err().to_string();
    assert!(error.contains("could not be decoded (unreachable)"), "{error}");
}

#[test]
fn a_reply_is_whole_or_refused() {
    let replying = |reply: Vec<u8>| RemoteDecoders::new(move |_| Ok(reply.clone()));
    let image =
        |width: u32, height: u32, len| [b"I", &width.to_le_bytes()[..], &height.to_le_bytes(), &vec![7; len]].concat();
    assert_eq!(replying(image(2, 1, 6)).image(&[]).unwrap().rgb, [7; 6]);
    let huge = image(u32::MAX, u32::MAX, 3);
    for reply in [vec![], image(2, 1, 5), image(2, 1, 7), image(0, 1, 0), huge, b"A".into(), b"A12345".into()] {
        let decoders = replying(reply);
        for error in [decoders.image(&[]).unwrap_err(), decoders.audio(&[], MINUTE).unwrap_err()] {
            assert!(error.to_string().contains("reply is malformed"), "{error}");
        }
    }
}

#[test]
fn any_request_gets_an_error_for_a_reply() {
    let mut random = Pcg64::seed_from_u64(1);
    for len in (0..24).cycle().take(500) {
        let request = Vec::from_iter((0..len).map(|_| b"IAE\0\xFF"[random.random_range(0..5)]));
        assert!(matches!(answer(&request)[..], [b'E', _, ..]), "{request:?}");
    }
}
