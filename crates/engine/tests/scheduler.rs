//! The scheduler and the page pool, on a back end whose logits are a hash of what it reads from its pages.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use chaski_engine::{Engine, Event, FinishReason, Limits, Request, RequestId, Sampling};
use chaski_graph::{Backend, Batch, Outputs, PAGE_LEN, PageId, Rows, Token};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const VOCAB: usize = 7;
const CONTEXT: usize = 200;

/// Like a real key, an entry depends on every token up to its own.
fn entry(tokens: &[Token]) -> u64 {
    tokens.iter().fold(0, |before, token| hash((before, token)))
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn logits(entries: &[u64]) -> [f32; VOCAB] {
    let state = hash(entries);
    std::array::from_fn(|token| (hash((state, token)) % 4096) as f32 / 1024.0)
}

#[derive(Default)]
struct Hashing {
    pages: HashMap<PageId, [u64; PAGE_LEN]>,
    outputs: Vec<f32>,
    rows_run: Arc<AtomicUsize>,
    limits: Option<Limits>,
}

impl Backend for Hashing {
    fn submit(&mut self, batch: &Batch) -> chaski_graph::Result<()> {
        let limits = self.limits.unwrap();
        assert!(batch.tokens().len() <= limits.batch_len);
        self.rows_run.fetch_add(batch.tokens().len(), Ordering::Relaxed);
        self.outputs.clear();
        for sequence in batch.sequences() {
            let pages = batch.pages(sequence);
            assert!(!sequence.rows.is_empty() && pages.iter().all(|page| page * PAGE_LEN < limits.cache_len));
            let mut entries =
                Vec::from_iter((0..sequence.past).map(|i| self.pages[&pages[i / PAGE_LEN]][i % PAGE_LEN]));
            for row in sequence.rows.clone() {
                let (index, entry) = (entries.len(), hash((entries.last().unwrap_or(&0), batch.tokens()[row])));
                self.pages.entry(pages[index / PAGE_LEN]).or_default()[index % PAGE_LEN] = entry;
                entries.push(entry);
                self.outputs
                    .extend(batch.picks(Rows::Outputs).contains(&row).then(|| logits(&entries)).into_iter().flatten());
            }
        }
        Ok(())
    }

    fn outputs(&mut self) -> Outputs<'_> {
        Outputs { logits: &mut self.outputs, ..Outputs::default() }
    }

    fn copy_page(&mut self, from: PageId, to: PageId) -> chaski_graph::Result<()> {
        self.pages.insert(to, self.pages[&from]);
        Ok(())
    }
}

fn engine(batch_len: usize, cache_len: usize) -> (Engine, Arc<AtomicUsize>) {
    let limits = Limits { vocab_size: VOCAB, context_len: CONTEXT, batch_len, cache_len, spare_len: cache_len / 2 };
    let backend = Hashing { limits: Some(limits), ..Hashing::default() };
    let rows_run = backend.rows_run.clone();
    (Engine::new(Box::new(backend), limits), rows_run)
}

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    scores: Vec<f32>,
    tokens: Vec<Token>,
    reason: Option<FinishReason>,
}

fn step(engine: &mut Engine, outcomes: &mut HashMap<RequestId, Outcome>) {
    pollster::block_on(engine.step(|id, event| {
        let outcome = outcomes.entry(id).or_default();
        assert_eq!(outcome.reason, None);
        match event {
            Event::Started { .. } => assert_eq!(*outcome, Outcome::default()),
            Event::Scored(score) => outcome.scores.push(score),
            Event::Token(token, _) => outcome.tokens.push(token),
            Event::Finished(reason) => outcome.reason = Some(reason),
            Event::Failed(error) => panic!("{error}"),
        }
    }))
    .unwrap();
}

fn run(engine: &mut Engine, request: Request) -> Outcome {
    let (id, mut outcomes) = (engine.add(request).unwrap(), HashMap::new());
    while !engine.is_idle() {
        step(engine, &mut outcomes);
    }
    outcomes.remove(&id).unwrap()
}

fn greedy(prompt: &[Token], max_tokens: usize) -> Request {
    let sampling = Sampling { temperature: 0.0, ..Sampling::default() };
    Request { prompt: prompt.to_vec(), max_tokens: Some(max_tokens), sampling, ..Request::default() }
}

fn text(len: usize, seed: usize) -> Vec<Token> {
    (0..len).map(|index| (hash((index, seed)) % VOCAB as u64) as Token).collect()
}

fn logits_after(tokens: &[Token]) -> [f32; VOCAB] {
    logits(&Vec::from_iter((1..=tokens.len()).map(|len| entry(&tokens[..len]))))
}

#[test]
fn a_reply_and_its_scores_follow_the_logits() {
    let mut tokens = text(70, 0);
    let outcome = run(&mut engine(9, CONTEXT).0, Request { scored_tokens: 20, ..greedy(&tokens, 40) });
    assert_eq!((outcome.scores.len(), outcome.tokens.len()), (20, 40));
    for (index, score) in (50..).zip(outcome.scores) {
        let weights = logits_after(&tokens[..index]).map(f32::exp);
        assert!((score - (weights[tokens[index] as usize] / weights.iter().sum::<f32>()).ln()).abs() < 1e-5);
    }
    for token in outcome.tokens {
        let logits = logits_after(&tokens);
        assert!(logits.iter().all(|&other| other <= logits[token as usize]));
        tokens.push(token);
    }
}

#[test]
fn a_reply_says_why_it_ended() {
    let engine = &mut engine(64, CONTEXT).0;
    let mut ending = |request| {
        let outcome = run(engine, request);
        (outcome.tokens.len(), outcome.reason.unwrap())
    };
    assert_eq!(ending(greedy(&[1], 0)), (0, FinishReason::MaxTokens));
    assert_eq!(ending(greedy(&[1], 5)), (5, FinishReason::MaxTokens));
    assert_eq!(ending(greedy(&text(CONTEXT - 2, 0), 50)), (3, FinishReason::ContextFull));
    assert_eq!(ending(Request { stop_tokens: Vec::from_iter(0..7), ..greedy(&[1], 5) }), (0, FinishReason::Stop));
}

#[test]
fn only_new_tokens_are_computed() {
    let (mut engine, rows_run) = engine(64, 4 * CONTEXT);
    let mut cost =
        |prompt: &[Token]| (run(&mut engine, greedy(prompt, 10)).tokens, rows_run.swap(0, Ordering::Relaxed));
    let first_turn = text(70, 0);
    let (reply, rows) = cost(&first_turn);
    assert_eq!(rows, 70 + 9);
    assert_eq!(cost(&[&first_turn[..], &reply, &text(20, 1)].concat()).1, 1 + 20 + 9);
    assert_eq!(cost(&text(50, 2)).1, 50 + 9);
    assert_eq!(cost(&first_turn), (reply, 1 + 9));
    assert_eq!(cost(&[&first_turn[..45], &[(first_turn[45] + 1) % 7; 5]].concat()).1, 5 + 9);
}

#[test]
fn finished_requests_do_not_grow_the_cache_past_its_spare_room() {
    let limits = Limits { vocab_size: VOCAB, context_len: CONTEXT, batch_len: 64, cache_len: 100_000, spare_len: 64 };
    // The back end refuses any page past these: three for a request, two spare, and the one that exceeds them.
    let backend = Hashing { limits: Some(Limits { cache_len: 6 * PAGE_LEN, ..limits }), ..Hashing::default() };
    let mut engine = Engine::new(Box::new(backend), limits);
    for seed in 0..50 {
        assert_eq!(run(&mut engine, greedy(&text(90, seed), 3)).tokens.len(), 3);
    }
}

#[test]
fn a_long_prompt_does_not_stall_a_reply() {
    let (mut engine, mut outcomes) = (engine(16, 2 * CONTEXT).0, HashMap::new());
    let streaming = engine.add(greedy(&[1], 100)).unwrap();
    engine.add(greedy(&text(CONTEXT, 0), 1)).unwrap();
    for steps in 1..20 {
        step(&mut engine, &mut outcomes);
        assert_eq!(outcomes[&streaming].tokens.len(), steps);
    }
}

#[test]
fn requests_that_cannot_run_are_refused() {
    let refusal = |request| engine(8, CONTEXT).0.add(request).unwrap_err().to_string();
    assert!(refusal(greedy(&[], 1)).contains("empty"));
    assert!(refusal(greedy(&text(201, 0), 1)).contains("201 tokens, but the context holds 200"));
    assert!(refusal(greedy(&[7], 1)).contains("token 7"));
    let sampling = Sampling { logit_bias: vec![(99, 1.0)], ..Sampling::default() };
    assert!(refusal(Request { sampling, ..greedy(&[1], 1) }).contains("token 99"));
}

prop_compose! {
    /// Prompts share starts of any length, and part at any point.
    fn any_request()(
        shared in 0..140usize, own in 1..40usize, family in 0..2usize, seed in 0..3usize,
        max_tokens in 0..80usize, scored_tokens in prop_oneof![3 => Just(0), 1 => 0..200usize],
    ) -> Request {
        let sampling = Sampling { seed: seed as u64, presence_penalty: 0.5, ..Sampling::default() };
        Request { sampling, scored_tokens, ..greedy(&[text(shared, family), text(own, seed)].concat(), max_tokens) }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_mix_of_requests_gives_each_its_solo_run(
        arrivals in prop::collection::vec((any_request(), 0..20usize, prop::option::weighted(0.2, 0..10usize)), 1..10),
        batch_len in 1..80usize,
        cache_len in CONTEXT..3 * CONTEXT,
    ) {
        let (mut shared, mut outcomes) = (engine(batch_len, cache_len).0, HashMap::new());
        let (mut requests, mut cancelled) = (Vec::new(), Vec::new());
        for (request, steps, victim) in arrivals {
            requests.push((shared.add(request.clone()).unwrap(), request));
            (0..steps).for_each(|_| step(&mut shared, &mut outcomes));
            if let Some((id, _)) = victim.and_then(|victim| requests.get(victim)) {
                shared.cancel(*id);
                cancelled.push(*id);
            }
        }
        while !shared.is_idle() {
            step(&mut shared, &mut outcomes);
        }
        prop_assert_eq!(shared.pages_in_use(), 0);
        for (id, request) in requests {
            let (found, solo) = (outcomes.remove(&id).unwrap_or_default(), run(&mut engine(CONTEXT, CONTEXT).0, request));
            if cancelled.contains(&id) {
                prop_assert!(solo.tokens.starts_with(&found.tokens) && solo.scores.starts_with(&found.scores));
            } else {
                prop_assert_eq!(found, solo);
            }
        }
    }
}
