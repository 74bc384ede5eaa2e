//! What is drafted, and when. That drafts change no result is also shown for any [mix](crate::mixes).

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use chaski_engine::{DraftModel, Drafting, Limits, Request, Sampling};
use chaski_graph::{Backend, Layout, Token};

use crate::drafters::*;
use crate::hashing::*;
use crate::media::{self, Part};

const LONG: Limits = Limits { context_len: 2000, cache_len: 20_000, spare_len: 20_000, parallel: 40, ..LIMITS };

fn rig(options: Drafting) -> Rig {
    drafting(Rig::new(LONG), options)
}

fn free(max_tokens: usize) -> Request {
    Request { logprobs: Some(2), ..greedy(&text(50, 0), max_tokens) }
}

fn dictated(prompt: &[Token], reply: &[Token]) -> Request {
    Request { constraint: Some(Box::new(Dictation(reply.to_vec()))), logprobs: Some(2), ..greedy(prompt, reply.len()) }
}

fn copying(len: usize, seed: usize) -> Request {
    dictated(&text(len, seed), &text(len, seed))
}

/// The steps that a request takes, and its drafts. Its outcome is that of a plain run.
fn run(rig: &mut Rig, request: Request) -> (usize, Tally) {
    let id = rig.add(request.clone());
    let steps = rig.finish();
    assert_eq!(rig.outcomes[&id], Rig::new(LONG).run(request));
    (steps, rig.tallies.remove(&id).unwrap())
}

#[test]
fn a_copy_of_the_prompt_takes_few_steps() {
    let (steps, tally) = run(&mut rig(by_ngrams()), copying(200, 0));
    assert!(steps < 30, "{steps}");
    assert_eq!(steps + tally.accepted(), 200);
}

#[test]
fn ngram_drafts_stop_where_they_fail_and_come_back_where_they_would_not() {
    let mut rig = rig(by_ngrams());
    let id = rig.add(dictated(&text(200, 0), &[text(500, 1), text(200, 0)].concat()));
    let mut reach = |len| {
        let before = rig.rows_rejected;
        let steps = (1..).find(|_| rig.step().tasks == 0 || rig.outcomes[&id].tokens.len() >= len);
        (steps.unwrap(), rig.rows_rejected - before)
    };
    reach(300);
    // One guess in seven is right by chance, which is too few.
    assert!(reach(500).1 < 120);
    assert!(reach(700).0 < 50);
}

#[test]
fn a_model_that_agrees_has_all_its_drafts_kept_whether_greedy_or_seeded() {
    let seeded = Sampling { seed: 5, presence_penalty: 0.5, logit_bias: vec![(1, 1.0)], ..Sampling::default() };
    for request in [free(150), Request { sampling: seeded, ..free(150) }] {
        let (steps, tally) = run(&mut rig(by_model(twin(LONG))), request);
        assert!(steps < 30 && tally.accepted() == tally.drafted(), "{steps}, {tally:?}");
    }
}

#[test]
fn drafts_are_as_long_as_the_options_and_the_request_allow() {
    for (min_len, max_len, max_draft, lens) in [(0, 3, None, 1..=3), (0, 9, Some(2), 1..=2), (12, 14, None, 12..=14)] {
        for source in [by_ngrams(), by_model(twin(LONG))] {
            let request = if source.ngrams { copying(200, 0) } else { free(200) };
            let (_, tally) = run(&mut rig(Drafting { min_len, max_len, ..source }), Request { max_draft, ..request });
            assert!(!tally.drafts.is_empty() && tally.drafts.iter().all(|(len, _)| lens.contains(len)), "{tally:?}");
        }
    }
    assert_eq!(run(&mut rig(by_model(twin(LONG))), Request { max_draft: Some(0), ..free(50) }).1.drafts, []);
}

#[test]
fn the_model_drafts_no_token_that_it_finds_too_unlikely() {
    let request = Request { logprobs: Some(0), ..free(200) };
    let mut rig = rig(Drafting { min_probability: 0.35, ..by_model(twin(LONG)) });
    let id = rig.add(request);
    while !rig.engine.is_idle() {
        let accepted = rig.step().reply_rows.saturating_sub(1);
        let mut drafted = rig.outcomes[&id].logprobs.iter().rev().skip(1).take(accepted);
        assert!(drafted.all(|logprobs| logprobs.chosen.exp() >= 0.35));
    }
    assert!(rig.tallies[&id].accepted() > 20, "{:?}", rig.tallies[&id]);
}

#[test]
fn a_model_that_is_wrong_is_dropped_and_comes_back_when_it_is_right() {
    let errs = Arc::new(AtomicBool::new(true));
    let switch = errs.clone();
    let mut rig = rig(by_model(erring(LONG, move |_| errs.load(Relaxed))));
    let id = rig.add(free(1500));
    (0..600).for_each(|_| _ = rig.step());
    assert!(rig.tallies[&id].drafted() < 60, "{:?}", rig.tallies[&id]);
    switch.store(false, Relaxed);
    assert!(rig.finish() < 400);
}

#[test]
fn a_model_that_is_as_large_as_the_main_one_is_only_tried() {
    let mut rig = rig(by_model(DraftModel { relative_size: 1.0, ..twin(LONG) }));
    for _ in 0..2 {
        let drafted = run(&mut rig, free(1000)).1.drafted();
        assert!((1..30).contains(&drafted), "{drafted}");
    }
}

#[test]
fn trials_of_such_a_model_thin_out_as_short_replies_go_on() {
    let mut rig = rig(by_model(DraftModel { relative_size: 1.0, ..twin(LONG) }));
    let is_tried = Vec::from_iter((0..200).map(|seed| run(&mut rig, greedy(&text(40, seed), 20)).1.drafted() > 0));
    assert!(!is_tried[..30].contains(&false));
    assert!((1..10).contains(&is_tried[100..].iter().filter(|is_tried| **is_tried).count()));
}

#[test]
fn the_first_replies_have_a_trial_however_long_their_prompts_and_later_ones_finish_theirs() {
    let mut rig = rig(by_model(DraftModel { relative_size: 1.0, ..twin(LONG) }));
    let mut is_tried = |len, seed| run(&mut rig, greedy(&text(len, seed), 30)).1.drafted() > 0;
    assert!((0..15).all(|seed| is_tried(1500, seed)) && is_tried(40, 15));
    // The credit lets one more begin, and is spent long before the model has read that prompt.
    assert_eq!([16, 17].map(|seed| is_tried(1500, seed)), [true, false]);
}

#[test]
fn a_model_that_pays_only_because_it_agrees_so_well_drafts_in_every_reply() {
    let mut rig = rig(by_model(DraftModel { relative_size: 0.75, ..twin(LONG) }));
    assert!((0..40).all(|seed| run(&mut rig, greedy(&text(600, seed), 20)).1.drafted() > 0));
}

#[test]
fn a_least_length_makes_a_model_draft_that_does_not_pay() {
    let model = DraftModel { relative_size: 1.0, ..erring(LONG, |_| true) };
    let mut rig = rig(Drafting { min_len: 4, max_len: 8, ..by_model(model) });
    for seed in 0..20 {
        let (steps, tally) = run(&mut rig, greedy(&text(200, seed), 40));
        assert!(tally.drafts.len() + 10 >= steps && tally.drafts.iter().all(|&(len, _)| len == 4), "{tally:?}");
    }
}

/// The tokens drafted for a request, by a made-up clock on which a step of each model takes the microseconds given.
fn drafted_at(main: fn(u64) -> u64, draft: Option<fn(u64) -> u64>, request: Request) -> Tally {
    let now = Arc::new(AtomicU64::new(0));
    let timed = |inner: Box<dyn Backend>, time: fn(u64) -> u64| {
        let now = now.clone();
        meddling(inner, move |batch, _| {
            now.fetch_add(time(batch.tokens().len() as u64), Relaxed);
            Ok(())
        })
    };
    let model = draft.map(|time| DraftModel { backend: timed(backend(LONG), time), ..twin(LONG) });
    let mut rig = drafting(Rig::wrapping(LONG, |inner| timed(inner, main)), model.map_or_else(by_ngrams, by_model));
    rig.engine = rig.engine.with_clock(move || Duration::from_micros(now.load(Relaxed)));
    run(&mut rig, request).1
}

#[test]
fn a_clock_shows_whether_a_small_model_is_slow() {
    let drafted = |draft| drafted_at(|rows| 1000 + 50 * rows, Some(draft), free(1000)).drafted();
    let (quick, slow) = (drafted(|_| 50), drafted(|_| 2000));
    assert!(quick > 800 && slow < 60, "{quick}, {slow}");
}

#[test]
fn a_clock_shows_whether_more_rows_are_cheap() {
    // A copy in which every eighth token is new.
    let edited = (0..).zip(text(900, 0)).map(|(index, token)| if index % 8 == 7 { (token + 1) % 7 } else { token });
    let request = dictated(&text(900, 0), &Vec::from_iter(edited));
    let [cheap, dear] = [|_| 1000, |rows| 1000 * rows].map(|main| drafted_at(main, None, request.clone()).drafted());
    assert!(cheap > 4 * dear, "{cheap}, {dear}");
}

#[test]
fn a_full_batch_has_no_drafts_until_it_empties() {
    let mut rig = rig(Drafting { ngrams: true, ..by_model(twin(LONG)) });
    let last = rig.add(copying(100, 0));
    (1..40).for_each(|seed| _ = rig.add(Request { max_tokens: Some(50), ..dictated(&[1, 2], &text(50, seed)) }));
    (0..50).for_each(|_| _ = rig.step());
    assert!(rig.tallies.values().all(|tally| tally.drafts.is_empty()));
    rig.finish();
    assert!(rig.tallies[&last].accepted() > 30);
}

#[test]
fn the_model_drafts_for_several_replies_in_one_step_and_reads_a_prompt_once() {
    let [widest, rows] = [(); 2].map(|()| Arc::new(AtomicU64::new(0)));
    let counts = (widest.clone(), rows.clone());
    let backend = meddling(backend(LONG), move |batch, _| {
        counts.0.fetch_max(batch.sequences().len() as u64, Relaxed);
        counts.1.fetch_add(batch.tokens().len() as u64, Relaxed);
        Ok(())
    });
    let mut rig = rig(by_model(DraftModel { backend, ..twin(LONG) }));
    run(&mut rig, greedy(&text(1500, 0), 20));
    (0..3).for_each(|token| _ = rig.add(greedy(&[text(1500, 0), vec![token]].concat(), 20)));
    rig.finish();
    assert_eq!(widest.load(Relaxed), 3);
    assert!((1500..1600).contains(&rows.load(Relaxed)));
}

#[test]
fn replies_go_on_whatever_the_model_lacks() {
    let short = twin(Limits { context_len: 80, cache_len: 96, ..LONG });
    for model in [failing_after(LONG, 5), short, resized(LONG, VOCAB + 2), resized(LONG, VOCAB - 1)] {
        assert!(run(&mut rig(by_model(model)), free(100)).1.drafted() > 0);
    }
    let parts = [Part::Text(text(9, 0)), Part::Media(1, 40, Layout::Grid(8)), Part::Text(text(9, 1))];
    let request = Request { adapters: vec![1.0], ..media::request(&parts, 100) };
    assert!(run(&mut rig(by_model(twin(LONG))), request).1.drafted() > 0);
}

#[test]
fn a_back_end_that_cannot_trim_gets_no_drafts() {
    let mut rig = drafting(crate::unpaged::rig(LONG), Drafting { ngrams: true, ..by_model(twin(LONG)) });
    assert_eq!(run(&mut rig, copying(100, 0)).1.drafts, []);
}

#[test]
fn rejected_rows_are_not_in_the_cache() {
    let (prompt, mut rig) = (text(100, 0), rig(by_ngrams()));
    // The reply stops in the middle of a draft, which the next prompt goes on with.
    let reply = [&prompt[..50], &[(prompt[50] + 1) % 7]].concat();
    let request = Request { max_tokens: None, ..dictated(&prompt, &reply) };
    assert!(run(&mut rig, request).1.accepted() > 30 && rig.rows_rejected > 0);
    assert_eq!(run(&mut rig, dictated(&prompt.repeat(2), &[0])).1.cached, 150);
}
