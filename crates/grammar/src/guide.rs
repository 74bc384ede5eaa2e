//! The constraint on a whole chat reply. Reasoning is free up to its budget, a call is held to its tool's schema from
//! the moment that it begins, and content to any form that is asked for.

use std::collections::VecDeque;
use std::sync::Arc;

use chaski_text::reply::{Demand, Section, Sections, Shape, Sign};
use chaski_text::{Token, Tokenizer};

use crate::{Error, Matcher, Result};

/// A limit on reasoning.
#[derive(Clone, Debug, Default)]
pub struct Budget {
    /// The most tokens.
    pub tokens: usize,
    /// What the model is made to think last, once they are spent.
    pub message: String,
}

/// Follows one reply. Clones go their own ways, and copy a matcher only when they come to use it.
#[derive(Clone)]
pub struct Guide {
    tokenizer: Arc<Tokenizer>,
    sections: Sections,
    demand: Demand,
    /// Whether content can only come after a header.
    needs_header: bool,
    content: Option<Arc<Matcher>>,
    calls: Option<Arc<Matcher>>,
    reasoning_left: usize,
    /// Whether reasoning has been ended by force, after which it does not begin again.
    is_cut_off: bool,
    /// What is still to be written of the budget's message and the closing tag.
    closing: VecDeque<Sign>,
    whole_closing: Arc<[Sign]>,
    /// How many bytes the last character of reasoning lacks.
    lacking_bytes: u32,
}

/// Where some signs take a reply.
struct Move {
    sections: Sections,
    content: Vec<Sign>,
    calls: Vec<Sign>,
}

impl Guide {
    /// `content` goes with [`Demand::Form`], and `calls` with the shape's format.
    pub fn new(
        shape: Shape,
        content: Option<Matcher>,
        calls: Option<Matcher>,
        budget: Option<Budget>,
        tokenizer: &Arc<Tokenizer>,
    ) -> Self {
        let Budget { tokens, message } = budget.unwrap_or(Budget { tokens: usize::MAX, message: String::new() });
        let close = Sign::of_text(shape.reasoning.map_or("", |tags| tags.close), tokenizer);
        Self {
            tokenizer: tokenizer.clone(),
            sections: Sections::new(shape, tokenizer),
            demand: shape.demand,
            needs_header: shape.reasoning.is_some_and(|tags| !tags.content_open.is_empty()),
            content: content.map(Arc::new),
            calls: calls.map(Arc::new),
            reasoning_left: tokens,
            is_cut_off: false,
            closing: VecDeque::new(),
            whole_closing: message.bytes().map(Sign::Byte).chain(close).collect(),
            lacking_bytes: 0,
        }
    }

    /// Sets to minus infinity the logits of the tokens that may not come next.
    pub fn mask(&mut self, logits: &mut [f32]) -> Result<()> {
        if let Some(matcher) = self.matcher() {
            return matcher.mask(logits);
        }
        if let Some(token) = self.forced() {
            logits.fill(f32::NEG_INFINITY);
            logits[token as usize] = 0.0;
            return Ok(());
        }
        let verdicts = self.marker_verdicts(logits)?;
        match self.sections.section() {
            _ if self.demand == Demand::Nothing => {}
            Section::Reasoning => {
                self.tokenizer.end_of_generation().iter().for_each(|&end| logits[end as usize] = f32::NEG_INFINITY);
            }
            _ => self.mask_first_content(logits)?,
        }
        verdicts.into_iter().for_each(|(token, logit)| logits[token as usize] = logit);
        Ok(())
    }

    /// Moves past a token that the mask allowed.
    pub fn accept(&mut self, token: Token) -> Result<()> {
        if let Some(matcher) = self.matcher() {
            return matcher.accept(token);
        }
        let signs = Vec::from_iter(Sign::of_token(token, &self.tokenizer));
        if self.sections.section() == Section::Reasoning {
            self.spend(&signs);
        }
        let Move { sections, content, calls } = self.after(&signs);
        self.sections = sections;
        if self.sections.section() != Section::Reasoning {
            self.closing.clear();
        }
        for (matcher, taken) in [(&mut self.content, content), (&mut self.calls, calls)] {
            match matcher.as_mut().filter(|_| !taken.is_empty()).map(Arc::make_mut) {
                // A grammar may name the token as a whole.
                Some(matcher) if taken == signs => matcher.accept(token)?,
                Some(matcher) => matcher.accept_signs(&taken)?.then_some(()).ok_or(Error::Forbidden(token))?,
                None => {}
            }
        }
        Ok(())
    }

    /// The one that has taken over for the rest of the reply.
    fn matcher(&mut self) -> Option<&mut Matcher> {
        match self.sections.section() {
            Section::Content => self.content.as_mut().map(Arc::make_mut),
            Section::Calls => self.calls.as_mut().map(Arc::make_mut),
            Section::Between | Section::Reasoning => None,
        }
    }

    fn after(&self, signs: &[Sign]) -> Move {
        let (mut sections, mut content, mut calls) = (self.sections.clone(), Vec::new(), Vec::new());
        let mut route = |section, sign| match section {
            Section::Content => content.push(sign),
            Section::Calls => calls.push(sign),
            Section::Between | Section::Reasoning => {}
        };
        signs.iter().for_each(|&sign| sections.push(sign, &mut route));
        Move { sections, content, calls }
    }

    fn spend(&mut self, signs: &[Sign]) {
        self.reasoning_left = self.reasoning_left.saturating_sub(1);
        self.closing.drain(..signs.len().min(self.closing.len()));
        for sign in signs {
            self.lacking_bytes = match *sign {
                Sign::Byte(byte @ 0xc2..0xf5) => byte.leading_ones() - 1,
                Sign::Byte(0x80..0xc0) => self.lacking_bytes.saturating_sub(1),
                _ => 0,
            };
        }
    }

    /// The next token of the closing, once the budget is spent. A character that is under way may end first.
    fn forced(&mut self) -> Option<Token> {
        if self.sections.section() != Section::Reasoning || self.reasoning_left > 0 {
            return None;
        }
        if self.closing.is_empty() && self.lacking_bytes == 0 {
            self.closing.extend(&*self.whole_closing);
            self.is_cut_off = true;
        }
        let fitting_len = |token| {
            let mut closing = self.closing.iter();
            Sign::of_token(token, &self.tokenizer)
                .try_fold(0, |len, sign| (closing.next()? == &sign).then_some(len + 1))
        };
        let fitting = self.tokens().filter_map(|token| Some((fitting_len(token)?, token)));
        fitting.filter(|(len, _)| *len > 0).max().map(|(_, token)| token)
    }

    /// The new logit of each token that may begin or go on with a marker. Only by trying one can we know where it leads.
    fn marker_verdicts(&mut self, logits: &[f32]) -> Result<Vec<(Token, f32)>> {
        let mut verdicts = Vec::new();
        for token in if self.is_near_a_matcher() { self.doubtful_tokens() } else { Vec::new() } {
            verdicts.push((token, if self.permits(token)? { logits[token as usize] } else { f32::NEG_INFINITY }));
        }
        Ok(verdicts)
    }

    /// Whether the next token may end a marker after which the reply is not free.
    fn is_near_a_matcher(&self) -> bool {
        let is_in_marker = !self.sections.unread().iter().all(|sign| sign.is_space());
        self.sections.section() == Section::Between || is_in_marker && (self.content.is_some() || self.calls.is_some())
    }

    fn doubtful_tokens(&self) -> Vec<Token> {
        let text_bytes = Vec::from_iter((0..=u8::MAX).map(|byte| self.is_text(Sign::Byte(byte))));
        // Where text is free, only a token that ends a marker can be wrong. That spares trying every word after a space.
        let is_free = self.demand == Demand::Nothing || self.sections.section() == Section::Reasoning;
        let may_be_wrong = |token| !is_free || self.tokenizer.piece(token).iter().any(u8::is_ascii_punctuation);
        let is_doubtful = |&token: &Token| match Sign::of_token(token, &self.tokenizer).next() {
            Some(Sign::Byte(byte)) => !text_bytes[usize::from(byte)] && may_be_wrong(token),
            Some(control) => !self.tokenizer.end_of_generation().contains(&token) && !self.is_text(control),
            None => false,
        };
        self.tokens().filter(is_doubtful).collect()
    }

    /// Whether a sign would be no part of a marker or of the layout.
    fn is_text(&self, sign: Sign) -> bool {
        let (mut sections, mut last) = (self.sections.clone(), Section::Between);
        sections.push(sign, &mut |section, _| last = section);
        sections.unread().is_empty() && matches!(last, Section::Content | Section::Reasoning)
    }

    fn permits(&mut self, token: Token) -> Result<bool> {
        let signs = Vec::from_iter(Sign::of_token(token, &self.tokenizer));
        let Move { sections, content, calls } = self.after(&signs);
        let begins_reasoning =
            sections.section() == Section::Reasoning && self.sections.section() != Section::Reasoning;
        if begins_reasoning && self.is_cut_off || !content.is_empty() && !self.may_begin_content() {
            return Ok(false);
        }
        for (matcher, signs) in [(&mut self.content, content), (&mut self.calls, calls)] {
            if let Some(matcher) = matcher.as_mut().filter(|_| !signs.is_empty())
                && !Arc::make_mut(matcher).allows_signs(&signs)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether it may without a header.
    fn may_begin_content(&self) -> bool {
        self.demand == Demand::Nothing || self.demand == Demand::Form && !self.needs_header
    }

    /// Leaves the tokens with which content of the demanded form may begin, after what was held back as a marker.
    fn mask_first_content(&mut self, logits: &mut [f32]) -> Result<()> {
        let (unread, may_begin) = (self.sections.unread(), self.may_begin_content());
        if let Some(matcher) = self.content.as_mut().filter(|_| may_begin).map(Arc::make_mut) {
            if unread.is_empty() {
                return matcher.mask(logits);
            }
            if matcher.allows_signs(unread)? {
                let mut ahead = matcher.clone();
                ahead.accept_signs(unread)?;
                return ahead.mask(logits);
            }
        }
        logits.fill(f32::NEG_INFINITY);
        Ok(())
    }

    fn tokens(&self) -> std::ops::Range<Token> {
        0..self.tokenizer.vocab_size() as Token
    }
}
