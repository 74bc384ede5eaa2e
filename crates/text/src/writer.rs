//! A prompt of text and of rows that an encoder makes.

use crate::{Token, Tokenizer};

/// Text in which control tokens count, apart from those that a request has quoted.
#[derive(Clone, Debug, Default)]
pub struct Passage {
    /// What it says.
    pub text: String,
    /// The offsets at which no control token may start, in ascending order.
    pub(crate) quoted: Vec<usize>,
}

impl From<&str> for Passage {
    fn from(text: &str) -> Self {
        Self { text: text.to_owned(), quoted: Vec::new() }
    }
}

impl Passage {
    /// Appends a request's own text.
    pub(crate) fn push_quoted(&mut self, text: &str) {
        self.quoted.extend(text.char_indices().map(|(at, _)| self.text.len() + at));
        self.text.push_str(text);
    }

    pub(crate) fn allows_control(&self, at: usize) -> bool {
        self.quoted.binary_search(&at).is_err()
    }

    pub(crate) fn slice(&self, start: usize, end: usize) -> Self {
        let [first, last] = [start, end].map(|bound| self.quoted.partition_point(|&at| at < bound));
        let quoted = self.quoted[first..last].iter().map(|at| at - start).collect();
        Self { text: self.text[start..end].to_owned(), quoted }
    }
}

/// Tokenizes adjacent passages as one text.
pub struct PromptWriter<'a> {
    tokenizer: &'a Tokenizer,
    tokens: Vec<Token>,
    pending: Passage,
    starts: Vec<usize>,
}

impl<'a> PromptWriter<'a> {
    /// An empty prompt.
    pub fn new(tokenizer: &'a Tokenizer) -> Self {
        Self { tokenizer, tokens: Vec::new(), pending: Passage::default(), starts: Vec::new() }
    }

    /// Appends text.
    pub fn write(&mut self, passage: &Passage) {
        self.pending.quoted.extend(passage.quoted.iter().map(|at| at + self.pending.text.len()));
        self.pending.text.push_str(&passage.text);
    }

    /// Holds the place of `len` rows with a token.
    pub fn hold(&mut self, token: Token, len: usize) {
        self.flush();
        self.starts.push(self.tokens.len());
        self.tokens.extend(std::iter::repeat_n(token, len));
    }

    /// The tokens, in which BOS is never doubled, and where each of the held places starts.
    pub fn finish(mut self) -> (Vec<Token>, Vec<usize>) {
        self.flush();
        let Self { tokenizer, mut tokens, mut starts, .. } = self;
        let opening = tokens.iter().copied().find(|&token| !tokenizer.piece(token).trim_ascii().is_empty());
        if tokenizer.adds_bos() && opening != tokenizer.bos() {
            tokens.splice(..0, tokenizer.bos());
            starts.iter_mut().for_each(|start| *start += 1);
        }
        (tokens, starts)
    }

    fn flush(&mut self) {
        let passage = std::mem::take(&mut self.pending);
        let starts_text = self.starts.is_empty();
        self.tokenizer.encode_into(&passage.text, starts_text, |at| passage.allows_control(at), &mut self.tokens);
    }
}
