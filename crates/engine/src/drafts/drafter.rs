//! Gives the replies of a step their drafts.

use std::time::Duration;

use chaski_graph::Result;

use super::Drafting;
use super::costs::Costs;
use super::model::{Model, Order};
use super::ngrams::Ngrams;
use super::plan::{Offer, plan};
use super::track::Track;
use super::trials::Trials;
use crate::Limits;
use crate::engine::ROWS_BESIDE_REPLIES;
use crate::job::Job;

const TRIAL_LEN: usize = 3;

pub struct Drafter {
    has_ngrams: bool,
    model: Option<Model>,
    max_len: usize,
    min_len: usize,
    /// The main model's.
    limits: Limits,
    costs: Costs,
    trials: Trials,
}

impl Drafter {
    pub fn new(Drafting { ngrams, model, max_len, min_len, min_probability }: Drafting, limits: Limits) -> Self {
        let costs = Costs::new(model.as_ref().map_or(1.0, |model| model.relative_size));
        let model = model.and_then(|model| Model::new(model, limits.vocab_size, min_probability));
        let max_len = max_len.min(ROWS_BESIDE_REPLIES);
        Self { has_ngrams: ngrams, model, max_len, min_len: min_len.min(max_len), limits, costs, trials: Trials::new() }
    }

    /// Notes how long a step of nothing but replies and their drafts took.
    pub fn time_step(&mut self, rows: usize, time: Duration) {
        self.costs.time_step(rows, time);
        self.trials.earn(self.costs.step(rows));
    }

    /// Forgets a job that stops running.
    pub fn release(&mut self, job: &mut Job) {
        let track = job.track.take();
        if let (Some(model), Some(mut track)) = (&mut self.model, track) {
            model.release(&mut track.shadow);
        }
    }

    /// Gives drafts to those of `replies` for which that pays, or is asked for. They are all that the step has.
    pub async fn draft(&mut self, replies: &mut [&mut Job], clock: &mut (dyn Fn() -> Duration + Send)) {
        let room = self.limits.batch_len.saturating_sub(replies.len()).min(ROWS_BESIDE_REPLIES);
        let (offers, model_rooms): (Vec<_>, Vec<_>) = replies.iter_mut().map(|job| self.offer(job)).unzip();
        let lens = plan(&offers, &self.costs, room, self.min_len).lens;
        let (mut model_lens, mut room) = (vec![0; replies.len()], room - lens.iter().sum::<usize>());
        for (index, job) in replies.iter_mut().enumerate() {
            if offers[index].needs_model() {
                job.draft.clear();
                model_lens[index] = lens[index];
            } else {
                job.draft.truncate(lens[index]);
            }
            // Whoever sets a least length wants the model to draft.
            if lens[index] == 0 && self.min_len <= model_rooms[index].min(room) {
                (model_lens[index], room) = (self.min_len, room - self.min_len);
            }
        }

        let is_trial = self.model.is_some() && model_lens.iter().all(|&len| len == 0);
        if is_trial && let Some((index, len)) = self.trial(replies, &model_rooms, room) {
            model_lens[index] = len;
        }
        match self.run_model(replies, &model_lens, is_trial, clock).await {
            Ok(cost) if is_trial => self.trials.spend(cost),
            Ok(_) => {}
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
        track.follow(tokens, &mut self.trials.odds);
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
    fn trial(&mut self, replies: &[&mut Job], model_rooms: &[usize], room: usize) -> Option<(usize, usize)> {
        let rate = |tokens: f32, rows| tokens / self.costs.step(rows);
        let count = replies.len();
        if rate(count as f32 + 0.8, count + 1) <= rate(count as f32, count) {
            return None;
        }
        self.trials.review(&self.costs, self.max_len);
        let lens = model_rooms.iter().map(|model_room| TRIAL_LEN.max(self.min_len).min(*model_room).min(room));
        let is_due = |job: &Job| {
            job.draft.is_empty()
                && job.track.as_ref().is_some_and(|track| track.is_due_for_trial() && self.trials.allow(track))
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
        // As with a prompt, the model reads in small slices only for the sake of other replies.
        let rows = if replies.len() > 1 { ROWS_BESIDE_REPLIES } else { ROWS_BESIDE_REPLIES.max(self.limits.batch_len) };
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
        let rows = self.costs.draft_rows_like(rows).max(rows);
        let cost = model.draft(orders, rows, &mut self.costs, clock).await?;

        for (job, _) in replies.iter_mut().zip(lens).filter(|(_, len)| **len > 0) {
            let Some(track) = &mut job.track else { continue };
            self.trials.note_turn(track);
            if track.is_catching_up {
                continue;
            }
            if job.draft.len() < self.min_len.max(1) {
                job.draft.clear();
                track.record_waste(&mut self.trials.odds);
            }
            track.await_verdict(&job.draft, job.content.len(), is_trial);
        }
        Ok(cost)
    }
}
