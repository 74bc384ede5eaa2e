//! Gives the replies of a step their drafts.

use std::time::Duration;

use chaski_graph::Result;

use super::Drafting;
use super::costs::Costs;
use super::model::{Model, Order};
use super::ngrams::Ngrams;
use super::plan::{Offer, plan};
use super::track::Track;
use crate::Limits;
use crate::engine::ROWS_BESIDE_REPLIES;
use crate::job::Job;

/// A draft model that does not pay is tried now and then, in case that has changed. Trials take this share of the time.
const TRIAL_SHARE: f32 = 0.02;
/// What can be saved up for trials, in the unit of [`Costs`].
const MAX_CREDIT: f32 = 128.0;
/// How far the credit may be overdrawn for the first trial after a short prompt, which tells the most for the least.
const OVERDRAFT: f32 = 512.0;
const SHORT_PROMPT: usize = 128;
const TRIAL_LEN: usize = 3;

pub struct Drafter {
    has_ngrams: bool,
    model: Option<Model>,
    max_len: usize,
    min_len: usize,
    /// The main model's.
    limits: Limits,
    costs: Costs,
    /// What trials may yet cost.
    credit: f32,
}

impl Drafter {
    pub fn new(Drafting { ngrams, model, max_len, min_len, min_probability }: Drafting, limits: Limits) -> Self {
        let costs = Costs::new(model.as_ref().map_or(1.0, |model| model.relative_size));
        let model = model.and_then(|model| Model::new(model, limits.vocab_size, min_probability));
        let max_len = max_len.min(ROWS_BESIDE_REPLIES);
        Self { has_ngrams: ngrams, model, max_len, min_len: min_len.min(max_len), limits, costs, credit: MAX_CREDIT }
    }

    /// Notes how long a step of nothing but replies and their drafts took.
    pub fn time_step(&mut self, rows: usize, time: Duration) {
        self.costs.time_step(rows, time);
        self.credit = (self.credit + TRIAL_SHARE * self.costs.step(rows)).min(MAX_CREDIT);
    }

    /// Forgets a job that stops running.
    pub fn release(&mut self, job: &mut Job) {
        if let Some((model, mut track)) = self.model.as_mut().zip(job.track.take()) {
            model.release(&mut track.shadow);
        }
    }

    /// Gives drafts to those of `replies` for which that pays. They are all that the step has.
    pub async fn draft(&mut self, replies: &mut [&mut Job], clock: &mut (dyn Fn() -> Duration + Send)) {
        let room = self.limits.batch_len.saturating_sub(replies.len()).min(ROWS_BESIDE_REPLIES);
        let (offers, model_rooms): (Vec<_>, Vec<_>) = replies.iter_mut().map(|job| self.offer(job)).unzip();
        let lens = plan(&offers, &self.costs, room, self.min_len).lens;
        let mut model_lens = vec![0; replies.len()];
        for (index, job) in replies.iter_mut().enumerate() {
            if offers[index].needs_model() {
                job.draft.clear();
                model_lens[index] = lens[index];
            } else {
                job.draft.truncate(lens[index]);
            }
        }

        let is_trial = model_lens.iter().all(|&len| len == 0);
        if is_trial && let Some((index, len)) = self.trial(replies, &model_rooms, room - lens.iter().sum::<usize>()) {
            model_lens[index] = len;
        }
        match self.run_model(replies, &model_lens, is_trial, clock).await {
            Ok(cost) => self.credit -= if is_trial { cost } else { 0.0 },
            Err(error) => {
                tracing::warn!("the draft model has failed, and replies go on without it: {error}");
                self.model = None;
            }
        }
        replies.iter_mut().for_each(|job| job.end_draft_before_stop());
    }

    /// The better of what n-grams and the model can do for a job, and the longest draft that the model could make. The
    /// job's draft is then that of the n-grams.
    fn offer(&mut self, job: &mut Job) -> (Offer, usize) {
        let max_len = self.max_len.min(job.draft_room(self.limits.context_len));
        if max_len < self.min_len.max(1) {
            return Default::default();
        }
        let Job { track, content, draft, .. } = job;
        let tokens = &content.tokens;
        let track = track.get_or_insert_with(|| Track::new(self.has_ngrams.then(|| Ngrams::new(tokens))).into());
        track.follow(tokens);
        let guesses = track.ngrams.iter().flat_map(|ngrams| ngrams.guesses(tokens)).take(max_len);
        let chances = guesses.map(|(token, chance)| {
            draft.push(token);
            chance
        });
        let by_ngrams = Offer::new(chances, false, self.min_len);

        let Some(model) = &mut self.model else { return (by_ngrams, 0) };
        let model_room = model.follow(&mut track.shadow, content).min(max_len);
        let by_model = track.model_offer(model_room, self.min_len);
        let [ngram_rate, model_rate] = [&by_ngrams, &by_model].map(|offer| offer.rate(&self.costs, self.min_len));
        (if model_rate > ngram_rate { by_model } else { by_ngrams }, model_room)
    }

    /// The reply to try the model on and the length to try, unless the step is too full for even a sure token to pay.
    fn trial(&self, replies: &[&mut Job], model_rooms: &[usize], room: usize) -> Option<(usize, usize)> {
        let rate = |tokens: f32, rows| tokens / self.costs.step(rows);
        let count = replies.len();
        if rate(count as f32 + 0.8, count + 1) <= rate(count as f32, count) {
            return None;
        }
        let lens = model_rooms.iter().map(|model_room| TRIAL_LEN.max(self.min_len).min(*model_room).min(room));
        let can_afford = |track: &Track| {
            let may_overdraw = !track.is_tried && track.shadow.lag() <= SHORT_PROMPT;
            self.credit > if may_overdraw { -OVERDRAFT } else { 0.0 }
        };
        let is_due = |job: &Job| {
            job.draft.is_empty()
                && job.track.as_ref().is_some_and(|track| track.is_due_for_trial() && can_afford(track))
        };
        lens.enumerate().find(|&(index, len)| len >= self.min_len.max(1) && is_due(replies[index]))
    }

    /// Has the model draft up to `lens` tokens, and returns the cost.
    async fn run_model(
        &mut self,
        replies: &mut [&mut Job],
        lens: &[usize],
        is_trial: bool,
        clock: &mut (dyn Fn() -> Duration + Send),
    ) -> Result<f32> {
        let Some(model) = &mut self.model else { return Ok(0.0) };
        let mut orders = Vec::new();
        for (job, &len) in replies.iter_mut().zip(lens).filter(|(_, len)| **len > 0) {
            if let (Some(sampler), Some(track)) = (job.fork_sampler(), &mut job.track)
                && model.make_room(&mut track.shadow, len)?
            {
                // The nearest goes first, so that a long prompt keeps no other reply from its draft.
                let place = orders.partition_point(|order: &Order| order.shadow.lag() <= track.shadow.lag());
                orders.insert(place, Order { shadow: &mut track.shadow, len, sampler, draft: &mut job.draft });
            }
        }
        let rows = self.costs.draft_rows_like(ROWS_BESIDE_REPLIES).max(ROWS_BESIDE_REPLIES);
        let cost = model.draft(orders, rows, &mut self.costs, clock).await?;

        for (job, _) in replies.iter_mut().zip(lens).filter(|(_, len)| **len > 0) {
            let Some(track) = job.track.as_mut().filter(|track| track.shadow.lag() == 0) else { continue };
            if job.draft.len() < self.min_len.max(1) {
                job.draft.clear();
                track.record_waste();
            }
            track.await_verdict(&job.draft, job.content.len(), is_trial);
        }
        Ok(cost)
    }
}
