use chaski_media::{Filter, Image, MAX_SIDE};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::Deserialize;

use crate::cases;

const FILTERS: [Filter; 3] = [Filter::Bilinear, Filter::Bicubic, Filter::Lanczos];

#[derive(Debug, Deserialize)]
struct Case {
    from: (usize, usize),
    to: (usize, usize),
    filter: String,
    crc: u32,
}

/// The generator's pixels.
fn noise((width, height): (usize, usize)) -> Image {
    let value = |index: u32| (index.wrapping_mul(index).wrapping_mul(2_654_435_761) >> 24) as u8;
    Image { width, height, rgb: (0..(width * height * 3) as u32).map(value).collect() }
}

fn plain(width: usize, height: usize) -> Image {
    Image { width, height, rgb: [10, 128, 255].repeat(width * height) }
}

#[test]
fn resizing_gives_the_bits_of_transformers_processors() {
    for case in cases::<Case>("resizes.json") {
        let filter = FILTERS.into_iter().find(|filter| format!("{filter:?}") == case.filter).unwrap();
        let resized = noise(case.from).resized(case.to.0, case.to.1, filter);
        assert_eq!((resized.width, resized.height), case.to);
        assert_eq!(crc32fast::hash(&resized.rgb), case.crc, "{case:?}");
    }
}

#[test]
fn a_plain_colour_survives_any_sizes() {
    let mut random = Pcg64::seed_from_u64(1);
    for filter in FILTERS.repeat(200) {
        let [a, b, width, height] = [(); 4].map(|()| 1 + (random.random_range(0..80) >> random.random_range(0..6)));
        assert_eq!(plain(a, b).resized(width, height, filter), plain(width, height), "{a}x{b}");
    }
}

#[test]
fn the_tallest_image_becomes_a_square_without_a_huge_step_between() {
    assert_eq!(plain(1, MAX_SIDE).resized(2048, 2048, Filter::Bilinear), plain(2048, 2048));
}
