//! Any mix of arrivals, cancels, chunk sizes, cache hits, preemptions, adapters, drafts, archives, windows and states.

use std::cell::Cell;

use chaski_engine::{Drafting, Limits, Reading, Readout, Request, Sampling, Shift, StateLimits, Task};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use crate::drafters::{drafting, erring, failing_after, resized};
use crate::hashing::*;
use crate::media;
use crate::shelf::Shelf;

fn any_scales() -> impl Strategy<Value = Vec<f32>> {
    prop::sample::select(vec![vec![], vec![], vec![], vec![-0.0], vec![1.0], vec![1.0, 0.0], vec![0.0, 1.0]])
}

prop_compose! {
    /// With a bias, a reply repeats itself enough for n-grams.
    fn any_sampling()(
        seed in 0..3u64, is_greedy: bool, top_k in 2..9usize, has_penalty: bool, bias in prop::option::of(2.0..5.0f32),
    ) -> Sampling {
        Sampling {
            seed,
            top_k,
            temperature: if is_greedy { 0.0 } else { 0.8 },
            presence_penalty: if has_penalty { 0.5 } else { 0.0 },
            logit_bias: bias.map(|bias| (2, bias)).into_iter().collect(),
            ..Sampling::default()
        }
    }
}

prop_compose! {
    /// Prompts share starts of any length, and part at any point.
    fn any_prompt()(shared in 0..160usize, own in 1..=40usize, family in 0..2usize, seed in 0..3usize) -> Vec<u32> {
        [text(shared, family), text(own, seed)].concat()
    }
}

prop_compose! {
    fn any_request()(
        prompt in any_prompt(), sampling in any_sampling(), max_tokens in 0..80usize, adapters in any_scales(),
        scored_tokens in prop_oneof![3 => Just(0), 1 => 0..200usize],
        ignores_cache in prop::bool::weighted(0.1),
        shift in prop::option::weighted(0.3, (0..250usize, prop::option::of(1..40usize))),
        dictated in prop::option::weighted(0.2, (0..80usize, 0..3usize)),
        (logprobs, logprobs_after_sampling) in (prop::option::weighted(0.7, Just(3)), any::<bool>()),
        stop_token in prop::option::weighted(0.15, 0..VOCAB as u32),
        max_draft in prop::option::weighted(0.2, 0..4usize),
        boundaries in prop::collection::btree_set(1..200usize, 0..5),
    ) -> Request {
        Request {
            sampling,
            shift: shift.map(|(keep, discard)| Shift { keep, discard }),
            constraint: dictated.map(|(len, seed)| Box::new(Dictation(text(len, seed))) as _),
            stop_tokens: stop_token.into_iter().collect(),
            logprobs,
            logprobs_after_sampling,
            adapters,
            max_draft,
            boundaries: boundaries.into_iter().collect(),
            scored_tokens,
            ignores_cache,
            ..greedy(&prompt, max_tokens)
        }
    }
}

fn any_task() -> impl Strategy<Value = Task> {
    let readouts = vec![Readout::Each, Readout::Mean, Readout::First, Readout::Last, Readout::Logits(vec![1, 4])];
    prop_oneof![
        4 => any_request().prop_map(Task::from),
        3 => (media::any_parts(), any_request()).prop_map(|(parts, request)| {
            let Request { prompt, media, .. } = media::request(&parts, 0);
            Request { prompt, media, scored_tokens: 0, ..request }.into()
        }),
        1 => (any_prompt(), prop::sample::select(readouts), any_scales()).prop_map(|(tokens, readout, adapters)| {
            Reading { adapters, ..reading(&tokens, readout) }.into()
        }),
    ]
}

#[test]
fn any_mix_gives_each_task_its_solo_run_and_leaks_no_page() {
    assert_mixes_are_solo_runs(Rig::new);
}

#[test]
fn so_it_does_if_sequences_cannot_be_trimmed_or_shared() {
    assert_mixes_are_solo_runs(crate::unpaged::rig);
}

#[test]
fn so_it_does_with_drafts() {
    let [_, accepted, rejected] =
        assert_mixes_are_solo_runs(|limits| drafting(Rig::new(limits), some_drafting(limits)));
    assert!(accepted > 3000 && rejected > 3000, "the mixes hardly draft: {accepted}, {rejected}");
}

#[test]
fn so_it_does_with_drafts_and_an_archive_that_is_slow_forgetful_and_left_by_other_engines() {
    let shelf = Shelf::default();
    let [cached, ..] = assert_mixes_are_solo_runs(|limits| {
        shelf.get().is_busy = limits.batch_len % 2 == 0;
        shelf.get().pages.retain(|key, _| hash((key, limits.cache_len)) % 50 > 0);
        shelf.attach(drafting(Rig::new(limits), some_drafting(limits)))
    });
    assert!(cached > 30_000, "the mixes hardly restore: {cached}");
}

#[test]
fn so_it_does_with_windows_and_recurrent_states() {
    let [cached, ..] = assert_mixes_are_solo_runs(|limits| Rig::new(some_states(limits, 0)));
    assert!(cached > 3000, "the mixes hardly go on from a snapshot: {cached}");
}

#[test]
fn so_it_does_with_those_and_drafts_and_the_archive() {
    let shelf = Shelf::default();
    let [cached, accepted, rejected] = assert_mixes_are_solo_runs(|limits| {
        shelf.get().is_busy = limits.batch_len % 2 == 0;
        shelf.get().pages.retain(|key, _| hash((key, limits.cache_len)) % 50 > 0);
        let damaged = |(key, _): &(&_, _)| hash((key, limits.batch_len)).is_multiple_of(200);
        shelf.get().pages.iter_mut().filter(damaged).for_each(|(_, page)| page.truncate(1));
        shelf.attach(drafting(Rig::new(some_states(limits, 0)), some_drafting(some_states(limits, 1))))
    });
    assert!(cached > 10_000 && accepted > 1000 && rejected > 1000, "{cached}, {accepted}, {rejected}");
}

/// A model that needs snapshots, with sizes that vary with the limits.
fn some_states(limits: Limits, model: u8) -> Limits {
    let pick = |salt: u8, count: u64| (hash((salt, model, limits.batch_len, limits.cache_len)) % count) as usize;
    let window = [0, 0, 1, 5, 32, 33, 70, usize::MAX][pick(0, 8)];
    let states = StateLimits {
        window,
        is_recurrent: window == 0 || pick(1, 3) == 0,
        sequences: 1 + pick(2, 6),
        snapshots: pick(3, 12),
        min_distance: pick(4, 80),
        draft_len: pick(5, 6),
    };
    Limits { states, ..limits }
}

/// Options that vary with the limits.
fn some_drafting(limits: Limits) -> Drafting {
    let pick = |salt: u8, count: u64| (hash((salt, limits.batch_len, limits.cache_len)) % count) as usize;
    let own = Limits { context_len: CONTEXT - 30 * pick(0, 2), batch_len: 1 + pick(1, 100), ..limits };
    let model = match pick(2, 6) {
        0 => None,
        1 => Some(failing_after(own, 30)),
        2 => Some(resized(own, VOCAB - 1 + pick(3, 3))),
        _ => Some(erring(own, |step| step % 7 == 0)),
    };
    let (min_len, max_len, min_probability) = (pick(4, 4), 1 + pick(5, 40), 0.2 * pick(6, 2) as f32);
    Drafting { ngrams: model.is_none() || pick(7, 2) == 0, model, min_len, max_len, min_probability }
}

/// Returns how many tokens came from the caches, how many from drafts, and how many of drafts were rejected.
fn assert_mixes_are_solo_runs(rig: impl Fn(Limits) -> Rig) -> [usize; 3] {
    let arrival = (prop::collection::vec(any_task(), 1..3), 0..20usize, prop::option::weighted(0.2, 0..10usize));
    let mix = (prop::collection::vec(arrival, 1..8), 1..120usize, 1..8usize, CONTEXT..3 * CONTEXT);
    let (preemptions, totals) = (Cell::new(0), Cell::new([0; 3]));
    let result = TestRunner::new(crate::seeded(200)).run(&mix, |(arrivals, batch_len, parallel, cache_len)| {
        let mut rig = rig(Limits { batch_len, parallel, cache_len, spare_len: cache_len / 2, ..LIMITS });
        let (mut added, mut cancelled) = (Vec::new(), Vec::new());
        for (tasks, steps, victim) in arrivals {
            added.extend(rig.engine.add_all(tasks.clone()).unwrap().into_iter().zip(tasks));
            (0..steps).for_each(|_| _ = rig.step());
            cancelled.extend(victim.and_then(|victim| Some(added.get(victim)?.0)));
            rig.engine.cancel(|id| cancelled.contains(&id));
        }
        rig.finish();
        preemptions.set(preemptions.get() + rig.engine.occupancy().preemptions);
        for tally in rig.tallies.values() {
            let [cached, accepted, rejected] = totals.get();
            totals.set([
                cached + tally.cached,
                accepted + tally.accepted(),
                rejected + tally.drafted() - tally.accepted(),
            ]);
        }
        prop_assert_eq!(rig.engine.occupancy().pages_in_use, [0; 3]);
        for (id, task) in added {
            let (found, solo) = (rig.outcomes.remove(&id).unwrap_or_default(), Rig::new(LIMITS).run(task));
            if cancelled.contains(&id) {
                prop_assert!(solo.tokens.starts_with(&found.tokens) && solo.logprobs.starts_with(&found.logprobs));
                prop_assert!(solo.scores.starts_with(&found.scores));
            } else {
                prop_assert_eq!(found, solo);
            }
        }
        Ok(())
    });
    result.unwrap();
    assert!(preemptions.get() > 50, "the mixes hardly preempt: {}", preemptions.get());
    totals.get()
}
