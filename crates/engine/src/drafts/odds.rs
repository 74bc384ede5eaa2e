//! How often guesses of one kind have been right of late.

/// The share of its weight that a guess keeps with each later one.
const FADING: f32 = 0.95;
/// For how many guesses the first belief counts.
const PRIOR_WEIGHT: f32 = 4.0;

#[derive(Clone, Copy)]
pub struct Odds {
    hits: f32,
    guesses: f32,
}

impl Odds {
    pub fn new(prior: f32) -> Self {
        Self { hits: prior * PRIOR_WEIGHT, guesses: PRIOR_WEIGHT }
    }

    pub fn record(&mut self, is_hit: bool) {
        *self = Self { hits: self.hits * FADING + f32::from(is_hit), guesses: self.guesses * FADING + 1.0 };
    }

    /// That the next guess is right. No run of hits makes it certain.
    pub fn chance(self) -> f32 {
        (self.hits / self.guesses).min(0.97)
    }
}
