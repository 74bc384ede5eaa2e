//! The stages, and which of them need to run.

use chaski_graph::Token;
use rand::RngExt;
use rand_pcg::Pcg64;

use super::candidates::Candidates;
use super::{MirostatVersion, Sampling, filters, penalties, temperature};

/// One step between the logit bias and the draw.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields of `Sampling` document them")]
pub enum Stage {
    Penalties,
    Dry,
    TopNSigma,
    TopK,
    TypicalP,
    TopP,
    MinP,
    Xtc,
    Temperature,
}

impl Stage {
    /// Every stage, in llama.cpp's default order.
    pub const ALL: [Self; 9] = {
        use Stage::*;
        [Penalties, Dry, TopNSigma, TopK, TypicalP, TopP, MinP, Xtc, Temperature]
    };

    pub(super) fn apply(self, candidates: &mut Candidates, settings: &Sampling, history: &[Token], random: &mut Pcg64) {
        match self {
            Self::Penalties => penalties::apply(candidates, settings, history),
            Self::Dry => settings.dry.apply(candidates, history),
            Self::TopNSigma => filters::top_n_sigma(candidates, settings.top_n_sigma),
            Self::TopK => candidates.keep_best(settings.top_k),
            Self::TypicalP => filters::typical_p(candidates, settings.typical_p, settings.min_keep),
            Self::TopP => filters::top_p(candidates, settings.top_p, settings.min_keep),
            Self::MinP => filters::min_p(candidates, settings.min_p, settings.min_keep),
            Self::Xtc if random.random::<f32>() >= settings.xtc_probability => {}
            Self::Xtc => filters::xtc(candidates, settings.xtc_threshold, settings.min_keep),
            Self::Temperature if settings.dynatemp_range > 0.0 => temperature::dynamic(candidates, settings),
            Self::Temperature => temperature::fixed(candidates, settings.temperature),
        }
    }

    fn is_on(self, settings: &Sampling) -> bool {
        match self {
            Self::Penalties => {
                (settings.repeat_penalty, settings.presence_penalty, settings.frequency_penalty) != (1.0, 0.0, 0.0)
            }
            Self::Dry => settings.dry.multiplier != 0.0,
            Self::TopNSigma => settings.top_n_sigma > 0.0,
            Self::TopK => settings.top_k > 0,
            Self::TypicalP => settings.typical_p < 1.0,
            Self::TopP => settings.top_p < 1.0,
            Self::MinP => settings.min_p > 0.0,
            Self::Xtc => settings.xtc_probability > 0.0 && settings.xtc_threshold <= 0.5,
            Self::Temperature => true,
        }
    }

    fn leaves_the_best_on_top(self) -> bool {
        matches!(self, Self::TopNSigma | Self::TopK | Self::TopP | Self::MinP)
    }
}

/// The stages that can change a draw, in order.
pub fn plan(settings: &Sampling) -> Vec<Stage> {
    let mut plan = Vec::new();
    if settings.mirostat.version == MirostatVersion::Off {
        for &stage in settings.stages.iter().filter(|stage| stage.is_on(settings)) {
            // Taking the best token is one pass over the logits, and needs no filter before it.
            if stage == Stage::Temperature && settings.is_greedy() {
                while plan.pop_if(|earlier: &mut Stage| earlier.leaves_the_best_on_top()).is_some() {}
            }
            plan.push(stage);
        }
    }
    plan
}
