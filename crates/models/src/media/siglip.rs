//! SigLIP, which sees squares of one size. SmolVLM and Gemma 3 differ in what they make of its rows.

use std::sync::Arc;

use chaski_graph::{Activation, Batch, Builder, Layout, Lookup, Media, Pass, Unary, Value};
use chaski_media::{Filter, Image, Modality};

use super::patches::{Patches, cells};
use super::tower::{IMAGE_POSITIONS, Style, Tower};
use super::{Piece, digest};
use crate::Result;

#[derive(Clone, Copy)]
pub struct Siglip {
    pub patches: Patches,
    /// The side of a square, in pixels.
    pub side: usize,
}

impl Siglip {
    /// `merge` and `filter` are the family's, for a file that does not say.
    pub fn new(tower: &Tower, merge: Option<usize>, filter: Filter) -> Result<Self> {
        const MERGE: &str = "projector.scale_factor";
        let patches = Patches::new(tower, tower.settings.size(MERGE, merge)?, filter)?;
        let side = tower.settings.size("image_size", None)?;
        let is_whole = side >= patches.side && (side / patches.side).is_multiple_of(patches.merge);
        tower.settings.require(MERGE, is_whole, "a divisor of the patches in a row")?;
        Ok(Self { patches, side })
    }

    /// A row for each patch.
    pub fn build(&self, g: &Builder, tower: &Tower) -> Result<Value> {
        let positions = tower.weights.matrix(IMAGE_POSITIONS, self.across().pow(2), tower.width)?;
        let x = g.add(g.embed_by(Lookup::Position, positions), self.patches.embed(g, tower)?);
        let x = tower.layers(g, x, &Style::plain(Unary::Activation(Activation::Gelu)))?;
        Ok(g.layer_norm(x, tower.final_norm()?))
    }

    /// The number of tokens that a square makes.
    pub fn tokens(&self) -> usize {
        (self.across() / self.patches.merge).pow(2)
    }

    /// The whole image, squeezed into one square.
    pub fn whole(self, image: &Image, layout: Layout) -> Piece {
        self.square(image.resized(self.side, self.side, self.patches.filter), layout)
    }

    pub fn square(self, image: Image, layout: Layout) -> Piece {
        let digest = digest(Modality::Image, image.width, &image.rgb);
        let pass = Box::new(move || self.pass(&image));
        Piece::Media(Arc::new(Media { digest, encoder: 0, len: self.tokens(), layout, pass }))
    }

    fn across(&self) -> usize {
        self.side / self.patches.side
    }

    fn pass(&self, image: &Image) -> Pass {
        let (mut values, mut positions) = (Vec::new(), Vec::new());
        for [x, y] in cells([self.across() / self.patches.merge; 2]).flat_map(|block| self.patches.in_block(block)) {
            self.patches.read(image, [x, y], &mut values);
            positions.push([(y * self.across() + x) as u32; 4]);
        }
        Pass { batch: Batch::of_values(values, &positions, &[]), order: None }
    }
}
