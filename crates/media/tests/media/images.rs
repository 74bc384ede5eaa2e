use chaski_media::{Image, Modality};
use serde::Deserialize;

use crate::{cases, file};

#[derive(Deserialize)]
struct Case {
    file: String,
    width: usize,
    height: usize,
    crc: u32,
}

#[test]
fn files_give_pillows_pixels() {
    for case in cases::<Case>("images.json") {
        let (name, bytes) = (&case.file, file(&case.file));
        assert_eq!(Modality::of(&bytes), Some(Modality::Image), "{name}");
        let image = Image::decode(&bytes).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!((image.width, image.height), (case.width, case.height), "{name}");
        assert_eq!(crc32fast::hash(&image.rgb), case.crc, "{name}");
    }
}

#[test]
fn every_exif_orientation_gives_the_same_upright_pixels() {
    let upright = Image::decode(&file("orientation-1.png")).unwrap();
    for orientation in 2..=8 {
        assert_eq!(Image::decode(&file(&format!("orientation-{orientation}.png"))).unwrap(), upright);
    }
}

#[test]
fn junk_under_alpha_0_is_white() {
    for name in ["junk-under-alpha.png", "lossless-alpha.webp"] {
        let image = Image::decode(&file(name)).unwrap();
        assert!(image.rgb.chunks(3 * image.width).all(|row| row[..3 * 7] == [255; 3 * 7]), "{name}");
    }
}
