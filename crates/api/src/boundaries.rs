//! Finds where the messages of a prompt start. It reads tokens, so it serves every dialect, and raw prompts too.

use chaski_text::Token;

use crate::Language;

/// The control tokens that families start a message with.
#[rustfmt::skip]
const OPENERS: &[&str] = &[
    "<|im_start|>", "<start_of_turn>", "<|turn>", "<|start_header_id|>", "<|header_start|>", "<|start|>",
    "<|start_of_role|>", "<|user|>", "<|assistant|>", "<|observation|>", "<｜User｜>", "<｜Assistant｜>", "[INST]",
    "[TOOL_RESULTS]",
];
/// What starts one in a template that has no such tokens, in any case.
const LABELS: &[&str] = &["\nuser:", "\nassistant:", "\nhuman:", "\n### user", "\n### assistant"];
/// The most tokens that a template puts before its first message, or between one's end and the next.
const FILLER_LEN: usize = 2;

impl Language {
    /// The index of each message's first token, but for the first message. One that is wrong costs only time.
    pub fn boundaries(&self, prompt: &[Token]) -> Vec<usize> {
        let openers = Vec::from_iter(OPENERS.iter().filter_map(|name| self.tokenizer().control(name)));
        let opens = |index: usize| openers.contains(&prompt[index]);
        // An unknown template still ends its messages as it ends a reply.
        let follows_end = |index: usize| {
            self.ends_reply(prompt[index - 1]) && !(index..prompt.len().min(index + 1 + FILLER_LEN)).any(opens)
        };
        let found = Vec::from_iter((1 + FILLER_LEN..prompt.len()).filter(|&index| opens(index) || follows_end(index)));
        if found.is_empty() { self.spelled_boundaries(prompt) } else { found }
    }

    fn spelled_boundaries(&self, prompt: &[Token]) -> Vec<usize> {
        let pieces = prompt.iter().map(|&token| self.tokenizer().piece(token));
        let text = Vec::from_iter(pieces.clone().flatten().copied());
        let starts_message = |at: usize| {
            let is_there = |tag: &&str| {
                text[at..].get(..tag.len()).is_some_and(|found| found.eq_ignore_ascii_case(tag.as_bytes()))
            };
            matches!(text[at], b'<' | b'[' | b'\n') && OPENERS.iter().chain(LABELS).any(is_there)
        };
        let (mut found, mut start) = (Vec::new(), 0);
        for (index, piece) in pieces.enumerate() {
            if index > FILLER_LEN && (start..start + piece.len()).any(starts_message) {
                found.push(index);
            }
            start += piece.len();
        }
        found
    }
}
