//! A draft model that the plan leaves out is tried now and then, in case it would pay. This says how often.

use std::iter::repeat_n;

use super::costs::Costs;
use super::odds::Odds;
use super::plan::Offer;
use super::track::{MODEL_PRIOR, Track};

/// The model has a turn in this many replies before it can count as not paying.
const PROBATION: usize = 16;
/// The share of the time that trials take, once it does.
const TIME_SHARE: f32 = 0.02;
/// What can be saved up for them, in the unit of [`Costs`].
const MAX_CREDIT: f32 = 128.0;
/// How far the credit may be overdrawn for the first trial after a short prompt, which tells the most for the least.
const OVERDRAFT: f32 = 512.0;
const SHORT_PROMPT: usize = 128;

pub struct Trials {
    /// The model's, over all replies.
    pub odds: Odds,
    /// The replies in which it has had a turn.
    replies: usize,
    /// Whether it has been measured not to pay. Only then do trials need credit.
    is_rationed: bool,
    credit: f32,
}

impl Trials {
    pub fn new() -> Self {
        Self { odds: Odds::new(MODEL_PRIOR), replies: 0, is_rationed: false, credit: MAX_CREDIT }
    }

    /// Judges by all that is known whether drafts of up to `max_len` tokens would speed up a reply.
    pub fn review(&mut self, costs: &Costs, max_len: usize) {
        let offer = || Offer::new(repeat_n(self.odds.chance(), max_len), true, 0);
        self.is_rationed = self.replies >= PROBATION && offer().rate(costs, 0) <= Offer::default().rate(costs, 0);
    }

    /// One that has begun may always finish, or what the model has read for it would be wasted.
    pub fn allow(&self, track: &Track) -> bool {
        let may_overdraw = !track.is_tried && track.shadow.lag() <= SHORT_PROMPT;
        !self.is_rationed || track.is_catching_up || self.credit > if may_overdraw { -OVERDRAFT } else { 0.0 }
    }

    /// Notes that the model has worked on a reply, in a trial or not.
    pub fn note_turn(&mut self, track: &mut Track) {
        self.replies += usize::from(!std::mem::replace(&mut track.is_tried, true));
        track.is_catching_up = track.shadow.lag() > 0;
    }

    /// For a step of this cost.
    pub fn earn(&mut self, cost: f32) {
        self.credit = (self.credit + TIME_SHARE * cost).min(MAX_CREDIT);
    }

    /// For a trial of this cost.
    pub fn spend(&mut self, cost: f32) {
        if self.is_rationed {
            self.credit -= cost;
        }
    }
}
