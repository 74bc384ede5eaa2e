//! What an import has to know of the model that an adapter is for.

use std::path::Path;

use chaski_gguf::{Gguf, Tensor};

use crate::convert::architecture::{ATTENTION, FEED_FORWARD};
use crate::convert::families::{ARCHITECTURES, PHI3_MODULES};
use crate::convert::output::Edit;
use crate::convert::{Error, Result, bert};

pub const EMBEDDINGS: &str = "token_embd.weight";
pub const HEAD: &str = "output.weight";
pub const POOLER: &str = "cls.weight";

/// The model that an adapter is imported for. PEFT's files seldom say what it is.
pub struct Base {
    pub(super) architecture: String,
    pub(super) has_pooler: bool,
    /// The length of a head, if the rows of queries and keys are in another order than in transformers.
    interleaved_len: Option<usize>,
    gguf: Gguf,
}

impl Base {
    /// Reads the model's GGUF file.
    pub fn of(model: &Path) -> Result<Self> {
        let gguf = Gguf::open(model).map_err(|cause| Error::new(model, cause))?;
        if gguf.metadata.value("adapter.type").is_some() {
            return Err(Error::new(model, "it is an adapter, not a model; give it with --lora, beside its base model"));
        }
        Self::new(&gguf).map_err(|cause| Error::new(model, cause))
    }

    fn new(gguf: &Gguf) -> chaski_gguf::Result<Self> {
        let (metadata, has_pooler) = (&gguf.metadata, gguf.tensor(POOLER).is_some());
        let architecture: &str = metadata.get("general.architecture")?;
        // Some converters write a size once for each layer.
        let size = |key: &str| {
            let key = format!("{architecture}.{key}");
            let listed = metadata.get::<Vec<usize>>(&key).ok().and_then(|sizes| sizes.first().copied());
            listed.map_or_else(|| metadata.get::<usize>(&key), Ok)
        };
        let head_len = || -> chaski_gguf::Result<usize> {
            size("attention.key_length")
                .or_else(|_| Ok(size("embedding_length")? / size("attention.head_count")?.max(1)))
        };
        let interleaves =
            ARCHITECTURES.iter().any(|known| known.name == architecture && known.rotary.interleaves_pairs);
        Ok(Self {
            architecture: architecture.to_owned(),
            has_pooler,
            interleaved_len: interleaves.then(head_len).transpose()?,
            gguf: gguf.clone(),
        })
    }

    /// The same for all models that get the same import of an adapter.
    pub(crate) fn layout(&self) -> String {
        format!("{} {} {:?}", self.architecture, self.has_pooler, self.interleaved_len)
    }

    /// A weight by its GGUF name. The embeddings stand for a head that is tied to them.
    pub(super) fn weight(&self, name: &str) -> Option<&Tensor> {
        self.gguf.tensor(name).or(self.gguf.tensor(EMBEDDINGS).filter(|_| name == HEAD))
    }

    /// The GGUF name of a module's weight. `module` is such as `layers.0.mlp.up_proj`.
    pub(super) fn weight_of(module: &str) -> Option<String> {
        match module {
            "embed_tokens" | "embeddings.word_embeddings" => return Some(EMBEDDINGS.to_owned()),
            "lm_head" => return Some(HEAD.to_owned()),
            "pooler.dense" => return Some(POOLER.to_owned()),
            _ => {}
        }
        let (layer, inner) =
            module.strip_prefix("layers.").or(module.strip_prefix("encoder.layer."))?.split_once('.')?;
        let modules = ATTENTION.iter().chain(FEED_FORWARD).chain(bert::MODULES).map(|&(from, to, _)| (from, to));
        let (_, name) = modules.chain(PHI3_MODULES).find(|&(known, _)| known == inner)?;
        Some(format!("blk.{layer}.{name}.weight"))
    }

    /// What the model's converter did to the rows of a weight.
    pub(super) fn edit_of(&self, weight: &str) -> Edit {
        let is_rotated = weight.ends_with(".attn_q.weight") || weight.ends_with(".attn_k.weight");
        self.interleaved_len.filter(|_| is_rotated).map_or(Edit::None, |head_len| Edit::Interleave { head_len })
    }
}
