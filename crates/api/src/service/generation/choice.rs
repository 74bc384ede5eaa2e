//! One reply as it grows: from the engine's tokens to the text that the client may see.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use chaski_engine::{Event, FinishReason, Logprobs};
use chaski_text::reply::Parser;
use chaski_text::{Part, TextStream, Token};

use super::stops::Stops;
use crate::Language;

/// A stretch of a reply.
#[derive(Default)]
pub struct Piece {
    /// Its content.
    pub text: String,
    /// The same, with the reasoning and calls around it. Neighbours differ in kind, but for calls.
    pub parts: Vec<Part>,
    /// The tokens of a stop string have no probabilities, since those would show its text.
    pub tokens: Vec<(Token, Option<Logprobs>)>,
}

#[derive(Clone, PartialEq)]
pub enum Ending {
    EndToken,
    StopString(String),
    Limit,
}

pub struct Choice {
    pub prompt: Arc<[Token]>,
    /// How many of the prompt's tokens came from the cache, and how many are computed by now.
    pub cached: usize,
    pub computed: usize,
    /// The probabilities of the prompt's tokens after the first, if they were asked for.
    pub scores: Vec<Logprobs>,
    pub generated: usize,
    /// How many of those are reasoning.
    pub reasoned: usize,
    /// How many tokens were drafted, and how many of those were kept.
    pub drafted: usize,
    pub accepted: usize,
    pub started: Duration,
    /// When the first token came, and when the latest event did.
    pub first_token: Duration,
    pub latest: Duration,
    /// What is settled and not sent yet.
    pub unsent: Piece,
    /// The number of characters that were sent, once any piece was.
    pub sent_chars: Option<usize>,
    pub has_new_line: bool,
    pub ending: Option<Ending>,
    /// Without one, all is content.
    parser: Option<Parser>,
    /// They are looked for in the content alone.
    stops: Stops,
    decoder: TextStream,
    /// Tokens whose bytes are not all settled, each with the offsets of its bytes in the content.
    held: VecDeque<(Token, Option<Logprobs>, std::ops::Range<usize>)>,
    bytes_generated: usize,
    bytes_settled: usize,
}

impl Choice {
    pub fn new(prompt: Arc<[Token]>, stops: Stops, parser: Option<Parser>) -> Self {
        Self {
            prompt,
            cached: 0,
            computed: 0,
            scores: Vec::new(),
            generated: 0,
            reasoned: 0,
            drafted: 0,
            accepted: 0,
            started: Duration::ZERO,
            first_token: Duration::ZERO,
            latest: Duration::ZERO,
            unsent: Piece::default(),
            sent_chars: None,
            has_new_line: false,
            ending: None,
            parser,
            stops,
            decoder: TextStream::default(),
            held: VecDeque::new(),
            bytes_generated: 0,
            bytes_settled: 0,
        }
    }

    pub fn take(&mut self, event: Event, time: Duration, language: &Language) {
        self.latest = time;
        if self.generated == 0 {
            self.first_token = time;
        }
        match event {
            Event::Started { cached_tokens } => {
                (self.cached, self.computed, self.started) = (cached_tokens, cached_tokens, time);
            }
            // A decoder's start token is no part of the prompt.
            Event::Progress { computed_tokens } => self.computed = computed_tokens.min(self.prompt.len()),
            Event::Drafted { drafted, accepted } => {
                self.drafted += drafted;
                self.accepted += accepted;
            }
            Event::Scored(logprobs) => self.scores.push(logprobs),
            Event::Token(token, logprobs) => self.extend(token, logprobs, language),
            Event::Finished(reason) => self.finish(reason),
            Event::Vector(_) | Event::Failed(_) => {}
        }
    }

    pub fn mark_sent(&mut self) {
        *self.sent_chars.get_or_insert(0) += std::mem::take(&mut self.unsent).text.chars().count();
    }

    /// OpenAI's word for the ending.
    pub fn finish_reason(&self) -> Option<&'static str> {
        self.ending.as_ref().map(|ending| match ending {
            Ending::Limit => "length",
            Ending::EndToken if self.parser.as_ref().is_some_and(Parser::has_calls) => "tool_calls",
            _ => "stop",
        })
    }

    fn extend(&mut self, token: Token, logprobs: Option<Logprobs>, language: &Language) {
        let start = self.bytes_generated;
        self.generated += 1;
        let stop = match &mut self.parser {
            Some(parser) => {
                self.reasoned += usize::from(parser.is_reasoning());
                let parts = parser.push(token);
                self.add_parts(parts)
            }
            None => self.add_content(language.reply_bytes_after(start, token)),
        };
        self.held.push_back((token, logprobs, start..self.bytes_generated));
        match stop {
            Some(stop) => self.end(Ending::StopString(stop)),
            None if self.parser.as_ref().is_some_and(Parser::is_holding) => {}
            None => self.release_tokens(),
        }
    }

    fn finish(&mut self, reason: FinishReason) {
        let parts = self.parser.as_mut().map(Parser::finish).unwrap_or_default();
        if let Some(stop) = self.add_parts(parts) {
            return self.end(Ending::StopString(stop));
        }
        self.settle_all();
        self.release_tokens();
        self.end(if reason == FinishReason::Stop { Ending::EndToken } else { Ending::Limit });
    }

    /// Returns the stop string, if one comes.
    fn add_parts(&mut self, parts: Vec<Part>) -> Option<String> {
        parts.into_iter().find_map(|part| {
            match &part {
                Part::Content(text) => return self.add_content(text.as_bytes()),
                Part::Call { .. } => self.settle_all(),
                Part::Reasoning(_) | Part::Arguments { .. } => {}
            }
            part.add_to(&mut self.unsent.parts);
            None
        })
    }

    /// Likewise.
    fn add_content(&mut self, bytes: &[u8]) -> Option<String> {
        self.bytes_generated += bytes.len();
        let (settled, stop) = self.stops.push(bytes);
        let stop = stop.map(str::to_owned);
        self.settle(&settled);
        stop
    }

    fn settle_all(&mut self) {
        let rest = self.stops.finish();
        self.settle(&rest);
    }

    fn settle(&mut self, bytes: &[u8]) {
        self.bytes_settled += bytes.len();
        self.has_new_line |= bytes.contains(&b'\n');
        let text = self.decoder.push(bytes);
        self.add_text(text);
    }

    fn release_tokens(&mut self) {
        while let Some((token, logprobs, _)) = self.held.pop_front_if(|(.., bytes)| bytes.end <= self.bytes_settled) {
            self.unsent.tokens.push((token, logprobs));
        }
    }

    fn add_text(&mut self, text: String) {
        self.unsent.text += &text;
        Part::Content(text).add_to(&mut self.unsent.parts);
    }

    fn end(&mut self, ending: Ending) {
        let text = self.decoder.finish();
        self.add_text(text);
        for (token, logprobs, bytes) in self.held.drain(..) {
            self.unsent.tokens.push((token, logprobs.filter(|_| bytes.start < self.bytes_settled)));
        }
        self.ending = Some(ending);
    }
}
