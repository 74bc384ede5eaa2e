//! The prompt for filling in the middle, token for token as llama-server writes it.

use chaski_text::{EncodeOptions, Token, Tokenizer};

use super::Snippet;
use crate::service::{FaultKind, Result};

/// The tokens around the cursor, of which three quarters come before it. It is llama-server's default batch size.
const WINDOW_LEN: usize = 2048;

pub struct Texts<'a> {
    pub prefix: Vec<Token>,
    pub line: Vec<Token>,
    pub suffix: Vec<Token>,
    pub snippets: &'a [Snippet],
}

pub struct Layout<'a> {
    tokenizer: &'a Tokenizer,
    /// The tokens that begin the prefix, the suffix and the middle.
    marks: [Token; 3],
}

impl<'a> Layout<'a> {
    pub fn of(tokenizer: &'a Tokenizer) -> Result<Self> {
        let tokens = tokenizer.infill();
        if let (Some(prefix), Some(suffix), Some(middle)) = (tokens.prefix, tokens.suffix, tokens.middle) {
            return Ok(Self { tokenizer, marks: [prefix, suffix, middle] });
        }
        let all = [("prefix", tokens.prefix), ("suffix", tokens.suffix), ("middle", tokens.middle)];
        let missing = Vec::from_iter(all.iter().filter(|(_, token)| token.is_none()).map(|(name, _)| *name)).join(", ");
        Err(FaultKind::NotImplemented.because(format_args!(
            "this model cannot infill, since it lacks the FIM tokens for: {missing}; use a code model such as Qwen2.5-Coder"
        )))
    }

    /// It has at most `room` tokens, unless the current line alone is too long.
    pub fn prompt(&self, Texts { prefix, line, suffix, snippets }: Texts, room: usize) -> Vec<Token> {
        let [before, after, middle] = self.marks;
        let start = Vec::from_iter(self.tokenizer.bos().filter(|_| self.tokenizer.adds_bos()));
        let free = room.saturating_sub(start.len() + self.marks.len() + line.len());
        let mut prefix_len = prefix.len().min(WINDOW_LEN / 4 * 3);
        let mut suffix_len = suffix.len().min((WINDOW_LEN / 4).saturating_sub(2 + line.len()));
        if prefix_len + suffix_len > free {
            suffix_len = suffix_len.min((free / 4).max(free.saturating_sub(prefix_len)));
            prefix_len = free - suffix_len;
        }
        let around: [&[Token]; 7] =
            [&start, &[before], last(&prefix, prefix_len), &line, &[after], &suffix[..suffix_len], &[middle]];
        let (around, others) = (around.concat(), self.other_files(snippets));
        // They are cut as if the window were full, so that they stay the same, and in the cache, while the user types.
        let fit = others.len() + around.len() <= room;
        let others_len = if fit { others.len() } else { room.saturating_sub(around.len().max(WINDOW_LEN + 2)) };
        [last(&others, others_len), &around].concat()
    }

    fn other_files(&self, snippets: &[Snippet]) -> Vec<Token> {
        let (marks, encode) =
            (self.tokenizer.infill(), |text: &str| self.tokenizer.encode(text, EncodeOptions::default()));
        let heading = |mark: Option<Token>, name: &str| Some([vec![mark?], encode(&format!("{name}\n"))].concat());
        let mut tokens = heading(marks.repository, "myproject").unwrap_or_default();
        for Snippet { text, filename } in snippets {
            let heading = heading(marks.file_separator, filename.as_deref().unwrap_or("tmp"));
            tokens.extend(heading.unwrap_or_else(|| encode("\n\n--- snippet ---\n\n")));
            tokens.extend(encode(text));
        }
        tokens.extend(heading(marks.file_separator, "filename").unwrap_or_default());
        tokens
    }
}

fn last(tokens: &[Token], len: usize) -> &[Token] {
    &tokens[tokens.len().saturating_sub(len)..]
}
