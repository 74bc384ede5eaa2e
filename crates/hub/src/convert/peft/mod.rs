//! Describes a PEFT folder as a GGUF adapter, with the names and the layout that llama.cpp's converter gives.

mod base;
mod config;
mod copies;
mod origin;

use std::path::{Path, PathBuf};

pub use base::Base;
use base::{EMBEDDINGS, POOLER};
use chaski_gguf::Tensor;
pub use config::FILE as CONFIG;
use config::{Config, unsupported};

use super::output::{Edit, Model, Planned};
use super::weights::Weights;
use super::{Error, Result, import};

pub const WEIGHTS: &str = "adapter_model.safetensors";
const PICKLED_WEIGHTS: &str = "adapter_model.bin";

/// How the names of A and B end, for a projection and for a table.
const HALVES: [[&str; 2]; 2] = [[".lora_A.weight", ".lora_B.weight"], [".lora_embedding_A", ".lora_embedding_B"]];

/// Checks what can be checked without the weights. `exists` says which files the adapter has.
pub fn check_supported(folder: &Path, exists: impl Fn(&str) -> bool) -> Result<()> {
    Config::read(folder)?;
    if !exists(WEIGHTS) && exists(PICKLED_WEIGHTS) {
        let cause = format!("is a pickle, which chaski does not read; have PEFT save the adapter again, as {WEIGHTS}");
        return Err(Error::new(&folder.join(PICKLED_WEIGHTS), cause));
    }
    Ok(())
}

/// Checks what the folder tells of its base model.
pub fn check_fit(folder: &Path, base: &Base) -> Result<()> {
    Source::open(folder)?.pairs_for(base).map(drop)
}

pub fn folder(folder: &Path, base: &Base) -> Result<Model> {
    check_supported(folder, |name| folder.join(name).exists())?;
    let mut source = Source::open(folder)?;
    let pairs = source.pairs_for(base)?;

    // A file has one alpha. Where a module has another, its B makes up for that.
    let alpha = pairs.iter().map(|pair| pair.alpha).find(|&alpha| alpha != 0.0).unwrap_or(1.0);
    let mut tensors = Vec::new();
    for pair in pairs {
        let edit = base.edit_of(&pair.weight);
        if let Edit::Interleave { head_len } = edit
            && (head_len % 2 == 1 || !pair.b.rows().is_multiple_of(head_len))
        {
            let cause = format!("the rows of {:?} do not make heads of {head_len}", pair.b.name());
            return Err(Error::new(&source.path, format!("{cause}; use the base model that it was trained on")));
        }
        tensors.extend(pair.plan(alpha, edit).map_err(|cause| Error::new(&source.path, cause))?);
    }

    let first = tensors.first().ok_or_else(|| Error::damaged(&source.path, "holds no LoRA tensors of a text model"))?;
    let mut metadata = import::general(folder, &base.architecture, "adapter", first);
    metadata.set("adapter.type", "lora");
    metadata.set("adapter.lora.alpha", alpha as f32);
    Ok(Model { metadata, tensors })
}

struct Source {
    config: Config,
    weights: Weights,
    /// That of the weights.
    path: PathBuf,
}

impl Source {
    fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(WEIGHTS);
        Ok(Self { config: Config::read(folder)?, weights: Weights::of_file(&path)?, path })
    }

    /// Refuses a model that the folder shows to be the wrong one.
    fn pairs_for(&mut self, base: &Base) -> Result<Vec<Pair>> {
        self.config.origin.check_class(&base.architecture)?;
        copies::check(&mut self.weights, &self.path, base)?;
        let mut pairs = self.pairs()?;
        // An embedder has no use for BERT's pooler, which `dense` matches too.
        pairs.retain(|pair| pair.weight != POOLER || base.has_pooler);
        // Otherwise the load will fail, and say why.
        if pairs.iter().all(|pair| pair.fits(base)) {
            self.config.origin.warn_of_name(&base.architecture);
        }
        Ok(pairs)
    }

    /// Every tensor of the file must be in one, or have no effect.
    fn pairs(&mut self) -> Result<Vec<Pair>> {
        let mut pairs = Vec::new();
        for name in self.weights.names().into_iter().filter(|name| copies::original_of(name).is_none()) {
            let split = |ends: &'static [&str; 2]| Some((ends.iter().find_map(|end| name.strip_suffix(end))?, ends));
            let Some((module, ends)) = HALVES.iter().find_map(split) else {
                return Err(unsupported(&self.path, &format!("the tensor {name:?}, which is no part of plain LoRA,")));
            };
            let halves = ends.map(|end| format!("{module}{end}"));
            if let Some(missing) = halves.iter().find(|half| !self.weights.contains(half)) {
                return Err(Error::damaged(&self.path, format!("tensor {name:?} lacks its other half, {missing:?}")));
            }
            if name == halves[0] {
                pairs.extend(self.pair(module, &halves, ends[0])?);
            }
        }
        Ok(pairs)
    }

    /// `end` is how A's name ends.
    fn pair(&mut self, module: &str, [a, b]: &[String; 2], end: &str) -> Result<Option<Pair>> {
        let (a, b) = (self.weights.as_stored(a)?, self.weights.as_stored(b)?);
        let Some(weight) = Base::weight_of(module) else {
            // Tuning on text leaves B at zero in the layers of an encoder whose names happen to match.
            if b.dequantize().is_ok_and(|values| values.iter().all(|&value| value == 0.0)) {
                return Ok(None);
            }
            return Err(unsupported(&self.path, &format!("an adapter of the module {module:?}")));
        };
        let path = a.name().trim_start_matches("base_model.model.").trim_end_matches(end);
        let (rank, alpha) = (self.config.rank(path), self.config.alpha(path));
        let are_matrices = [&a, &b].iter().all(|half| half.shape().len() == 2 && half.elements() > 0);
        if !are_matrices || a.rows() != b.width() || a.rows() as f64 != rank {
            let cause = format!("the tensors of {module:?} are not matrices of the rank {rank}, as {CONFIG} says");
            return Err(Error::damaged(&self.path, cause));
        }
        Ok(Some(Pair { weight, a, b, alpha }))
    }
}

/// A and B as PEFT stores them.
struct Pair {
    /// The GGUF name of what they adapt.
    weight: String,
    a: Tensor,
    b: Tensor,
    alpha: f64,
}

impl Pair {
    fn fits(&self, base: &Base) -> bool {
        let shape =
            if self.weight == EMBEDDINGS { [self.b.rows(), self.a.width()] } else { [self.a.width(), self.b.rows()] };
        base.weight(&self.weight).is_some_and(|weight| weight.shape() == shape)
    }

    /// For a file with this alpha. `edit` is that of the weight's rows.
    fn plan(self, alpha: f64, edit: Edit) -> chaski_gguf::Result<[Planned; 2]> {
        let Self { weight, mut a, mut b, .. } = self;
        if weight == EMBEDDINGS {
            let (values, rank, tokens) = (a.dequantize()?, a.rows(), a.width());
            let by_token = Vec::from_iter((0..values.len()).map(|at| values[at % rank * tokens + at / rank]));
            a = Tensor::of_values(a.name(), &[rank, tokens], &by_token);
        }
        if self.alpha != alpha {
            let scaled = b.dequantize()?.into_iter().map(|value| (f64::from(value) * self.alpha / alpha) as f32);
            b = Tensor::of_values(b.name(), b.shape(), &Vec::from_iter(scaled));
        }
        Ok([
            Planned::new(&format!("{weight}.lora_a"), a, Edit::None),
            Planned::new(&format!("{weight}.lora_b"), b, edit),
        ])
    }
}
