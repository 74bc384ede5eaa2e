//! What an engine can take on.

use chaski_graph::{Layout, PAGE_LEN, Token};

use crate::scales::Scales;
use crate::{Error, Readout, Result, StateLimits, Task};

/// However short the steps, window layers have room for a span of media this long.
const LEAST_SPAN_ROOM: usize = 512;

/// The sizes of a model, and those that its engine works within.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// The number of tokens that the model knows.
    pub vocab_size: usize,
    /// The width of its embeddings.
    pub embedding_len: usize,
    /// How many labels its logits score, if they do not score the vocabulary.
    pub labels: Option<usize>,
    /// An encoder has no cache, and takes each sequence whole.
    pub is_encoder: bool,
    /// The rows of an encoder's memory that every sequence starts with, if the model attends to one.
    pub memory_len: usize,
    /// The token that every reply starts from, if an encoder reads the prompt and the decoder only attends to that.
    pub decoder_start: Option<Token>,
    /// The most tokens that one task may have in the cache. Above zero.
    pub context_len: usize,
    /// The most rows in a step, unless they are one sequence of an encoder, a row for each reply and one for prompts,
    /// or a span of media that attends both ways. Above zero.
    pub batch_len: usize,
    /// The most replies that are generated at once. Above zero.
    pub parallel: usize,
    /// The most tokens in the cache, for all tasks together. It is raised to `context_len`.
    pub cache_len: usize,
    /// How many tokens of finished tasks the cache may keep by taking new memory. Past that, it evicts first.
    pub spare_len: usize,
    /// What is kept of layers that do not keep every token.
    pub states: StateLimits,
}

impl Limits {
    /// Whether the model predicts the next token.
    pub fn generates(&self) -> bool {
        self.labels.is_none() && !self.is_encoder
    }

    /// Says why a task cannot run. An engine takes any task that passes.
    pub fn check(&self, task: &Task) -> Result<()> {
        let has_media = matches!(task, Task::Generate(request) if !request.media.is_empty());
        match task {
            _ if self.memory_len > 0 && !has_media => return Err(Error::OnlyTranscribes),
            Task::Generate(_) if !self.generates() => return Err(Error::CannotGenerate),
            Task::Read(_) if self.decoder_start.is_some() => return Err(Error::OnlyGenerates),
            Task::Generate(request) if request.scored_tokens > 0 && self.decoder_start.is_some() => {
                return Err(Error::CannotScore);
            }
            Task::Generate(request) => {
                request.sampling.check()?;
                Scales::check(&request.adapters)?;
                let spans = request.media.iter().filter(|placed| placed.media.layout == Layout::Span);
                spans.map(|placed| placed.media.len).try_for_each(|len| self.check_span(len))?;
                self.check_tokens(request.sampling.logit_bias.iter().map(|(token, _)| token))?;
            }
            Task::Read(reading) => {
                Scales::check(&reading.adapters)?;
                if let Readout::Logits(indices) = &reading.readout {
                    assert!(indices.iter().all(|&index| index < self.logits_len()));
                }
            }
        }
        match (task.tokens().len() + usize::from(self.decoder_start.is_some()), self.context_len) {
            _ if task.tokens().is_empty() => Err(Error::EmptyPrompt),
            (prompt_len, context_len) if prompt_len > context_len => {
                Err(Error::PromptTooLong { prompt_len, context_len })
            }
            _ => self.check_tokens(task.tokens()),
        }
    }

    /// Refuses a token outside the vocabulary.
    pub fn check_tokens<'a>(&self, tokens: impl IntoIterator<Item = &'a Token>) -> Result<()> {
        let unknown = tokens.into_iter().find(|&&token| token as usize >= self.vocab_size);
        unknown.map_or(Ok(()), |&token| Err(Error::UnknownToken { token, vocab_size: self.vocab_size }))
    }

    /// The most pages of each [kind](chaski_graph::PageKind) that the cache has.
    pub fn pages(&self) -> [usize; 3] {
        let (states, tokens) = (self.states, self.cache_len.max(self.context_len).div_ceil(PAGE_LEN));
        let step = self.batch_len.max(LEAST_SPAN_ROOM).div_ceil(PAGE_LEN) + 1;
        let running = states.sequences.saturating_mul(states.window_pages()).saturating_add(step);
        let window = match states.window {
            0 => 0,
            window if window < self.context_len => running.saturating_add(states.kept_window_pages()).min(tokens),
            _ => tokens,
        };
        [tokens, window, if states.is_recurrent { states.sequences + states.snapshots + states.draft_len } else { 0 }]
    }

    /// A span's rows are all in one step, with the window before them.
    fn check_span(&self, len: usize) -> Result<()> {
        let [tokens, window, _] = self.pages();
        let fits = window == 0 || window == tokens || self.states.window_pages() + len.div_ceil(PAGE_LEN) <= window;
        if fits { Ok(()) } else { Err(Error::SpanTooLong(len)) }
    }

    pub(crate) fn logits_len(&self) -> usize {
        self.labels.unwrap_or(self.vocab_size)
    }
}
