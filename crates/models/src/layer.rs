//! The names and shapes of one layer's weights.

use chaski_graph::{Activation, Attention, Builder, Conv, Norm, Value};

use crate::Result;
use crate::projection::Projection;
use crate::transformer::{KV_HEADS, Transformer};

/// One layer's weights and settings.
pub struct Layer<'d, 'a> {
    pub model: &'d Transformer<'a>,
    /// What the names of its weights start with, in a file with an encoder and a decoder.
    pub prefix: &'static str,
    pub index: usize,
    /// Without a window. A layer that the file gives no key heads does not attend.
    pub attention: Attention,
}

impl Layer<'_, '_> {
    /// A norm over the model's width.
    pub fn norm(&self, name: &str) -> Result<Norm> {
        self.norm_of_len(name, self.model.width)
    }

    /// A norm over each query or key head.
    pub fn head_norm(&self, name: &str) -> Result<Norm> {
        self.norm_of_len(name, self.attention.key_len)
    }

    pub fn norm_of_len(&self, name: &str, len: usize) -> Result<Norm> {
        self.model.norm_of_len(&self.full(name), len)
    }

    /// The projections to queries, keys and values.
    pub fn qkv(&self) -> Result<[Projection; 3]> {
        self.named_qkv("attn")
    }

    pub fn named_qkv(&self, attention: &str) -> Result<[Projection; 3]> {
        self.qkv_of_widths(attention, self.qkv_widths()?)
    }

    pub fn qkv_of_widths(&self, attention: &str, widths: [usize; 3]) -> Result<[Projection; 3]> {
        let [whole, q, k, v] = ["qkv", "q", "k", "v"].map(|part| format!("{attention}_{part}"));
        self.joined_or_apart(&whole, [&q, &k, &v], widths)
    }

    /// The widths of all queries, keys and values.
    pub fn qkv_widths(&self) -> Result<[usize; 3]> {
        let Attention { heads, kv_heads, key_len, value_len, .. } = self.attention;
        self.model.settings.require(KV_HEADS, kv_heads > 0, "above zero for a layer that attends")?;
        Ok([heads.saturating_mul(key_len), kv_heads.saturating_mul(key_len), kv_heads.saturating_mul(value_len)])
    }

    pub fn output(&self) -> Result<Projection> {
        self.named_output("attn")
    }

    pub fn named_output(&self, attention: &str) -> Result<Projection> {
        let Attention { heads, value_len, .. } = self.attention;
        self.projection(&format!("{attention}_output"), heads.saturating_mul(value_len), self.model.width)
    }

    /// Phi 3 keeps both under the name of the second.
    pub fn gate_and_up(&self) -> Result<[Projection; 2]> {
        let (hidden, parts) = (self.hidden_width()?, ["ffn_gate", "ffn_up"]);
        match self.model.weights.rows(&self.full("ffn_up.weight"))? {
            rows if rows == 2 * hidden && !self.has("ffn_gate") => self.joined_or_apart("ffn_up", parts, [hidden; 2]),
            _ => Ok([self.projection("ffn_gate", self.model.width, hidden)?, self.up()?]),
        }
    }

    pub fn up(&self) -> Result<Projection> {
        self.projection("ffn_up", self.model.width, self.hidden_width()?)
    }

    pub fn down(&self) -> Result<Projection> {
        self.projection("ffn_down", self.hidden_width()?, self.model.width)
    }

    /// A kernel for each of `columns`, over as many rows as the setting `taps_key` says.
    pub fn conv(&self, name: &str, taps_key: &str, columns: usize, activation: Option<Activation>) -> Result<Conv> {
        let taps = self.model.settings.size(taps_key, None)?;
        self.model.settings.require(taps_key, taps > 1, "at least 2")?;
        let weights = self.model.weights.values(&self.full(&format!("{name}.weight")), &[taps, columns])?;
        Ok(Conv { taps, weights, activation })
    }

    pub fn projection(&self, name: &str, inputs: usize, outputs: usize) -> Result<Projection> {
        self.model.weights.projection(&self.full(name), inputs, outputs)
    }

    /// Projections from the model's width, which are the rows of `whole` if the file has that.
    pub fn joined_or_apart<const N: usize>(
        &self,
        whole: &str,
        names: [&str; N],
        widths: [usize; N],
    ) -> Result<[Projection; N]> {
        let mut projections = self.projections(whole, &names, &widths)?.into_iter();
        Ok(std::array::from_fn(|_| projections.next().expect("there is one for each name")))
    }

    pub fn vector(&self, name: &str, len: usize) -> Result<Vec<f32>> {
        self.model.weights.vector(&self.full(name), len)
    }

    /// Whether it has weights of this name.
    pub fn has(&self, name: &str) -> bool {
        self.model.weights.has(&self.full(&format!("{name}.weight")))
    }

    /// Lets the file have weights of this name that nothing reads.
    pub fn ignore(&self, name: &str) {
        for part in ["weight", "bias", "scale", "input_scale"] {
            self.model.weights.ignore(&self.full(&format!("{name}.{part}")));
        }
    }

    /// The layer's sliding window. The file lists the layers that have one, or gives a period; `default_period` stands in
    /// where it does neither.
    pub fn window(&self, default_period: Option<usize>) -> Result<Option<usize>> {
        const PATTERN: &str = "attention.sliding_window_pattern";
        let slides = self.follows_pattern(PATTERN, PATTERN, default_period)?;
        Ok(self.model.settings.optional_size("attention.sliding_window")?.filter(|_| slides))
    }

    /// Its flag in the list under `list_key`. Without one, whether it is not the last of a period, which zero makes endless.
    pub fn follows_pattern(&self, list_key: &str, period_key: &str, default_period: Option<usize>) -> Result<bool> {
        let settings = &self.model.settings;
        if let Ok(Some(flags)) = settings.optional::<Vec<bool>>(list_key) {
            settings.require(list_key, flags.len() >= self.model.layer_count, "one flag for each layer")?;
            return Ok(flags[self.index]);
        }
        let period = settings.optional(period_key)?.or(default_period);
        Ok(period.is_some_and(|period| !(self.index + 1).is_multiple_of(period)))
    }

    /// Its own value of a size that the file may give layer by layer.
    pub fn size(&self, key: &str) -> Result<usize> {
        let size = self.model.settings.by_layer(key, None, self.model.layer_count)?.of(self.index);
        self.model.settings.check_size(key, size)
    }

    /// After the last attention, rows no longer affect each other, so those that ask for no output are dropped.
    pub fn keep_needed_rows<const N: usize>(&self, g: &Builder, values: [Value; N]) -> [Value; N] {
        if self.index + 1 == self.model.layer_count { values.map(|x| g.gather_outputs(x)) } else { values }
    }

    /// A tensor's name in the file.
    pub fn full(&self, name: &str) -> String {
        format!("{}blk.{}.{name}", self.prefix, self.index)
    }

    fn hidden_width(&self) -> Result<usize> {
        self.size("feed_forward_length")
    }

    fn projections(&self, whole: &str, names: &[&str], widths: &[usize]) -> Result<Vec<Projection>> {
        let Transformer { weights, width, .. } = self.model;
        let parts = Vec::from_iter(names.iter().map(|name| self.full(name)).zip(widths.iter().copied()));
        if self.has(whole) {
            return weights.split(&self.full(whole), *width, &parts);
        }
        parts.iter().map(|(name, outputs)| weights.projection(name, *width, *outputs)).collect()
    }
}
