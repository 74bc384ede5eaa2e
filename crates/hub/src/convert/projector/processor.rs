//! The settings of transformers' image processors.

use std::path::Path;

use super::Family;
use crate::convert::config::Keys;
use crate::convert::json::Object;
use crate::convert::{Error, Result};

pub const PROCESSOR: &str = "processor_config.json";
const PREPROCESSOR: &str = "preprocessor_config.json";
pub const FILES: [&str; 2] = [PROCESSOR, PREPROCESSOR];

// Pillow's numbers for its filters.
const LANCZOS: u32 = 1;
const BILINEAR: u32 = 2;
const BICUBIC: u32 = 3;

const CLIP_MEAN: [f32; 3] = [0.481_454_66, 0.457_827_5, 0.408_210_73];
const CLIP_STD: [f32; 3] = [0.268_629_54, 0.261_302_6, 0.275_777_1];

/// transformers 5 keeps these settings inside the processor's own, where older versions gave them a file.
pub fn read(folder: &Path) -> Result<Object> {
    if let Some(nested) = Object::read(folder, PROCESSOR)?.object("image_processor")? {
        return Ok(nested);
    }
    let file = Object::read(folder, PREPROCESSOR)?;
    if !file.path.exists() {
        return Err(Error::new(folder, format!("has no {PREPROCESSOR}; add that of the model it was trained from")));
    }
    Ok(file)
}

/// What all families have: the filter that resizes, and the scale of the colours.
pub fn keys(family: Family, images: &Object) -> Result<Keys> {
    for key in ["do_resize", "do_rescale", "do_normalize"] {
        if images.optional(key)? == Some(false) {
            return Err(images.unsupported(format!("an image processor without {key:?}")));
        }
    }
    if images.positive("rescale_factor")?.is_some_and(|factor| (factor * 255.0 - 1.0).abs() > 1e-4) {
        return Err(images.unsupported("an image processor whose \"rescale_factor\" is not 1/255"));
    }
    let (filter, mean, std) = match family {
        Family::Idefics3 => (LANCZOS, [0.5; 3], [0.5; 3]),
        Family::Gemma3 => (BILINEAR, [0.5; 3], [0.5; 3]),
        _ => (BICUBIC, CLIP_MEAN, CLIP_STD),
    };
    let filter = images.optional("resample")?.unwrap_or(filter);
    if !(LANCZOS..=BICUBIC).contains(&filter) {
        return Err(images.unsupported(format!("an image processor with the \"resample\" filter {filter}")));
    }
    let colours = |key, usual: [f32; 3]| Ok((key, images.optional(key)?.unwrap_or(usual).to_vec().into()));
    Ok(vec![colours("image_mean", mean)?, colours("image_std", std)?, ("resample", filter.into())])
}

/// One of the edges of a field such as `size`.
pub fn edge(images: &Object, field: &str, edge: &str) -> Result<Option<u32>> {
    images.object(field)?.map_or(Ok(None), |size| size.count(edge, u32::MAX))
}
