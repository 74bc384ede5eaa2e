//! Any mix of arrivals, cancels, chunk sizes, cache hits and preemptions.

use chaski_engine::{Limits, Readout, Request, Sampling, Shift, Task};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use crate::hashing::*;
use crate::media;

prop_compose! {
    /// Prompts share starts of any length, and part at any point.
    fn any_prompt()(shared in 0..160usize, own in 1..=40usize, family in 0..2usize, seed in 0..3usize) -> Vec<u32> {
        [text(shared, family), text(own, seed)].concat()
    }
}

prop_compose! {
    fn any_request()(
        prompt in any_prompt(), seed in 0..3u64, max_tokens in 0..80usize,
        scored_tokens in prop_oneof![3 => Just(0), 1 => 0..200usize],
        ignores_cache in prop::bool::weighted(0.1),
        shift in prop::option::weighted(0.3, (0..250usize, prop::option::of(1..40usize))),
        dictated in prop::option::weighted(0.1, 0..40usize),
    ) -> Request {
        Request {
            sampling: Sampling { seed, presence_penalty: 0.5, ..Sampling::default() },
            shift: shift.map(|(keep, discard)| Shift { keep, discard }),
            constraint: dictated.map(|len| Box::new(Dictation(text(len, 9))) as _),
            logprobs: Some(3),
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
        1 => (any_prompt(), prop::sample::select(readouts)).prop_map(|(tokens, readout)| reading(&tokens, readout).into()),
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

fn assert_mixes_are_solo_runs(rig: fn(Limits) -> Rig) {
    let arrival = (prop::collection::vec(any_task(), 1..3), 0..20usize, prop::option::weighted(0.2, 0..10usize));
    let mix = (prop::collection::vec(arrival, 1..8), 1..120usize, 1..8usize, CONTEXT..3 * CONTEXT);
    let preemptions = std::cell::Cell::new(0);
    let result = TestRunner::new(crate::seeded(150)).run(&mix, |(arrivals, batch_len, parallel, cache_len)| {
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
        prop_assert_eq!(rig.engine.occupancy().pages_in_use, 0);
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
}
