//! The back end, and tasks for it.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use chaski_engine::{Constraint, Limits, Reading, Readout, Request, Sampling, StateLimits};
use chaski_graph::{
    Attention, Backend, Batch, Error, Output, Outputs, PAGE_LEN, PageId, PageKind, Part, Position, Reach, Rows,
    Sequence, Snapshot, Token,
};

pub use crate::rig::*;

pub const VOCAB: usize = 7;
pub const WIDTH: usize = 3;
pub const CONTEXT: usize = 200;
pub const PAGE_BYTES: usize = 8 * PAGE_LEN;
/// A page of these bytes cannot be imported.
pub const UNFIT: u8 = 0xff;

pub const LIMITS: Limits = Limits {
    vocab_size: VOCAB,
    embedding_len: WIDTH,
    labels: None,
    is_encoder: false,
    memory_len: 0,
    decoder_start: None,
    context_len: CONTEXT,
    batch_len: CONTEXT,
    parallel: 8,
    cache_len: 8 * CONTEXT,
    spare_len: 8 * CONTEXT,
    states: StateLimits {
        window: 0,
        is_recurrent: false,
        sequences: 8,
        snapshots: 16,
        min_distance: 1000,
        draft_len: 8,
    },
};

/// Models with window layers, with recurrent ones, and with both.
pub const STATEFUL: [StateLimits; 3] = [
    StateLimits { window: 40, ..LIMITS.states },
    StateLimits { is_recurrent: true, ..LIMITS.states },
    StateLimits { window: 9, is_recurrent: true, ..LIMITS.states },
];

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub fn numbers<const N: usize>(state: impl Hash) -> [f32; N] {
    let state = hash(state);
    std::array::from_fn(|index| (hash((state, index, N)) % 4096) as f32 / 1024.0)
}

/// What a row brings.
#[derive(Hash)]
pub enum Seen {
    Token(Token),
    /// Its given value, and those of the rows after it that it sees.
    Values(Vec<u32>),
}

/// Like a real key, an entry depends on every row up to it.
pub fn push_entry(entries: &mut Vec<u64>, seen: &Seen, position: Position) {
    entries.push(hash((entries.last(), seen, position)));
}

/// A decoder's logits or embedding at the last of `tokens`.
pub fn output_after<const N: usize>(tokens: &[Token]) -> [f32; N] {
    let mut entries = Vec::new();
    (0..).zip(tokens).for_each(|(index, &token)| push_entry(&mut entries, &Seen::Token(token), [index; 4]));
    numbers(entries)
}

/// An encoder's embedding at one of `tokens`.
pub fn encoded(tokens: &[Token], index: usize) -> [f32; WIDTH] {
    numbers((tokens, index))
}

/// What a GPU fetches of a row.
fn only_best(logits: [f32; VOCAB], count: usize) -> [f32; VOCAB] {
    let rank = |token: usize| (0..VOCAB).filter(|&other| (logits[other], token) > (logits[token], other)).count();
    std::array::from_fn(|token| if rank(token) < count { logits[token] } else { f32::NEG_INFINITY })
}

/// A window's pages and a state hold the same entries as token pages do. They change no output, but each row checks
/// that they have what it would read.
struct Hashing {
    pages: HashMap<(PageKind, PageId), [u64; PAGE_LEN]>,
    logits: Vec<f32>,
    embeddings: Vec<f32>,
    limits: Limits,
}

pub fn backend(limits: Limits) -> Box<dyn Backend> {
    Box::new(Hashing { pages: HashMap::new(), logits: vec![], embeddings: vec![], limits })
}

impl Hashing {
    /// Takes the rows of a sequence from `past` on through window layers and recurrent ones.
    fn run_stateful(&mut self, batch: &Batch, sequence: &Sequence, entries: &[u64], past: usize) {
        let StateLimits { window, is_recurrent, .. } = self.limits.states;
        let (pages, [_, window_pages, state_pages]) = (batch.pages(sequence, PageKind::Window), self.limits.pages());
        let place = |index: usize| (PageKind::Window, pages[index / PAGE_LEN]);
        if window > 0 {
            assert!(pages.iter().all(|&page| page < window_pages));
            (past..entries.len()).for_each(|i| self.pages.entry(place(i)).or_default()[i % PAGE_LEN] = entries[i]);
            let mut seen = (past + 1).saturating_sub(window)..entries.len();
            assert!(seen.all(|i| self.pages[&place(i)][i % PAGE_LEN] == entries[i]), "a window has lost a row");
        }
        if is_recurrent {
            assert!(
                past == 0 || self.pages[&(PageKind::State, sequence.state)][0] == entries[past - 1],
                "a wrong state"
            );
            let end = Snapshot { len: entries.len(), page: sequence.state };
            for Snapshot { len, page } in batch.snapshots(sequence).iter().copied().chain([end]) {
                assert!(page < state_pages);
                self.pages.insert((PageKind::State, page), [entries[len - 1]; PAGE_LEN]);
            }
        }
    }
}

impl Backend for Hashing {
    fn submit_part(&mut self, batch: &Batch, _: &Part) -> chaski_graph::Result<()> {
        let is_one_text = self.limits.is_encoder && batch.sequences().len() == 1;
        // How many rows each sees from itself on.
        let ahead = |sequence: &Sequence, row| {
            batch.visible(&Attention::causal(1, 1, 1, 1), sequence, row).end - sequence.index_of(row)
        };
        let opens_span = |sequence: &Sequence| sequence.rows.clone().take(1).any(|row| ahead(sequence, row) > 1);
        let fits = batch.tokens().len() <= self.limits.batch_len.max(batch.sequences().len());
        assert!(fits || is_one_text || batch.sequences().iter().any(opens_span));
        let wants = |output, row| {
            batch.picks(Rows::Wanting(output)).iter().any(|&index| batch.picks(Rows::Outputs)[index] == row)
        };
        (self.logits, self.embeddings) = Default::default();
        for sequence in batch.sequences() {
            let (pages, tokens) = (batch.pages(sequence, PageKind::Tokens), &batch.tokens()[sequence.rows.clone()]);
            assert!(!tokens.is_empty() || sequence.entries(Reach::Memory).count() > 0);
            assert!(pages.iter().all(|page| page * PAGE_LEN < self.limits.cache_len));
            if self.limits.is_encoder {
                assert_eq!((sequence.past, pages.len()), (0, 0));
                let rows = sequence.rows.clone().filter(|&row| wants(Output::Embeddings, row));
                self.embeddings.extend(rows.flat_map(|row| encoded(tokens, sequence.index_of(row))));
                continue;
            }
            for (given, index) in sequence.entries(Reach::Memory) {
                self.pages.entry((PageKind::Tokens, pages[index / PAGE_LEN])).or_default()[index % PAGE_LEN] =
                    batch.given(given)[0] as u64;
            }
            let mut entries = Vec::from_iter(
                (0..sequence.past).map(|i| self.pages[&(PageKind::Tokens, pages[i / PAGE_LEN])][i % PAGE_LEN]),
            );
            for (row, token) in sequence.rows.clone().zip(tokens) {
                let value = |row| batch.given(batch.given_row(row).unwrap())[0] as u32;
                let seen = match batch.given_row(row) {
                    Some(_) => Seen::Values((row..row + ahead(sequence, row)).map(value).collect()),
                    None => Seen::Token(*token),
                };
                let index = entries.len();
                push_entry(&mut entries, &seen, batch.positions()[row]);
                for (adapter, scale) in batch.adapters(sequence).iter().enumerate().filter(|(_, scale)| **scale != 0.0)
                {
                    entries[index] = hash((entries[index], adapter, scale.to_bits()));
                }
                self.pages.entry((PageKind::Tokens, pages[index / PAGE_LEN])).or_default()[index % PAGE_LEN] =
                    entries[index];
                if wants(Output::Logits, row) {
                    let best = batch.best()[self.logits.len() / VOCAB];
                    self.logits.extend(only_best(numbers(&entries), best.unwrap_or(VOCAB)));
                } else if wants(Output::Embeddings, row) {
                    self.embeddings.extend(numbers::<WIDTH>(&entries));
                }
            }
            self.run_stateful(batch, sequence, &entries, sequence.past - sequence.entries(Reach::Memory).count());
        }
        Ok(())
    }

    fn outputs(&mut self) -> Outputs<'_> {
        Outputs { logits: &mut self.logits, embeddings: &mut self.embeddings }
    }

    fn copy_page(&mut self, kind: PageKind, from: PageId, to: PageId) -> chaski_graph::Result<()> {
        self.pages.insert((kind, to), self.pages[&(kind, from)]);
        Ok(())
    }

    fn page_bytes(&self, _: PageKind) -> Option<usize> {
        Some(PAGE_BYTES)
    }

    fn export_page(&mut self, kind: PageKind, page: PageId, bytes: &mut [u8]) -> chaski_graph::Result<()> {
        bytes.copy_from_slice(self.pages[&(kind, page)].map(u64::to_le_bytes).as_flattened());
        Ok(())
    }

    fn import_page(&mut self, kind: PageKind, page: PageId, bytes: &[u8]) -> chaski_graph::Result<()> {
        self.pages.insert((kind, page), std::array::from_fn(|row| u64::from_le_bytes(bytes.as_chunks().0[row])));
        if bytes == [UNFIT; PAGE_BYTES] { Err(Error::OutOfMemory(1)) } else { Ok(()) }
    }
}

pub fn greedy(prompt: &[Token], max_tokens: usize) -> Request {
    let sampling = Sampling { temperature: 0.0, ..Sampling::default() };
    Request { prompt: prompt.to_vec(), max_tokens: Some(max_tokens), sampling, ..Request::default() }
}

pub fn reading(tokens: &[Token], readout: Readout) -> Reading {
    Reading { tokens: tokens.to_vec(), second_start: None, readout, adapters: Vec::new() }
}

pub fn text(len: usize, seed: usize) -> Vec<Token> {
    (0..len).map(|index| (hash((index, seed)) % VOCAB as u64) as Token).collect()
}

/// Allows just these tokens in turn, and fails after them.
#[derive(Clone)]
pub struct Dictation(pub Vec<Token>);

impl Constraint for Dictation {
    fn mask(&mut self, logits: &mut [f32]) -> Result<(), String> {
        let next = *self.0.first().ok_or("nothing is left")?;
        (0..).zip(logits).filter(|(token, _)| *token != next).for_each(|(_, logit)| *logit = f32::NEG_INFINITY);
        Ok(())
    }

    fn accept(&mut self, token: Token) -> Result<(), String> {
        assert_eq!(self.0.remove(0), token);
        Ok(())
    }

    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(self.clone())
    }
}
