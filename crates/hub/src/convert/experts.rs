//! The experts of a layer, however a checkpoint stores them.

use chaski_gguf::Tensor;

use super::architecture::Size::Hidden;
use super::config::{Config, MAX_WIDTH};
use super::decoder::Decoder;
use super::json::Object;
use super::rope::float;
use super::{Result, views};

pub const MAX_EXPERTS: u32 = 1 << 14;

// GGUF's numbers for what turns a router's logits into scores.
pub const SOFTMAX: usize = 1;
pub const SIGMOID: usize = 2;

/// What transformers calls the gate, the up and the down projection.
pub type Names = [&'static str; 3];
pub const NAMED: Names = ["gate_proj", "up_proj", "down_proj"];
pub const NUMBERED: Names = ["w1", "w3", "w2"];

pub struct Experts {
    pub count: usize,
    /// The outputs of one expert's gate.
    pub width: usize,
    /// How many a token goes through.
    pub used: usize,
}

impl Experts {
    pub fn read(fields: &Object) -> Result<Self> {
        // The families' defaults go by the last name of each list, so any other wins.
        let size = |names: &[&str], limit| {
            let is_given = |name: &&&str| fields.fields.get(**name).is_some_and(|value| !value.is_null());
            fields.size(names.iter().find(is_given).unwrap_or(&names[names.len() - 1]), limit)
        };
        let count = size(&["n_routed_experts", "num_local_experts", "num_experts"], MAX_EXPERTS)?;
        Ok(Self {
            count,
            width: size(&["expert_intermediate_size", "moe_intermediate_size", "intermediate_size"], MAX_WIDTH)?,
            used: size(&["top_k_experts", "num_experts_per_tok"], count as u32)?,
        })
    }

    pub fn record(config: &mut Config) -> Result<()> {
        let Self { count, width, used } = Self::read(&config.fields)?;
        config.count("expert_count", count);
        config.count("expert_used_count", used);
        config.count("expert_feed_forward_length", width);
        let normalizes = config.fields.optional::<bool>("norm_topk_prob")?;
        config.keys.extend(normalizes.map(|normalizes| ("expert_weights_norm", normalizes.into())));
        let scale = config.fields.positive("routed_scaling_factor")?;
        config.keys.extend(scale.map(|scale| float("expert_weights_scale", scale)));
        Ok(())
    }

    /// The router, which `module` calls `gate`, and its `experts`.
    pub fn plan(&self, layer: &mut Decoder, module: &str, names: Names) -> Result<()> {
        layer.module(&format!("{module}.gate"), "ffn_gate_inp", &[layer.config.size(Hidden), self.count])?;
        let [gate_up, down] = self.matrices(layer, &format!("{module}.experts"), names)?;
        let [gate, up] = views::halves(&gate_up, [self.width; 2]);
        layer.add("ffn_gate_exps.weight", gate);
        layer.add("ffn_up_exps.weight", up);
        layer.add("ffn_down_exps.weight", down);
        Ok(())
    }

    /// Each expert's gate followed by its up projection, and the down projections.
    pub fn matrices(&self, layer: &mut Decoder, module: &str, [gate, up, down]: Names) -> Result<[Tensor; 2]> {
        let (hidden, module) = (layer.config.size(Hidden), layer.stored_name(module));
        let shapes = [[hidden, 2 * self.width, self.count], [self.width, hidden, self.count]];
        let joined = ["gate_up_proj", "down_proj"].map(|name| format!("{module}.{name}"));
        let weights = &mut *layer.weights;
        if !weights.contains(&joined[0]) {
            let each = |names: &[&str]| {
                let of_expert = |expert| names.iter().map(move |name| (expert, name));
                let all = (0..self.count).flat_map(of_expert);
                Vec::from_iter(all.map(|(expert, name)| format!("{module}.{expert}.{name}.weight")))
            };
            return Ok([
                weights.stacked(&each(&[gate, up]), [hidden, self.width], shapes[0])?,
                weights.stacked(&each(&[down]), [self.width, hidden], shapes[1])?,
            ]);
        }
        // Qwen3-VL has a row for each input. One of the two shapes may hide that, but never both.
        let is_turned =
            |(name, [inputs, outputs, count]): (&String, [usize; 3])| weights.shape(name) == [outputs, inputs, count];
        if joined.iter().zip(shapes).all(is_turned) {
            return Ok([weights.transposed(&joined[0], shapes[0])?, weights.transposed(&joined[1], shapes[1])?]);
        }
        Ok([weights.get(&joined[0], &shapes[0])?, weights.get(&joined[1], &shapes[1])?])
    }
}
