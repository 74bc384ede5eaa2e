//! Chooses a token from logits: the bias, then stages that rescore or narrow the candidates, then a draw.
//!
//! The stages mean what llama.cpp's do. Each is linear in the vocabulary and in the history.

mod candidates;
mod dry;
mod filters;
mod mirostat;
mod penalties;
pub mod select;
mod settings;
mod softmax;
mod stage;
mod temperature;
#[cfg(test)]
mod tests;

use chaski_graph::Token;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use self::candidates::{Candidates, Memory};
pub use self::dry::{Breakers, Dry};
pub use self::mirostat::{Mirostat, MirostatVersion};
use self::select::Candidate;
pub use self::settings::Sampling;
use self::softmax::Softmax;
pub use self::stage::Stage;

/// The distribution that a token was drawn from, after every stage.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Probabilities {
    /// The probability of the drawn token.
    pub chosen: f32,
    /// The likeliest tokens with theirs, best first. None has probability zero.
    pub top: Vec<(Token, f32)>,
}

/// One request's settings and random stream, with its working memory.
pub struct Sampler {
    settings: Sampling,
    plan: Vec<Stage>,
    random: Pcg64,
    /// Mirostat's mu: the most surprise, in bits, that the next token may bring.
    surprise_limit: f32,
    memory: Memory,
    drawn: Option<Candidate>,
}

impl Sampler {
    /// A sampler for settings that passed [`Sampling::check`].
    pub fn new(settings: Sampling) -> Self {
        Self {
            plan: stage::plan(&settings),
            random: Pcg64::seed_from_u64(settings.seed),
            surprise_limit: settings.mirostat.first_limit(),
            memory: Memory::default(),
            drawn: None,
            settings,
        }
    }

    /// A copy that goes on from here with the same random numbers.
    pub(crate) fn fork(&self) -> Self {
        Self { random: self.random.clone(), surprise_limit: self.surprise_limit, ..Self::new(self.settings.clone()) }
    }

    /// How many of the highest logits decide a draw, if the others can play no part in it.
    pub fn logits_needed(&self) -> Option<usize> {
        let count = match self.plan.first()? {
            Stage::TopK => self.settings.top_k,
            Stage::Temperature if self.settings.is_greedy() => 1,
            _ => return None,
        };
        // Each token that a bias lowers lets one other in.
        let biases = &self.settings.logit_bias;
        biases.iter().all(|&(_, bias)| bias <= 0.0).then(|| count.saturating_add(biases.len()))
    }

    /// The token that follows `history`, unless none is possible. It changes `logits`.
    /// A token at minus infinity or NaN is never chosen.
    pub fn sample(&mut self, logits: &mut [f32], history: &[Token]) -> Option<Token> {
        let Self { settings, plan, random, surprise_limit, memory, drawn } = self;
        settings.logit_bias.iter().for_each(|&(token, bias)| logits[token as usize] += bias);
        let mut candidates = Candidates::new(logits, memory);
        for stage in plan {
            stage.apply(&mut candidates, settings, history, random);
        }
        settings.mirostat.narrow(&mut candidates, settings.temperature, *surprise_limit);
        let softmax = Softmax::of(candidates.list());
        *drawn = softmax.draw(candidates.list(), random.random());
        let drawn = (*drawn)?;
        *surprise_limit = settings.mirostat.next_limit(*surprise_limit, softmax.probability(&drawn));
        Some(drawn.token)
    }

    /// The distribution of the last draw, with its `count` likeliest tokens. It is empty if nothing was drawn.
    pub fn probabilities(&mut self, count: usize) -> Probabilities {
        let Some(drawn) = self.drawn else { return Probabilities::default() };
        let softmax = Softmax::of(&self.memory.list);
        let top = self.memory.best(count).iter().map(|best| (best.token, softmax.probability(best) as f32));
        Probabilities {
            chosen: softmax.probability(&drawn) as f32,
            top: top.take_while(|&(_, probability)| probability > 0.0).collect(),
        }
    }
}
