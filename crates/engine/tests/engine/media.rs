//! Prompts with media, whose encoder is the interpreter on a graph that doubles what it is given.

use std::sync::Arc;

use chaski_engine::{Encoder, Limits, Logprobs, Placed, Request, Shift};
use chaski_graph::{Batch, Builder, CacheTypes, Interpreter, Layout, Media, Pass, Token, Unary};
use proptest::prelude::*;

use crate::hashing::*;

/// Enough for a pass to take several steps.
const IDLE_NODES: usize = 40;

#[derive(Clone, Debug)]
pub enum Part {
    Text(Vec<Token>),
    /// A seed, and a number of rows.
    Media(usize, usize, Layout),
}

pub fn encoder() -> Encoder {
    let g = Builder::default();
    let doubled = g.unary(g.scatter(g.input(0..1), None), Unary::Scale(2.0));
    let x = (0..IDLE_NODES).fold(doubled, |x, _| g.unary(x, Unary::Scale(1.0)));
    let graph = g.finish([x]);
    Encoder { backend: Box::new(Interpreter::new(graph.clone(), CacheTypes::default())), graph }
}

/// Its rows come out of the encoder backwards, and the `row`th is `2 × (1000 × seed + row)`.
fn media(seed: usize, len: usize, layout: Layout) -> Arc<Media> {
    let pass = move || Pass {
        batch: Batch::of_values(
            (0..len).rev().map(|row| (1000 * seed + row) as f32).collect(),
            &vec![[0; 4]; len],
            &[],
        ),
        order: Some((0..len).rev().collect()),
    };
    Arc::new(Media {
        digest: hash((seed, len, format!("{layout:?}"))).into(),
        encoder: 0,
        len,
        layout,
        pass: Box::new(pass),
    })
}

pub fn request(parts: &[Part], max_tokens: usize) -> Request {
    let mut request = Request { logprobs: Some(VOCAB), ..greedy(&[], max_tokens) };
    for part in parts {
        match *part {
            Part::Text(ref tokens) => request.prompt.extend(tokens),
            Part::Media(seed, len, layout) => {
                request.media.push(Placed { start: request.prompt.len(), media: media(seed, len, layout) });
                request.prompt.extend(vec![0; len]);
            }
        }
    }
    request
}

/// What the back end makes of the last row, worked out part by part.
fn logits_after(parts: &[Part]) -> [f32; VOCAB] {
    let (mut entries, mut next) = (Vec::new(), 0);
    for part in parts {
        match *part {
            Part::Text(ref tokens) => {
                for &token in tokens {
                    push_entry(&mut entries, &Seen::Token(token), [next; 4]);
                    next += 1;
                }
            }
            Part::Media(seed, len, layout) => {
                let value = |row| (2 * (1000 * seed + row)) as u32;
                let mut last = next;
                for row in 0..len {
                    let (seen, position) = match layout {
                        Layout::Line => (row..row + 1, [next + row as u32; 4]),
                        Layout::Span => (row..len, [next + row as u32; 4]),
                        Layout::Grid(width) => {
                            (row..row + 1, [next, next + (row / width) as u32, next + (row % width) as u32, next])
                        }
                        Layout::Memory => {
                            entries.push(value(row).into());
                            continue;
                        }
                    };
                    push_entry(&mut entries, &Seen::Values(seen.map(value).collect()), position);
                    last = position.into_iter().max().unwrap() + 1;
                }
                next = last;
            }
        }
    }
    numbers(&entries)
}

fn follow(parts: &[Part], logprobs: &Logprobs) -> bool {
    let logits = logits_after(parts);
    let total = logits.iter().map(|logit| logit.exp()).sum::<f32>().ln();
    let is_right = |&(token, logprob): &(Token, f32)| (logits[token as usize] - total - logprob).abs() < 1e-5;
    logprobs.top.len() == VOCAB && logprobs.top.iter().all(is_right)
}

fn any_layout() -> impl Strategy<Value = (usize, Layout)> {
    prop_oneof![
        prop::sample::select(vec![1, 20, 40]).prop_map(|len| (len, Layout::Line)),
        prop::sample::select(vec![1, 20, 40]).prop_map(|len| (len, Layout::Span)),
        prop::sample::select(vec![(1, 1), (2, 9), (8, 5)])
            .prop_map(|(width, height)| (width * height, Layout::Grid(width))),
    ]
}

prop_compose! {
    /// Few enough kinds of part for prompts to share starts.
    pub fn any_parts()(
        memory in prop::option::weighted(0.2, 0..2usize),
        parts in prop::collection::vec((prop::sample::select(vec![0, 3, 13]), 0..2usize, any_layout()), 1..4),
        end in 0..3usize,
    ) -> Vec<Part> {
        let part = |(words, seed, (len, layout))| [Part::Text(text(words, 0)), Part::Media(seed, len, layout)];
        let memory = memory.map(|seed| vec![Part::Media(seed, 70, Layout::Memory)]);
        [memory.unwrap_or_else(|| parts.into_iter().flat_map(part).collect()), vec![Part::Text(text(5, end))]].concat()
    }
}

proptest! {
    #![proptest_config(crate::seeded(100))]

    #[test]
    fn rows_reach_the_decoder_with_their_positions_in_any_batches(mut parts in any_parts(), batch_len in 1..90usize) {
        let outcome = Rig::new(Limits { batch_len, ..LIMITS }).run(request(&parts, 3));
        prop_assert_eq!(outcome.tokens.len(), 3);
        for (token, logprobs) in outcome.tokens.into_iter().zip(outcome.logprobs) {
            prop_assert!(follow(&parts, &logprobs));
            parts.push(Part::Text(vec![token]));
        }
    }
}

fn about(picture: usize, before: usize, question: usize) -> Request {
    request(&[Part::Text(text(before, 0)), Part::Media(picture, 100, Layout::Line), Part::Text(text(6, question))], 1)
}

#[test]
fn media_is_encoded_once_and_is_part_of_a_prefix() {
    let mut rig = Rig::new(LIMITS);
    let mut cost = |request| {
        rig.run(request);
        [&mut rig.rows_encoded, &mut rig.rows_run].map(std::mem::take)
    };
    assert_ne!(text(6, 1)[0], text(6, 2)[0]);
    assert_eq!(cost(about(0, 10, 1)), [100, 116]);
    assert_eq!(cost(about(0, 10, 2)), [0, 6]);
    assert_eq!(cost(about(0, 12, 1)), [0, 108]);
    assert_eq!(cost(about(1, 10, 1)), [100, 106]);
}

#[test]
fn only_the_pages_keep_an_earlier_memory() {
    let hearing = |window| request(&[Part::Media(window, 70, Layout::Memory), Part::Text(text(3, 0))], 1);
    let mut rig = Rig::new(LIMITS);
    [0, 1, 0].into_iter().for_each(|window| _ = rig.run(hearing(window)));
    assert_eq!(rig.rows_encoded, 2 * 70);
    rig.run(Request { ignores_cache: true, ..hearing(0) });
    assert_eq!(rig.rows_encoded, 3 * 70);
}

#[test]
fn media_that_many_wait_for_is_encoded_once() {
    let mut rig = Rig::new(LIMITS);
    (0..5).for_each(|before| _ = rig.add(about(0, before, 1)));
    rig.finish();
    assert_eq!(rig.rows_encoded, 100);
}

#[test]
fn a_reply_gets_a_token_in_every_step_of_an_encoding() {
    let mut rig = Rig::new(LIMITS);
    rig.add(greedy(&text(5, 0), 150));
    rig.step();
    rig.add(about(0, 0, 1));
    let steps = Vec::from_iter(std::iter::repeat_with(|| rig.step()).take_while(|work| work.has_encoded));
    assert!(steps.len() > 10 && steps.iter().all(|work| work.reply_rows == 1), "{steps:?}");
}

#[test]
fn a_small_picture_does_not_wait_for_every_tile_of_a_large_one() {
    let mut rig = Rig::new(LIMITS);
    let tiles = Vec::from_iter((0..9).map(|tile| Part::Media(tile, 20, Layout::Line)).chain([Part::Text(text(1, 0))]));
    rig.add(request(&tiles, 1));
    let small = rig.add(request(&[Part::Media(9, 20, Layout::Line), Part::Text(text(1, 0))], 1));
    while rig.outcomes.get(&small).is_none_or(|outcome| outcome.reason.is_none()) {
        rig.step();
    }
    assert_eq!(rig.rows_encoded, 40);
}

#[test]
fn an_encoding_stops_with_its_task() {
    let mut rig = Rig::new(LIMITS);
    let left = rig.add(about(0, 0, 1));
    assert!(rig.step().has_encoded);
    rig.engine.cancel(|id| id == left);
    assert!(rig.engine.is_idle() && rig.rows_encoded == 0);
    assert_eq!(rig.run(about(1, 0, 1)), Rig::new(LIMITS).run(about(1, 0, 1)));
}

#[test]
fn a_shift_drops_the_whole_of_the_media_that_it_touches() {
    let [first, second] = [0, 1].map(|seed| Part::Media(seed, 40, Layout::Grid(8)));
    let [opening, end] = [text(10, 0), text(CONTEXT - 91, 1)].map(Part::Text);
    let shift = Some(Shift { keep: 20, discard: Some(5) });
    let outcome =
        Rig::new(LIMITS).run(Request { shift, ..request(&[opening.clone(), first, second.clone(), end.clone()], 2) });
    assert!(follow(&[opening, second, end, Part::Text(vec![outcome.tokens[0]])], &outcome.logprobs[1]));
}
