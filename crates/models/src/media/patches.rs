//! From pixels to an encoder's rows, one for each square patch.
//!
//! Every row says where it is, so their order is free. They are put block by block, and then merging a block of
//! neighbours is merging a run of rows.

use chaski_gguf::Tensor;
use chaski_graph::{Builder, Linear, Value};
use chaski_media::{Filter, Image};

use super::tower::Tower;
use crate::{Error, Result};

const KERNEL: &str = "v.patch_embd.weight";
/// Qwen's kernel spans two frames of a video, and an image is both.
const SECOND_KERNEL: &str = "v.patch_embd.weight.1";

/// A place in a grid: x, then y.
pub type Cell = [usize; 2];

#[derive(Clone, Copy)]
pub struct Patches {
    /// In pixels.
    pub side: usize,
    /// The side of a block, in patches.
    pub merge: usize,
    /// How images are resized.
    pub filter: Filter,
    mean: [f32; 3],
    deviation: [f32; 3],
}

impl Patches {
    /// `filter` is the family's, for a file that does not say.
    pub fn new(tower: &Tower, merge: usize, filter: Filter) -> Result<Self> {
        let settings = &tower.settings;
        let channels = |key, rule, holds: fn(&f32) -> bool| {
            let values: Vec<f32> = settings.optional(key)?.unwrap_or_default();
            settings.require(key, values.len() == 3 && values.iter().all(holds), rule)?;
            Ok([values[0], values[1], values[2]]) as Result<_>
        };
        Ok(Self {
            side: settings.size("patch_size", None)?,
            merge,
            // By Pillow's numbers.
            filter: match settings.optional::<u32>("resample")? {
                None => filter,
                Some(1) => Filter::Lanczos,
                Some(2) => Filter::Bilinear,
                Some(3) => Filter::Bicubic,
                Some(other) => return Err(Error::Unsupported(format!("resizing with filter {other}"))),
            },
            mean: channels("image_mean", "three numbers", |mean| mean.is_finite())?,
            deviation: channels("image_std", "three numbers above zero", |&deviation| deviation > 0.0)?,
        })
    }

    /// The number of values in a patch.
    pub fn len(&self) -> usize {
        3 * self.side * self.side
    }

    /// Projects the patches, which are the first columns of the given rows.
    pub fn embed(&self, g: &Builder, tower: &Tower) -> Result<Value> {
        let (weights, shape) = (tower.weights, [self.side, self.side, 3, tower.width]);
        let mut kernel = weights.values(KERNEL, &shape)?;
        if weights.has(SECOND_KERNEL) {
            kernel.iter_mut().zip(weights.values(SECOND_KERNEL, &shape)?).for_each(|(first, second)| *first += second);
        }
        let weight = Tensor::of_values(KERNEL, &[self.len(), tower.width], &kernel);
        let bias = weights.optional_vector("v.patch_embd.bias", tower.width)?;
        Ok(g.linear(g.scatter(g.input(0..self.len()), None), Linear { weight, bias }))
    }

    /// The patches of a block.
    pub fn in_block(&self, [x, y]: Cell) -> impl Iterator<Item = Cell> + use<> {
        let merge = self.merge;
        cells([merge; 2]).map(move |[right, down]| [x * merge + right, y * merge + down])
    }

    /// Appends a patch's values, channel by channel.
    pub fn read(&self, image: &Image, [x, y]: Cell, values: &mut Vec<f32>) {
        for (channel, (mean, deviation)) in self.mean.into_iter().zip(self.deviation).enumerate() {
            for line in y * self.side..(y + 1) * self.side {
                let (pixels, _) =
                    image.rgb[3 * (line * image.width + x * self.side)..][..3 * self.side].as_chunks::<3>();
                values.extend(pixels.iter().map(|pixel| (f32::from(pixel[channel]) / 255.0 - mean) / deviation));
            }
        }
    }
}

/// The cells of a grid of this width and height, in reading order.
pub fn cells([width, height]: Cell) -> impl Iterator<Item = Cell> + Clone {
    (0..height).flat_map(move |y| (0..width).map(move |x| [x, y]))
}
