//! From a turn to its prompt, the constraint on its reply, and the parser that reads that.

use chaski_engine::Constraint;
use chaski_grammar::{Budget, Guide, Matcher};
use chaski_text::reply::{Demand, Parser, ReasoningTags, Shape, Sign, Start, formats};
use chaski_text::{EncodeOptions, Passage, Slot};

use super::constraint::Guided;
use super::turn::invalid;
use super::{Form, Turn, tools};
use crate::{Attachment, InvalidField, Language, Prompt};

/// What it takes to generate a reply, and to understand it.
pub struct Prepared {
    /// With any prefill.
    pub prompt: Prompt,
    /// Unless the reply is free.
    pub constraint: Option<Box<dyn Constraint>>,
    /// Unless all of the reply is content.
    pub parser: Option<Parser>,
}

/// Why a turn cannot be answered.
#[derive(Debug, thiserror::Error)]
pub enum TurnError {
    /// The request is at fault.
    #[error(transparent)]
    Field(#[from] InvalidField),
    /// The template has failed.
    #[error(transparent)]
    Template(#[from] chaski_text::Error),
}

impl Language {
    /// A turn's `{"type": "image"}` and `{"type": "audio"}` parts are the attachments, in order. A control token that a
    /// message quotes stays text.
    pub fn prepare(
        &self,
        turn: &Turn,
        attachments: &[Attachment],
        mut form: Option<Form>,
    ) -> Result<Prepared, TurnError> {
        let (passages, start, said) = self.passages(turn, &slots(attachments))?;
        if self.encodes_prompts && !said.is_empty() {
            Err(invalid("messages", "this model cannot go on with the assistant's message; end with the user's"))?;
        }
        if self.encodes_prompts && turn.chat.tools.is_some() {
            Err(invalid("tools", "this model cannot call tools; leave them out"))?;
        }
        if let Some(form) = &mut form
            && !said.is_empty()
            && !form.matcher.accept_signs(&Vec::from_iter(said.bytes().map(Sign::Byte))).unwrap_or(false)
        {
            Err(invalid("messages", "the assistant's last message does not begin as the schema or grammar demands"))?;
        }
        let has_grammar = form.as_ref().is_some_and(|form| form.grammar.is_some());
        if has_grammar && turn.choice.is_required {
            Err(invalid("tool_choice", "a call cannot be required beside a grammar; give one of them"))?;
        }

        let (template, tokenizer) = (self.template_for(&turn.chat)?, self.tokenizer());
        let demand = match form {
            _ if turn.choice.is_required => Demand::Calls,
            Some(_) => Demand::Form,
            None => Demand::Nothing,
        };
        let unmentioned = || (demand == Demand::Nothing && self.has_think_token()).then_some(&formats::THINK);
        let reasoning = template.reasoning().or_else(unmentioned);
        let callable = Vec::from_iter(turn.callable());
        let names = Vec::from_iter(callable.iter().map(|tool| tool.name));
        let format = turn.chat.tools.as_ref().map(|_| template.calls(tokenizer));
        let is_parallel = || turn.is_parallel.unwrap_or_else(|| template.has_parallel_calls(tokenizer));
        let calls = format.map(|format| self.grammars().calls(format, &callable, is_parallel()));
        let (calls, signatures) = calls.transpose().map_err(|cause| invalid("tools", &cause.to_string()))?.unzip();

        let shape = Shape { reasoning, calls: format, tools: &names, start, demand };
        let parser = shape.has_markers().then(|| {
            // A grammar may spell out reasoning or calls itself.
            let demand = if has_grammar { Demand::Nothing } else { demand };
            Parser::new(Shape { demand, ..shape }, signatures.unwrap_or_default(), turn.showing, tokenizer)
        });
        let constraint = match form {
            Some(form) if !shape.has_markers() || turn.leaves_all_to(&form, shape) => Some(form.into_constraint()),
            Some(form) if has_grammar => self.guide(turn, Shape { calls: None, ..shape }, Some(form.matcher), None),
            form => self.guide(turn, shape, form.map(|form| form.matcher), calls),
        };
        Ok(Prepared { prompt: self.interleave(&passages, attachments), constraint, parser })
    }

    /// Only the prompt.
    pub(crate) fn media_prompt(&self, turn: &Turn, attachments: &[Attachment]) -> chaski_text::Result<Prompt> {
        Ok(self.interleave(&self.passages(turn, &slots(attachments))?.0, attachments))
    }

    /// The prompt's text around the slots, where it leaves the reply, and the content that the reply already has.
    pub(crate) fn passages<'a>(
        &self,
        turn: &'a Turn,
        slots: &[Slot],
    ) -> chaski_text::Result<(Vec<Passage>, Start, &'a str)> {
        let template = self.template_for(&turn.chat)?;
        let mut passages = template.passages(&self.arranged(&turn.chat), slots, self.tokenizer())?;
        let last = passages.last_mut().expect("text comes after the last slot");
        let (start, said) = template.begin_reply(last, &turn.prefill, turn.thinks != Some(false));
        Ok((passages, start, said))
    }

    fn guide(
        &self,
        turn: &Turn,
        shape: Shape,
        content: Option<Matcher>,
        calls: Option<Matcher>,
    ) -> Option<Box<dyn Constraint>> {
        let budget = match turn.budget {
            _ if shape.reasoning.is_none() || matches!(shape.start, Start::Reasoned | Start::Content) => None,
            // The template has no switch, or the model might ignore it.
            _ if turn.thinks == Some(false) => Some(Budget::default()),
            tokens => tokens.map(|tokens| Budget { tokens, message: turn.budget_message.clone() }),
        };
        let is_needed = content.is_some() || calls.is_some() || budget.is_some();
        is_needed.then(|| Box::new(Guided(Guide::new(shape, content, calls, budget, self.tokenizer()))) as _)
    }

    /// Some models reason though their templates do not say so.
    fn has_think_token(&self) -> bool {
        let options = EncodeOptions { add_special: false, parse_special: true };
        self.tokenizer().encode(formats::THINK.open.trim(), options).len() == 1
    }
}

fn slots(attachments: &[Attachment]) -> Vec<Slot<'static>> {
    attachments.iter().map(|attachment| attachment.slot).collect()
}

impl Turn {
    fn callable(&self) -> impl Iterator<Item = chaski_grammar::Tool<'_>> {
        self.choice.callable.iter().filter_map(|&index| Some(tools::tool(&self.chat.tools.as_ref()?[index])))
    }

    /// A grammar holds a reply from its first token, unless reasoning is due that the grammar does not provide for.
    fn leaves_all_to(&self, form: &Form, shape: Shape) -> bool {
        let is_due = |tags: &ReasoningTags| {
            matches!(shape.start, Start::Reasoning | Start::MidReasoning)
                || self.thinks == Some(true)
                || !tags.content_open.is_empty()
        };
        form.grammar.as_ref().is_some_and(|grammar| {
            shape.reasoning.is_none_or(|tags| !is_due(tags) || grammar.contains(tags.close.trim()))
        })
    }
}
