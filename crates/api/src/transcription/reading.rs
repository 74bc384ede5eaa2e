//! One attempt at a window: the tokens that the model gave, and the segments that they mark.

use std::ops::Range;

use chaski_engine::Logprobs;
use chaski_text::Token;

use super::Transcriber;
use super::sound::{SECOND, Sound};

/// OpenAI's limit for the mean log-probability of a text that the model is sure enough of.
const UNSURE: f32 = -1.0;
/// And for the probability of no speech, past which an unsure text is an invention.
const NO_SPEECH: f32 = 0.6;
/// Inventions are stock phrases. A longer text is kept, since the model also takes unusual voices for no speech.
const LONGEST_INVENTION: usize = 12;
/// How far off a timestamp may be.
const LEEWAY: usize = SECOND / 2;

#[derive(Default)]
pub struct Reading {
    /// Without the end token.
    pub tokens: Vec<Token>,
    pub temperature: f32,
    /// Whether the model ended it before the context did.
    pub has_ended: bool,
    /// The probability of no speech, once it is known.
    pub no_speech: Option<f32>,
    logprob_sum: f32,
}

/// A segment.
pub struct Span {
    /// Of the recording.
    pub frames: Range<usize>,
    /// Of the reading, timestamps included.
    pub tokens: Range<usize>,
}

/// What a reading adds to the transcript.
pub struct Outcome {
    pub spans: Vec<Span>,
    /// The frame at which the next window starts.
    pub next: usize,
}

impl Reading {
    pub fn at(temperature: f32) -> Self {
        Self { temperature, ..Self::default() }
    }

    /// Takes the odds of the tokens after the start token, of which only the first tell whether there is speech.
    pub fn weigh(&mut self, logprobs: &Logprobs, model: &Transcriber) {
        let no_speech = logprobs.top.iter().find(|(token, _)| *token == model.no_speech);
        self.no_speech.get_or_insert(no_speech.map_or(0.0, |(_, logprob)| logprob.exp()));
    }

    pub fn push(&mut self, token: Token, logprobs: &Logprobs, model: &Transcriber) {
        self.weigh(logprobs, model);
        self.logprob_sum += logprobs.chosen;
        self.has_ended = token == model.end;
        self.tokens.extend((!self.has_ended).then_some(token));
    }

    pub fn mean_logprob(&self) -> f32 {
        self.logprob_sum / (self.tokens.len() + usize::from(self.has_ended)) as f32
    }

    pub fn is_sure(&self) -> bool {
        self.mean_logprob() > UNSURE
    }

    pub fn is_invented(&self) -> bool {
        self.no_speech > Some(NO_SPEECH) && !self.is_sure() && self.tokens.len() <= LONGEST_INVENTION
    }

    /// Whether it has text, and no timestamp after its opening one.
    pub fn is_one_open_segment(&self, first_timestamp: Token) -> bool {
        self.tokens.len() > 1 && self.tokens[1..].iter().all(|&token| token < first_timestamp)
    }

    /// Cuts between each two timestamps in a row, as transformers does. Unless the last segment is closed, it is left
    /// to the next window.
    pub fn split(&self, window: Range<usize>, first_timestamp: Token) -> Outcome {
        let len = self.tokens.len();
        let time = |index: usize| {
            let offset = 2 * self.tokens[index].checked_sub(first_timestamp)? as usize;
            Some(window.end.min(window.start + offset))
        };
        let mut cuts = Vec::from_iter((1..len).filter(|&index| time(index - 1).and(time(index)).is_some()));
        if cuts.is_empty() {
            let end = (0..len).rev().find_map(time).filter(|&end| end > window.start).unwrap_or(window.end);
            return Outcome { spans: vec![Span { frames: window.start..end, tokens: 0..len }], next: window.end };
        }
        let is_closed = time(len - 1).is_some() && time(len - 2).is_none();
        cuts.extend(is_closed.then_some(len));
        let span = |(&start, &end): (&usize, &usize)| Span {
            frames: time(start).unwrap_or(window.start)..time(end - 1).unwrap_or(window.end),
            tokens: start..end,
        };
        let spans = Vec::from_iter([0].iter().chain(&cuts).zip(&cuts).map(span));
        let next = if is_closed { window.end } else { spans[spans.len() - 1].frames.end };
        Outcome { spans, next }
    }
}

impl Outcome {
    /// Leaves to the next window whatever follows speech that the segments pass over, and a last segment that the
    /// window's end may have cut short. A timestamp just after the start of a phrase is taken to mean that start.
    pub fn stop_before_losses(&mut self, sound: &Sound, window: Range<usize>) {
        // A window that is short ends in a pause, or with the recording.
        let (goes_on, count) = (window.end < sound.len() && window == sound.window(window.start), self.spans.len());
        let edge = window.end.saturating_sub(LEEWAY)..sound.len().min(window.end + LEEWAY);
        let is_cut = |span: &Span| {
            goes_on && span.frames.end > edge.start && sound.may_have_speech(edge.clone(), window.clone())
        };
        let is_before_loss = |index: usize| {
            let resumption = match self.spans.get(index + 1) {
                Some(span) if index + 2 == count && self.next == window.end && is_cut(span) => return true,
                Some(span) => span.frames.start.saturating_sub(LEEWAY),
                None => self.next,
            };
            sound.may_have_speech(self.spans[index].frames.end + LEEWAY..resumption.min(window.end), window.clone())
        };
        let last = (0..count).find(|&index| is_before_loss(index));
        if let Some(last) = last {
            self.spans.truncate(last + 1);
            self.next = self.spans[last].frames.end;
        }
        if let Some(Span { frames, .. }) = self.spans.last_mut().filter(|_| self.next < window.end) {
            self.next = sound.start_of_speech(self.next, window);
            frames.end = frames.end.min(self.next);
        }
    }
}
