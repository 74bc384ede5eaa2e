//! The end of a prompt, where the reply begins.

use super::ChatTemplate;
use crate::Passage;
use crate::reply::{ReasoningTags, Start};

/// The beginning of a reply, which the model goes on with.
#[derive(Clone, Debug, Default)]
pub struct Prefill {
    /// Without content, the model goes on reasoning.
    pub reasoning: String,
    /// It may begin with reasoning between its tags.
    pub content: String,
}

impl ChatTemplate {
    /// Appends a prefill to the last passage of a prompt. Reasoning that the template has opened is closed, unless the
    /// model `may_reason`. Returns where that leaves the reply, and its content so far.
    pub fn begin_reply<'a>(&self, prompt: &mut Passage, prefill: &'a Prefill, may_reason: bool) -> (Start, &'a str) {
        let Some(tags) = self.reasoning else {
            prompt.push_quoted(&prefill.content);
            return (if prefill.content.is_empty() { Start::Fresh } else { Start::Content }, &prefill.content);
        };
        let mut start = match prompt.text.trim_end() {
            text if text.ends_with(tags.open.trim()) => Start::Reasoning,
            // Harmony closes reasoning with what also opens a reply.
            text if text.ends_with(tags.close.trim()) && tags.content_open.is_empty() => Start::Reasoned,
            _ => Start::Fresh,
        };
        let (reasoning, content) = prefill.split(tags);
        if let Some(reasoning) = reasoning {
            prompt.text += if start == Start::Reasoning { "" } else { tags.open };
            prompt.push_quoted(reasoning);
            start = Start::MidReasoning;
        }
        if matches!(start, Start::Reasoning | Start::MidReasoning) && (content.is_some() || !may_reason) {
            prompt.text += tags.close;
            start = Start::Reasoned;
        }
        let Some(content) = content.filter(|content| !content.is_empty()) else { return (start, "") };
        prompt.text += tags.content_open.first().unwrap_or(&"");
        prompt.push_quoted(content);
        (Start::Content, content)
    }
}

impl Prefill {
    /// Its reasoning and its content, where they have begun.
    fn split(&self, tags: &ReasoningTags) -> (Option<&str>, Option<&str>) {
        let Some(tagged) = self.content.trim_start().strip_prefix(tags.open.trim()) else {
            let [reasoning, content] =
                [&*self.reasoning, &*self.content].map(|text| Some(text).filter(|t| !t.is_empty()));
            return (reasoning, content);
        };
        match tagged.split_once(tags.close.trim()) {
            Some((reasoning, content)) => (Some(reasoning.trim()), Some(content.trim_start())),
            None => (Some(tagged.trim_start()), None),
        }
    }
}
