//! Gemma 3's eye: one square of SigLIP, with blocks of patches averaged.

use chaski_gguf::Tensor;
use chaski_graph::{Builder, Graph, Layout, Linear};
use chaski_media::{Filter, Image};

use super::siglip::Siglip;
use super::tower::Tower;
use super::{Eye, ImageTokens, Piece, Placeholder};
use crate::Result;

pub const PLACEHOLDER: Placeholder =
    Placeholder { token: "<start_of_image>", frame: ["", ""], inner: &["<end_of_image>"] };

const PROJECTION: &str = "mm.input_projection.weight";

struct Gemma3(Siglip);

pub fn build(tower: &Tower, tokens: ImageTokens) -> Result<(Graph, Box<dyn Eye>)> {
    let (g, siglip, width) = (Builder::default(), Siglip::new(tower, Some(4), Filter::Bilinear)?, tower.width);
    let x = g.pool(siglip.build(&g, tower)?, siglip.patches.merge.pow(2));
    let x = g.rms_norm(x, tower.norm("mm.soft_emb_norm", width)?);
    // The file has a row for each input.
    let outputs = tower.weights.width(PROJECTION)?.max(1);
    let stored = tower.weights.values(PROJECTION, &[outputs, width])?;
    let transposed = Vec::from_iter((0..stored.len()).map(|at| stored[at % width * outputs + at / width]));
    let x = g.linear(x, Linear { weight: Tensor::of_values(PROJECTION, &[width, outputs], &transposed), bias: None });
    if tokens.min.or(tokens.max).is_some() {
        tracing::warn!("every image makes {} tokens with this model, so bounds have no effect", siglip.tokens());
    }
    Ok((g.finish([x]), Box::new(Gemma3(siglip))))
}

impl Eye for Gemma3 {
    fn pieces(&self, image: &Image) -> Vec<Piece> {
        let [before, after] = ["\n\n<start_of_image>", "<end_of_image>\n\n"].map(|text| Piece::Text(text.to_owned()));
        vec![before, self.0.whole(image, Layout::Span), after]
    }
}
