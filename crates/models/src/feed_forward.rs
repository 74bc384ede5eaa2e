//! Gated feed-forward networks: one for all rows, or a mixture of experts.

use chaski_graph::{Activation, Builder, Experts, Groups, Routing, Scoring, Stack, Unary, Value};

use crate::layer::Layer;
use crate::projection::{Project, Projection};
use crate::stack::part_of;
use crate::{Error, Result};

pub const ROUTER: &str = "ffn_gate_inp";
pub const EXPERT_COUNT: &str = "expert_count";

/// What becomes of the chosen experts' scores in a file that does not say.
#[derive(Clone, Copy, PartialEq)]
pub enum Scores {
    /// They are divided by their sum.
    Normalized,
    Raw,
}

/// A layer's experts, and how rows choose among them.
pub struct Mixture {
    pub routing: Routing,
    pub experts: Experts,
}

impl Mixture {
    /// What the experts that `logits` choose make of `x`.
    pub fn apply(self, g: &Builder, x: Value, logits: Value) -> Value {
        g.experts(x, g.route(logits, self.routing), self.experts)
    }
}

impl Layer<'_, '_> {
    /// SwiGLU: the layer's routed experts and its shared one, or else its one network.
    pub fn feed_forward(&self, g: &Builder, x: Value, scores: Scores) -> Result<Value> {
        if !self.has(ROUTER) {
            return self.dense(g, x, Activation::Silu);
        }
        let routed = self.mixture(Activation::Silu, scores)?.apply(g, x, g.project(x, self.router()?));
        Ok(if self.has("ffn_down_shexp") { g.add(routed, self.shared_expert(g, x)?) } else { routed })
    }

    pub fn dense(&self, g: &Builder, x: Value, activation: Activation) -> Result<Value> {
        Ok(gated(g, x, self.gate_and_up()?, activation, self.down()?))
    }

    /// The projection to a logit for each expert.
    pub fn router(&self) -> Result<Projection> {
        self.projection(ROUTER, self.model.width, self.size(EXPERT_COUNT)?)
    }

    pub fn mixture(&self, activation: Activation, scores: Scores) -> Result<Mixture> {
        let (count, width) = (self.size(EXPERT_COUNT)?, self.model.width);
        // Families differ in the key for this, and some files have none.
        let down = if self.has("ffn_down.0") { "ffn_down.0.weight" } else { "ffn_down_exps.weight" };
        let hidden = self.model.weights.width(&self.full(down))?.max(1);
        let down = self.expert_stack("ffn_down", count, hidden, width)?;
        let ([gate, up], [gate_name, up_name]) = if self.has("ffn_gate_up_exps") {
            let both = self.expert_stack("ffn_gate_up", count, width, 2 * hidden)?;
            ([0..hidden, hidden..2 * hidden].map(|rows| part_of(&both, rows)), ["ffn_gate_up"; 2])
        } else {
            let stack = |name| self.expert_stack(name, count, width, hidden);
            ([stack("ffn_gate")?, stack("ffn_up")?], ["ffn_gate", "ffn_up"])
        };

        let mut routing = self.routing(count, scores)?;
        let scales = |name: &str| self.model.weights.scales(&self.full(&format!("{name}_exps")), count);
        let [gate_scales, up_scales, down_scales] = [scales(gate_name)?, scales(up_name)?, scales("ffn_down")?];
        let has_scales = [&gate_scales, &up_scales, &down_scales].iter().any(|scales| scales.is_some());
        if has_scales && [&gate, &up, &down].iter().any(|stack| stack.bias.is_some()) {
            return Err(Error::Unsupported("a file whose experts have both scales and biases".to_owned()));
        }
        // An expert is linear in these two, so their scales can go with its weight.
        for scales in [up_scales, down_scales].into_iter().flatten() {
            routing.factors.iter_mut().zip(scales).for_each(|(factor, scale)| *factor *= scale);
        }
        Ok(Mixture { routing, experts: Experts { gate, up, down, activation, limit: None, gate_scales } })
    }

    /// The expert that every row has, weighted by a gate if the file has one.
    fn shared_expert(&self, g: &Builder, x: Value) -> Result<Value> {
        const GATE: &str = "ffn_gate_inp_shexp";
        let (width, hidden) = (self.model.width, self.model.weights.width(&self.full("ffn_down_shexp.weight"))?.max(1));
        let inward = |name| self.projection(name, width, hidden);
        let down = self.projection("ffn_down_shexp", hidden, width)?;
        let y = gated(g, x, [inward("ffn_gate_shexp")?, inward("ffn_up_shexp")?], Activation::Silu, down);
        if !self.has(GATE) {
            return Ok(y);
        }
        Ok(g.mul(y, g.unary(g.project(x, self.projection(GATE, width, 1)?), Unary::Sigmoid)))
    }

    /// A tensor has vouched for `count`.
    fn routing(&self, count: usize, scores: Scores) -> Result<Routing> {
        const CHOSEN: &str = "expert_used_count";
        const SCORING: &str = "expert_gating_func";
        let settings = &self.model.settings;
        let bias = self.model.weights.optional_vector(&self.full("exp_probs_b.bias"), count)?;
        let number = settings.optional::<usize>(SCORING)?.unwrap_or(0);
        settings.require(SCORING, number <= 3, "1 (softmax), 2 (sigmoid) or 3 (softmax of the chosen)")?;
        // Some files do not say, and a bias comes only with the sigmoid.
        let scoring = if number == 2 || number == 0 && bias.is_some() { Scoring::Sigmoid } else { Scoring::Softmax };
        let (chosen, groups) = (self.size(CHOSEN)?, self.groups(count, scoring)?);
        let open = groups.map_or(count, |groups| count / groups.count * groups.chosen);
        settings.require(
            CHOSEN,
            chosen <= open,
            &format!("at most the {open} experts that a token can choose from"),
        )?;
        Ok(Routing {
            chosen,
            scoring,
            bias,
            groups,
            normalizes: number == 3
                || settings.optional("expert_weights_norm")?.unwrap_or(scores == Scores::Normalized),
            factors: vec![settings.enabled("expert_weights_scale")?.unwrap_or(1.0); count],
        })
    }

    fn groups(&self, experts: usize, scoring: Scoring) -> Result<Option<Groups>> {
        const COUNT: &str = "expert_group_count";
        const CHOSEN: &str = "expert_group_used_count";
        let settings = &self.model.settings;
        let count = settings.optional_size(COUNT)?.unwrap_or(1);
        let chosen = settings.optional_size(CHOSEN)?.unwrap_or(count);
        settings.require(COUNT, experts.is_multiple_of(count), "a divisor of the number of experts")?;
        settings.require(CHOSEN, chosen <= count, "at most the number of groups")?;
        // DeepSeek V2 judges a group by its best expert, and V3, which brought the sigmoid, by its best two.
        let judged_by = if scoring == Scoring::Sigmoid { 2.min(experts / count) } else { 1 };
        Ok((chosen < count).then_some(Groups { count, chosen, judged_by }))
    }

    fn expert_stack(&self, name: &str, count: usize, inputs: usize, outputs: usize) -> Result<Stack> {
        if self.has(&format!("{name}.0")) {
            return self.model.weights.stack_of_parts(&self.full(name), count, inputs, outputs);
        }
        self.model.weights.stack(&self.full(&format!("{name}_exps")), count, inputs, outputs)
    }
}

fn gated(g: &Builder, x: Value, inward: [Projection; 2], activation: Activation, down: Projection) -> Value {
    let [gate, up] = inward.map(|projection| g.project(x, projection));
    g.project(g.glu(gate, up, activation), down)
}
