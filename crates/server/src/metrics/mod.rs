//! Counts what the engine has done.

mod latency;
mod text;

use std::time::Duration;

use chaski_engine::{Event, Occupancy, Work};

pub use self::latency::{Latencies, Stopwatch};

#[derive(Clone, Default)]
pub struct Metrics {
    pub occupancy: Occupancy,
    /// The tasks that are on their way to the engine, which takes them only between steps.
    pub arriving: usize,
    pub refused: u64,
    pub latencies: Latencies,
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
    /// Moves a task from the queue, until the engine tells its occupancy again.
    pub fn note_start(&mut self) {
        if let Some(waiting) = self.occupancy.waiting.checked_sub(1) {
            (self.occupancy.waiting, self.occupancy.running) = (waiting, self.occupancy.running + 1);
        }
    }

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
}
