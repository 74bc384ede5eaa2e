//! Which tokens Whisper may choose next.

use std::ops::Range;
use std::sync::Arc;

use chaski_engine::Constraint;
use chaski_text::Token;

use super::Transcriber;

/// Allows only these tokens.
#[derive(Clone)]
pub struct OneOf(pub Range<Token>);

impl Constraint for OneOf {
    fn mask(&mut self, logits: &mut [f32]) -> Result<(), String> {
        ban(logits, 0..self.0.start);
        ban(logits, self.0.end..Token::MAX);
        Ok(())
    }

    fn accept(&mut self, _: Token) -> Result<(), String> {
        Ok(())
    }

    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(self.clone())
    }
}

/// The rules of a window's text.
#[derive(Clone)]
pub struct Rules {
    model: Arc<Transcriber>,
    has_timestamps: bool,
    chosen: Vec<Token>,
}

impl Rules {
    pub fn new(model: Arc<Transcriber>, has_timestamps: bool) -> Self {
        Self { model, has_timestamps, chosen: Vec::new() }
    }

    /// Each segment is text between two timestamps, and time does not go back.
    fn mask_for_timestamps(&self, logits: &mut [f32]) {
        let Transcriber { end, no_timestamps, first_timestamp, latest_beginning, .. } = *self.model;
        let is_time = |token: Token| token >= first_timestamp;
        ban(logits, no_timestamps..first_timestamp);
        match self.chosen[..] {
            [] => {
                ban(logits, 0..first_timestamp);
                ban(logits, latest_beginning.saturating_add(1)..Token::MAX);
            }
            [.., text, closing] if is_time(closing) && !is_time(text) => {
                ban(logits, 0..end);
                ban(logits, first_timestamp..closing);
            }
            [.., opening] if is_time(opening) => ban(logits, first_timestamp..Token::MAX),
            _ => {
                let opening = self.chosen.iter().rfind(|&&token| is_time(token));
                ban(logits, first_timestamp..opening.map_or(0, |opening| opening + 1));
            }
        }
        // The chance that a segment ends here is spread over many timestamps, so they count as one.
        let (others, times) = logits.split_at(logits.len().min(first_timestamp as usize));
        let best_other = others.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        if times.iter().map(|time| (time - best_other).exp()).sum::<f32>() > 1.0 {
            ban(logits, 0..first_timestamp);
        }
    }
}

impl Constraint for Rules {
    fn mask(&mut self, logits: &mut [f32]) -> Result<(), String> {
        let at_first = self.model.suppressed_at_first.iter().filter(|_| self.chosen.is_empty());
        for &token in self.model.suppressed.iter().chain(at_first) {
            ban(logits, token..token.saturating_add(1));
        }
        if self.has_timestamps {
            self.mask_for_timestamps(logits);
        }
        Ok(())
    }

    fn accept(&mut self, token: Token) -> Result<(), String> {
        self.chosen.push(token);
        Ok(())
    }

    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(self.clone())
    }
}

fn ban(logits: &mut [f32], tokens: Range<Token>) {
    let end = logits.len().min(tokens.end as usize);
    logits[end.min(tokens.start as usize)..end].fill(f32::NEG_INFINITY);
}
