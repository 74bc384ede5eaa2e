//! What the engine has done, in Prometheus' text format. Names that llama-server has keep its prefix, for dashboards.

use std::time::Duration;

use chaski_api::Service;
use chaski_engine::{Event, Occupancy, Work};

#[derive(Clone, Default)]
pub struct Metrics {
    pub occupancy: Occupancy,
    pub refused: u64,
    prompt_tokens: u64,
    cached_tokens: u64,
    encoded_tokens: u64,
    generated_tokens: u64,
    drafts: u64,
    drafted_tokens: u64,
    accepted_tokens: u64,
    prompt_seconds: f64,
    reply_seconds: f64,
    steps: u64,
    tasks_in_steps: u64,
    longest: usize,
}

impl Metrics {
    /// A step's time is shared out by rows. Without any, it went into encoding or restoring a prompt, or into saving pages.
    pub fn add_step<'a>(&mut self, work: Work, time: Duration, events: impl Iterator<Item = &'a Event>) {
        let row_seconds = time.as_secs_f64() / (work.prompt_rows + work.reply_rows).max(1) as f64;
        self.prompt_tokens += work.prompt_rows as u64;
        self.encoded_tokens += work.encoded_rows as u64;
        let is_for_prompt = work.tasks == 0 && (work.has_encoded || work.restored_rows > 0);
        self.prompt_seconds += if is_for_prompt { 1.0 } else { work.prompt_rows as f64 } * row_seconds;
        self.reply_seconds += work.reply_rows as f64 * row_seconds;
        self.steps += u64::from(work.tasks > 0);
        self.tasks_in_steps += work.tasks as u64;
        self.longest = self.longest.max(work.longest);
        for event in events {
            match event {
                Event::Started { cached_tokens } => self.cached_tokens += *cached_tokens as u64,
                Event::Token(..) => self.generated_tokens += 1,
                Event::Drafted { drafted, accepted } => {
                    self.drafts += 1;
                    self.drafted_tokens += *drafted as u64;
                    self.accepted_tokens += *accepted as u64;
                }
                _ => {}
            }
        }
    }

    pub fn to_text(&self, service: &Service) -> String {
        let ratio = |amount: u64, per: f64| if per > 0.0 { amount as f64 / per } else { 0.0 };
        let Occupancy { running, waiting, pages_in_use, pages_committed, preemptions } = self.occupancy;
        let bytes = |pages| service.about().page_bytes.total(pages) as f64;
        let counters = [
            ("llamacpp:prompt_tokens_total", "Prompt tokens computed", self.prompt_tokens as f64),
            ("llamacpp:prompt_tokens_cached_total", "Prompt tokens found in the cache", self.cached_tokens as f64),
            ("llamacpp:prompt_seconds_total", "Time spent on prompts", self.prompt_seconds),
            ("llamacpp:tokens_predicted_total", "Tokens generated", self.generated_tokens as f64),
            ("llamacpp:tokens_predicted_seconds_total", "Time spent on replies", self.reply_seconds),
            ("llamacpp:n_decode_total", "Steps of the engine", self.steps as f64),
            ("llamacpp:n_tokens_max", "Tokens in the longest sequence so far", self.longest as f64),
            ("llamacpp:spec_decode_num_drafts_total", "Drafts checked", self.drafts as f64),
            ("llamacpp:spec_decode_num_draft_tokens_total", "Tokens in drafts", self.drafted_tokens as f64),
            ("llamacpp:spec_decode_num_accepted_tokens_total", "Drafted tokens kept", self.accepted_tokens as f64),
            ("chaski:media_tokens_encoded_total", "Tokens that an encoder made of media", self.encoded_tokens as f64),
            ("chaski:preemptions_total", "Times that a sequence gave its cache up for another", preemptions as f64),
            ("chaski:requests_refused_total", "Requests that found the queue full", self.refused as f64),
        ];
        let gauges = [
            (
                "llamacpp:prompt_tokens_seconds",
                "Mean prompt tokens a second",
                ratio(self.prompt_tokens, self.prompt_seconds),
            ),
            (
                "llamacpp:predicted_tokens_seconds",
                "Mean reply tokens a second",
                ratio(self.generated_tokens, self.reply_seconds),
            ),
            ("llamacpp:requests_processing", "Sequences that have their turn", running as f64),
            ("llamacpp:requests_deferred", "Sequences that wait for it", waiting as f64),
            (
                "llamacpp:n_busy_slots_per_decode",
                "Mean sequences in a step",
                ratio(self.tasks_in_steps, self.steps as f64),
            ),
            ("chaski:kv_used_bytes", "Cache that running sequences use", bytes(pages_in_use)),
            ("chaski:kv_committed_bytes", "Cache in memory, with remembered prompts", bytes(pages_committed)),
            ("chaski:kv_limit_bytes", "The most that the cache may take", bytes(service.limits().pages())),
        ];
        let lines =
            |kind| move |(name, help, value)| format!("# HELP {name} {help}.\n# TYPE {name} {kind}\n{name} {value}\n");
        counters.map(lines("counter")).concat() + &gauges.map(lines("gauge")).concat()
    }
}
