//! The eye of SmolVLM and Idefics3: SigLIP on each tile of an image and then on the whole, with blocks of patches joined.

use chaski_graph::{Builder, Graph, Layout};
use chaski_media::{Filter, Image};

use super::patches::{Cell, cells};
use super::siglip::Siglip;
use super::tower::Tower;
use super::{Eye, ImageTokens, Piece, Placeholder};
use crate::Result;

pub const PLACEHOLDER: Placeholder =
    Placeholder { token: "<image>", frame: ["", ""], inner: &[FENCE, "<global-img>", "<row_"] };

const FENCE: &str = "<fake_token_around_image>";
/// transformers never makes an image larger.
const MAX_SIDE: usize = 4096;
/// The longer side in tiles, in all published models.
const USUAL_TILES: usize = 4;

struct Idefics3 {
    siglip: Siglip,
    /// Every image is first scaled to have a longer side of so many pixels.
    longer_side: usize,
    is_tiled: bool,
    max_tokens: usize,
}

pub fn build(tower: &Tower, tokens: ImageTokens) -> Result<(Graph, Box<dyn Eye>)> {
    let (g, siglip) = (Builder::default(), Siglip::new(tower, None, Filter::Lanczos)?);
    let block_len = siglip.patches.merge.pow(2);
    let x = g.regroup(siglip.build(&g, tower)?, block_len);
    let x = g.linear(x, tower.projection("mm.model.fc", block_len * tower.width)?);
    if tokens.min.is_some() {
        tracing::warn!("this model enlarges every image by itself, so a least number of tokens has no effect");
    }
    let eye = Idefics3 {
        siglip,
        longer_side: tower.settings.size("preproc_image_size", Some(USUAL_TILES * siglip.side))?.min(MAX_SIDE),
        is_tiled: tower.settings.optional("image_splitting")?.unwrap_or(true),
        max_tokens: tokens.max.unwrap_or(usize::MAX),
    };
    Ok((g.finish([x]), Box::new(eye)))
}

impl Eye for Idefics3 {
    fn pieces(&self, image: &Image) -> Vec<Piece> {
        let (side, filter) = (self.siglip.side, self.siglip.patches.filter);
        let ([width, height], tiles @ [across, down]) = self.sizes(image);
        // Resizing once would be sharper, but this is what the model was trained on.
        let image = image.resized(width, height, filter).resized(across * side, down * side, filter);

        let mut pieces = Vec::new();
        for [x, y] in cells(tiles).filter(|_| across * down > 1) {
            pieces.push(Piece::Text(format!("{FENCE}<row_{}_col_{}>", y + 1, x + 1)));
            pieces.push(self.siglip.square(crop(&image, [x * side, y * side], side), Layout::Line));
            if x + 1 == across {
                pieces.push(Piece::Text(if y + 1 == down { "\n\n" } else { "\n" }.to_owned()));
            }
        }
        let [before, after] = [format!("{FENCE}<global-img>"), FENCE.to_owned()].map(Piece::Text);
        pieces.extend([before, self.siglip.whole(&image, Layout::Line), after]);
        pieces
    }
}

impl Idefics3 {
    /// What the image is scaled to, and the tiles that it is then stretched over. Its longer side loses a tile at a
    /// time until its tokens are few enough.
    fn sizes(&self, image: &Image) -> (Cell, Cell) {
        let (side, mut longer) = (self.siglip.side, self.longer_side);
        loop {
            let size = with_longer_side([image.width, image.height], longer, |shorter| shorter.next_multiple_of(2));
            let covered = with_longer_side(size, longer.next_multiple_of(side), |shorter| shorter);
            let tiles = covered.map(|len| if self.is_tiled { len.div_ceil(side) } else { 1 });
            if tiles == [1, 1] || (tiles[0] * tiles[1] + 1) * self.siglip.tokens() <= self.max_tokens {
                return (size, tiles);
            }
            longer = (longer - 1) / side * side;
        }
    }
}

/// The same shape, with transformers' floating-point steps, since their rounding decides the number of tiles.
fn with_longer_side([width, height]: Cell, longer: usize, round: fn(usize) -> usize) -> Cell {
    let aspect = width as f64 / height as f64;
    let shorter = |exact: f64| round(exact as usize).max(1);
    if width >= height { [longer, shorter(longer as f64 / aspect)] } else { [shorter(longer as f64 * aspect), longer] }
}

fn crop(image: &Image, [left, top]: Cell, side: usize) -> Image {
    let lines = image.rgb.chunks(3 * image.width).skip(top).take(side).map(|line| &line[3 * left..][..3 * side]);
    Image { width: side, height: side, rgb: Vec::from_iter(lines).concat() }
}
