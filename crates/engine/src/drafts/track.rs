//! What is known of one reply, for drafting.

use std::iter::repeat_n;

use chaski_graph::Token;

use super::model::Shadow;
use super::ngrams::Ngrams;
use super::odds::Odds;
use super::plan::Offer;

/// That a draft model's token is right, until the reply shows otherwise.
pub const MODEL_PRIOR: f32 = 0.7;
/// The steps from one trial of the draft model to the next double from the first of these to the second.
const TRIAL_GAPS: [usize; 2] = [16, 256];

pub struct Track {
    pub ngrams: Option<Ngrams>,
    pub shadow: Shadow,
    /// Whether the model has had a turn.
    pub is_tried: bool,
    /// Whether its latest turn ended before it had read up to the reply's end.
    pub is_catching_up: bool,
    model_odds: Odds,
    /// The latest draft, if the model made it, and where in the reply it would stand.
    awaited: (Vec<Token>, usize),
    steps_to_trial: usize,
    trial_gap: usize,
}

impl Track {
    pub fn new(ngrams: Option<Ngrams>) -> Self {
        Self {
            ngrams,
            shadow: Shadow::default(),
            is_tried: false,
            is_catching_up: false,
            model_odds: Odds::new(MODEL_PRIOR),
            awaited: Default::default(),
            steps_to_trial: 0,
            trial_gap: TRIAL_GAPS[0],
        }
    }

    /// Learns from the tokens that the reply has got since the last step, and so do the model's `overall` odds.
    pub fn follow(&mut self, tokens: &[Token], overall: &mut Odds) {
        self.ngrams.iter_mut().for_each(|ngrams| ngrams.follow(tokens));
        self.steps_to_trial = self.steps_to_trial.saturating_sub(1);
        let (draft, start) = std::mem::take(&mut self.awaited);
        for (drafted, token) in draft.iter().zip(&tokens[start..]) {
            self.model_odds.record(drafted == token);
            overall.record(drafted == token);
            if drafted != token {
                break;
            }
        }
    }

    pub fn model_offer(&self, max_len: usize, min_len: usize) -> Offer {
        Offer::new(repeat_n(self.model_odds.chance(), max_len), true, min_len)
    }

    pub fn is_due_for_trial(&self) -> bool {
        self.steps_to_trial == 0
    }

    /// Notes what the model has drafted after `start` tokens.
    pub fn await_verdict(&mut self, draft: &[Token], start: usize, is_trial: bool) {
        self.awaited = (draft.to_vec(), start);
        if !is_trial {
            self.trial_gap = TRIAL_GAPS[0];
        }
        self.steps_to_trial = self.trial_gap;
        self.trial_gap = (2 * self.trial_gap).min(TRIAL_GAPS[1]);
    }

    /// Notes that the model has had its turn, and has made too short a draft to be checked.
    pub fn record_waste(&mut self, overall: &mut Odds) {
        self.model_odds.record(false);
        overall.record(false);
    }
}
