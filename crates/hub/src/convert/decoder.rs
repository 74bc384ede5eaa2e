//! The tensors of a decoder.

use chaski_gguf::{BlockType, Tensor};

use super::architecture::{Module, Size};
use super::config::Config;
use super::experts::Names;
use super::head::Head;
use super::output::{Edit, Planned};
use super::weights::Weights;
use super::{Result, mix};

const EMBEDDING: &str = "embed_tokens.weight";
const OUTPUT: &str = "lm_head.weight";

/// The embedding comes first.
pub fn plan(config: &Config, head: &Head, weights: &mut Weights) -> Result<Vec<Planned>> {
    let hidden = config.size(Size::Hidden);
    let table = [hidden, config.vocabulary as usize];

    // Tied weights may be stored under either name, or under both.
    let tied = config.fields.flag("tie_word_embeddings")?;
    let embedding = if tied && weights.contains(OUTPUT) && !weights.contains(EMBEDDING) { OUTPUT } else { EMBEDDING };
    let wants_output = match head {
        Head::Logits => !tied || weights.contains(OUTPUT),
        Head::Vectors(_) => weights.contains(OUTPUT),
        _ => false,
    };
    let verdict = match *head {
        // Beside a logit of zero, softmax gives a lone score's sigmoid.
        Head::Score { yes, no } => {
            Some(weights.rows("score.weight", vec![hidden, 1 + usize::from(no.is_some())], [Some(yes), no])?)
        }
        _ => None,
    };

    let mut decoder = Decoder { config, weights, index: 0, prefixes: Default::default(), tensors: Vec::new() };
    decoder.copy(embedding, "token_embd.weight", &table)?;
    for index in 0..config.layers as usize {
        (decoder.index, decoder.prefixes) = (index, ["layers", "blk"].map(|name| format!("{name}.{index}.")));
        (config.architecture.layer)(&mut decoder)?;
    }
    decoder.prefixes = Default::default();
    (config.architecture.rest)(&mut decoder)?;
    if wants_output && embedding != OUTPUT {
        decoder.copy(OUTPUT, "output.weight", &table)?;
    }
    let mut tensors = decoder.tensors;
    tensors.extend(verdict.map(|rows| Planned::computed("cls.output.weight", &[hidden, 2], &rows)));
    tensors.extend(config.vectors.iter().map(|(name, values)| Planned::computed(name, &[values.len()], values)));
    Ok(tensors)
}

/// Gathers a decoder's tensors. `from` is a name in transformers and `to` one in GGUF, both within the current layer.
/// Shapes have the length of a row first.
pub struct Decoder<'a> {
    pub config: &'a Config,
    pub weights: &'a mut Weights,
    /// The number of the current layer.
    pub index: usize,
    /// What goes before the two names.
    prefixes: [String; 2],
    tensors: Vec<Planned>,
}

impl Decoder<'_> {
    /// See [`Config::is_local`].
    pub fn is_local(&self) -> bool {
        self.config.is_local[self.index]
    }

    pub fn stored_name(&self, from: &str) -> String {
        format!("{}{from}", self.prefixes[0])
    }

    pub fn has(&self, from: &str) -> bool {
        self.weights.contains(&self.stored_name(from))
    }

    pub fn get(&mut self, from: &str, shape: &[usize]) -> Result<Tensor> {
        self.weights.get(&self.stored_name(from), shape)
    }

    /// The weight of a module that convolves each channel by itself, with a row for each.
    pub fn convolution(&mut self, from: &str, kernel: usize, channels: usize) -> Result<Tensor> {
        let name = self.stored_name(&format!("{from}.weight"));
        self.weights.reshaped(&name, &[kernel, 1, channels], vec![kernel, channels])
    }

    /// Adds a tensor, with the edit that the family gives to those of its name.
    pub fn add(&mut self, to: &str, tensor: Tensor) {
        let architecture = self.config.architecture;
        let edit = if architecture.norms_lack_one && to.ends_with("norm.weight") {
            Edit::AddOne
        } else if architecture.rotary.interleaves_pairs && (to.starts_with("attn_q.") || to.starts_with("attn_k.")) {
            Edit::Interleave { head_len: self.config.size(Size::Head) }
        } else {
            Edit::None
        };
        self.add_edited(to, tensor, edit);
    }

    pub fn add_edited(&mut self, to: &str, tensor: Tensor, edit: Edit) {
        let planned = self.tensors.push_mut(Planned::new(&format!("{}{to}", self.prefixes[1]), tensor, edit));
        if !mix::is_matrix(&planned.info) {
            planned.store_as(BlockType::F32);
        }
    }

    pub fn copy(&mut self, from: &str, to: &str, shape: &[usize]) -> Result<()> {
        self.get(from, shape).map(|tensor| self.add(to, tensor))
    }

    /// A module's weight, and its bias if the family gives it one.
    pub fn module(&mut self, from: &str, to: &str, shape: &[usize]) -> Result<()> {
        self.copy(&format!("{from}.weight"), &format!("{to}.weight"), shape)?;
        if self.config.has_bias(to)? {
            self.copy(&format!("{from}.bias"), &format!("{to}.bias"), &shape[1..])?;
        }
        Ok(())
    }

    pub fn modules(&mut self, modules: &[Module]) -> Result<()> {
        modules.iter().try_for_each(|&(from, to, sizes)| {
            self.module(from, to, &Vec::from_iter(sizes.iter().map(|&size| self.config.size(size))))
        })
    }

    /// A gated network, as `ffn_gate`, `ffn_up` and `ffn_down` with a `suffix`.
    pub fn feed_forward(&mut self, from: &str, [gate, up, down]: Names, suffix: &str, width: usize) -> Result<()> {
        let hidden = self.config.size(Size::Hidden);
        self.module(&format!("{from}.{gate}"), &format!("ffn_gate{suffix}"), &[hidden, width])?;
        self.module(&format!("{from}.{up}"), &format!("ffn_up{suffix}"), &[hidden, width])?;
        self.module(&format!("{from}.{down}"), &format!("ffn_down{suffix}"), &[width, hidden])
    }
}
