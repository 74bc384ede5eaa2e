//! What the encoders of images and sound share: the sizes of a stack of layers, and the planning of its modules.

use chaski_gguf::BlockType;

use super::Result;
use super::config::{Keys, MAX_HEADS, MAX_LAYERS, MAX_WIDTH};
use super::json::Object;
use super::output::{Edit, Planned};
use super::weights::Weights;

/// The sizes of a transformer's layers.
#[derive(Clone, Copy)]
pub struct Stack {
    pub layers: usize,
    pub width: usize,
    pub feed_forward: usize,
    heads: usize,
    epsilon: f32,
}

impl Stack {
    /// `names` are those of the fields for the layers, the width, the feed-forward width and the heads.
    pub fn read(fields: &Object, names: [&str; 4], epsilon: f32) -> Result<Self> {
        let (layers, width) = (fields.size(names[0], MAX_LAYERS)?, fields.size(names[1], MAX_WIDTH)?);
        let (feed_forward, heads) = (fields.size(names[2], MAX_WIDTH)?, fields.size(names[3], MAX_HEADS)?);
        if !width.is_multiple_of(heads) {
            return Err(fields.damaged(format!("{heads} attention heads cannot share a width of {width}")));
        }
        Ok(Self { layers, width, feed_forward, heads, epsilon })
    }

    pub fn keys(&self) -> Keys {
        vec![
            count("block_count", self.layers),
            count("embedding_length", self.width),
            count("feed_forward_length", self.feed_forward),
            count("attention.head_count", self.heads),
            ("attention.layer_norm_epsilon", self.epsilon.into()),
        ]
    }
}

/// A key for a number that was read with a limit.
pub fn count(key: &'static str, count: usize) -> (&'static str, chaski_gguf::Value) {
    (key, (count as u32).into())
}

/// Refuses another activation than those that the GGUF architecture implies.
pub fn check_activation(fields: &Object, key: &str, names: &[&str]) -> Result<()> {
    match fields.optional::<String>(key)? {
        Some(name) if !names.contains(&name.as_str()) => {
            Err(fields.unsupported(format!("an encoder with the activation {name:?}")))
        }
        _ => Ok(()),
    }
}

/// Gathers a file's tensors. Each method takes a name in transformers, then the one in GGUF.
pub struct Plan<'a> {
    pub weights: &'a mut Weights,
    pub tensors: Vec<Planned>,
    /// What goes before the two names.
    prefixes: [String; 2],
}

impl<'a> Plan<'a> {
    pub fn new(weights: &'a mut Weights) -> Self {
        Self { weights, tensors: Vec::new(), prefixes: Default::default() }
    }

    /// Plans the modules of each of `count` layers, whose names are these and a number.
    pub fn layers(&mut self, from: &str, to: &str, count: usize, plan: impl Fn(&mut Self) -> Result<()>) -> Result<()> {
        for layer in 0..count {
            self.prefixes = [from, to].map(|name| format!("{name}.{layer}."));
            plan(self)?;
        }
        self.prefixes = Default::default();
        Ok(())
    }

    /// The two names in full.
    pub fn names(&self, from: &str, to: &str) -> (String, String) {
        (format!("{}{from}", self.prefixes[0]), format!("{}{to}", self.prefixes[1]))
    }

    /// The `weight` of a module.
    pub fn weight(&mut self, from: &str, to: &str, shape: &[usize]) -> Result<&mut Planned> {
        self.part(from, to, "weight", shape)
    }

    pub fn bias(&mut self, from: &str, to: &str, len: usize) -> Result<&mut Planned> {
        self.part(from, to, "bias", &[len])
    }

    /// A matrix, or with one dimension a layer norm, and its bias.
    pub fn biased(&mut self, from: &str, to: &str, shape: &[usize]) -> Result<()> {
        self.weight(from, to, shape)?;
        self.bias(from, to, shape[shape.len() - 1]).map(drop)
    }

    /// A weight that is no factor of a matrix product, such as a table of positions.
    pub fn table(&mut self, from: &str, to: &str, shape: &[usize]) -> Result<()> {
        self.weight(from, to, shape).map(|table| table.store_as(BlockType::F32))
    }

    fn part(&mut self, from: &str, to: &str, part: &str, shape: &[usize]) -> Result<&mut Planned> {
        let (from, to) = self.names(&format!("{from}.{part}"), &format!("{to}.{part}"));
        let planned = self.weights.plan(&from, &to, shape.to_vec(), Edit::None)?;
        Ok(self.tensors.push_mut(planned))
    }
}
