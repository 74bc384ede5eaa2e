//! Pages that go to an archive, and come back.

use chaski_engine::{Limits, Readout, Request, Task};
use chaski_graph::{Layout, PAGE_LEN};

use crate::hashing::*;
use crate::media::{self, Part};
use crate::shelf::Shelf;

const LONG: Limits = Limits { context_len: 4000, cache_len: 8000, ..LIMITS };

fn request(len: usize, seed: usize) -> Request {
    Request { logprobs: Some(VOCAB), ..greedy(&text(len, seed), 1) }
}

/// The tokens that a task finds in the caches. Its outcome is that of a cold run.
fn cached(rig: &mut Rig, task: impl Into<Task> + Clone) -> usize {
    let id = rig.add(task.clone());
    rig.finish();
    assert_eq!(rig.outcomes[&id], Rig::new(LONG).run(task));
    rig.tallies[&id].cached
}

#[test]
fn after_a_restart_only_what_fills_no_page_is_computed() {
    for (len, found) in [(31, 0), (32, 31), (33, 32), (100, 96), (128, 127)] {
        let shelf = Shelf::default();
        shelf.rig(LIMITS).run(request(len, 0));
        let mut rig = shelf.rig(LIMITS);
        assert_eq!((cached(&mut rig, request(len, 0)), rig.rows_run), (found, len - found));
        assert_eq!(shelf.get().stored.len(), len / PAGE_LEN);
    }
}

#[test]
fn pages_are_handed_over_in_order_by_the_step_that_fills_them() {
    let shelf = Shelf::default();
    let mut rig = shelf.rig(Limits { batch_len: 70, ..LIMITS });
    rig.add(greedy(&text(90, 0), 8));
    assert_eq!([(); 9].map(|()| rig.step().saved_pages), [2, 0, 0, 0, 0, 0, 0, 1, 0]);
    let [a, b, c] = [0, 1, 2].map(|index| shelf.key(index));
    assert_eq!(shelf.get().stored, [(a, None), (b, Some(a)), (c, Some(b))]);
    assert_eq!(shelf.get().touched, [a, b, c]);
}

#[test]
fn an_evicted_prompt_comes_back_even_if_the_archive_was_busy_or_had_lost_it() {
    for (is_busy, is_lost) in [(false, false), (true, false), (false, true)] {
        let shelf = Shelf::default();
        shelf.get().is_busy = is_busy;
        let mut rig = shelf.rig(Limits { cache_len: CONTEXT, ..LIMITS });
        rig.add(request(170, 0));
        rig.step();
        shelf.get().pages.retain(|_, _| !is_lost);
        rig.run(request(CONTEXT, 1));
        assert_eq!(cached(&mut rig, request(170, 0)), 160);
    }
}

#[test]
fn a_prompt_that_the_archive_has_lost_is_saved_at_its_next_use() {
    let shelf = Shelf::default();
    let mut rig = shelf.rig(LIMITS);
    rig.run(request(100, 0));
    shelf.get().pages.clear();
    rig.run(request(150, 0));
    assert_eq!(cached(&mut shelf.rig(LIMITS), request(150, 0)), 128);
}

#[test]
fn an_archive_that_takes_nothing_is_offered_a_page_at_each_use_and_at_its_eviction() {
    let shelf = Shelf::default();
    shelf.get().is_full = true;
    let mut rig = shelf.rig(Limits { cache_len: CONTEXT, ..LIMITS });
    [0, 0, 0, 0, 1].into_iter().for_each(|seed| _ = rig.run(request(CONTEXT, seed)));
    assert_eq!(shelf.get().stored.len(), (4 + 1) * 6 + 6);
}

#[test]
fn a_prompt_is_saved_however_often_the_archive_has_refused_or_lost_it() {
    let shelf = Shelf::default();
    let mut rig = shelf.rig(LIMITS);
    for is_full in [true, true, true, false, false, false, false] {
        shelf.get().pages.clear();
        shelf.get().is_full = is_full;
        rig.run(request(100, 0));
        assert_eq!(shelf.get().pages.len(), if is_full { 0 } else { 3 });
    }
}

#[test]
fn one_run_replaces_all_damaged_pages_even_if_they_are_evicted_first() {
    for is_busy in [false, true] {
        let shelf = Shelf::default();
        shelf.rig(LIMITS).run(request(170, 0));
        let first = shelf.key(0);
        shelf.get().pages.iter_mut().filter(|(key, _)| **key != first).for_each(|(_, page)| page.truncate(1));
        shelf.get().is_busy = is_busy;
        let mut rig = shelf.rig(Limits { cache_len: CONTEXT, ..LIMITS });
        rig.add(request(170, 0));
        rig.run(request(CONTEXT, 1));
        assert_eq!(cached(&mut shelf.rig(LIMITS), request(170, 0)), 160);
        assert_eq!(shelf.get().stored.len(), 5 + 4 + 6);
    }
}

#[test]
fn a_request_that_ignores_the_cache_is_not_saved() {
    let shelf = Shelf::default();
    let mut rig = shelf.rig(Limits { cache_len: CONTEXT, ..LIMITS });
    (0..2).for_each(|seed| _ = rig.run(Request { ignores_cache: true, ..greedy(&text(100, seed), 50) }));
    rig.engine.save();
    assert_eq!(shelf.get().stored, []);
}

#[test]
fn a_busy_archive_is_waited_for_only_when_no_task_is() {
    let shelf = Shelf::default();
    shelf.get().is_busy = true;
    let mut rig = shelf.rig(LIMITS);
    rig.add(greedy(&text(100, 0), 5));
    (0..5).for_each(|_| assert_eq!(rig.step().tasks, 1));
    assert_eq!(shelf.get().waits, 0);
    assert_eq!((rig.finish(), shelf.get().waits), (3, 3));
}

#[test]
fn saving_hands_over_all_at_once_and_disturbs_no_task() {
    let shelf = Shelf::default();
    shelf.get().is_busy = true;
    let mut rig = shelf.rig(LIMITS);
    let id = rig.add(greedy(&text(100, 0), 5));
    rig.step();
    rig.engine.save();
    assert!(shelf.get().is_flushed);
    assert_eq!(shelf.get().stored.len(), 3);
    rig.finish();
    assert_eq!(rig.outcomes[&id], Rig::new(LIMITS).run(greedy(&text(100, 0), 5)));
}

#[test]
fn a_page_that_is_missing_or_damaged_or_cannot_be_imported_is_computed() {
    for damage in [None, Some(vec![0]), Some(vec![UNFIT; PAGE_BYTES])] {
        let (shelf, is_stored_anew) = (Shelf::default(), damage.as_ref().is_none_or(|bytes| bytes.len() == 1));
        shelf.rig(LIMITS).run(request(150, 0));
        let key = shelf.key(2);
        shelf.get().pages.remove(&key);
        shelf.get().pages.extend(damage.map(|bytes| (key, bytes)));
        // Memory has the start of that page, which a failed import spoils.
        let mut rig = shelf.rig(LIMITS);
        rig.run(request(70, 0));
        assert_eq!(cached(&mut rig, request(150, 0)), if is_stored_anew { 70 } else { 64 });
        assert_eq!(cached(&mut shelf.rig(LIMITS), request(150, 0)), if is_stored_anew { 128 } else { 64 });
    }
}

#[test]
fn a_page_is_found_only_after_the_same_tokens_media_and_scales() {
    let prompt = |first, seed, layout, adapters: &[f32]| {
        let parts = [Part::Text(vec![first; 40]), Part::Media(seed, 40, layout), Part::Text(text(60, 0))];
        Request { adapters: adapters.to_vec(), ..media::request(&parts, 1) }
    };
    let shelf = Shelf::default();
    let found = |request| cached(&mut shelf.rig(LIMITS), request);
    assert_eq!(found(prompt(1, 1, Layout::Span, &[0.5])), 0);
    assert_eq!(found(prompt(2, 1, Layout::Span, &[0.5])), 0);
    assert_eq!(found(prompt(1, 2, Layout::Span, &[0.5])), 32);
    assert_eq!(found(prompt(1, 1, Layout::Grid(8), &[0.5])), 32);
    assert_eq!(found(prompt(1, 1, Layout::Span, &[0.0, 0.5])), 0);
    assert_eq!(found(prompt(1, 1, Layout::Span, &[])), 0);
    let mut rig = shelf.rig(LIMITS);
    assert_eq!((cached(&mut rig, prompt(1, 1, Layout::Span, &[0.5, -0.0])), rig.rows_encoded), (128, 0));
}

#[test]
fn rows_that_are_to_be_computed_are_not_restored() {
    let shelf = Shelf::default();
    shelf.rig(LIMITS).run(request(150, 0));
    assert_eq!(cached(&mut shelf.rig(LIMITS), Request { ignores_cache: true, ..request(150, 0) }), 0);
    assert_eq!(cached(&mut shelf.rig(LIMITS), Request { scored_tokens: 99, ..request(150, 0) }), 50);
    assert_eq!(cached(&mut shelf.rig(LIMITS), reading(&text(150, 0), Readout::Mean)), 0);
    assert_eq!(cached(&mut shelf.rig(LIMITS), reading(&text(190, 0), Readout::Last)), 128);
    assert_eq!(shelf.get().stored.len(), 4);
}

#[test]
fn a_long_restore_goes_in_slices_between_tokens_and_can_be_cancelled() {
    let shelf = Shelf::default();
    shelf.rig(LONG).run(request(3900, 0));
    let mut rig = shelf.rig(LONG);
    let streaming = rig.add(greedy(&[1], 100));
    rig.step();
    let long = rig.add(request(3900, 0));
    for steps in 2..=3 {
        assert_eq!((rig.step().restored_rows, rig.outcomes[&streaming].tokens.len()), (1024, steps));
    }
    rig.engine.cancel(|id| id == long);
    assert_eq!((rig.step().restored_rows, rig.engine.occupancy().pages_in_use), (0, [1, 0, 0]));
    assert_eq!(cached(&mut rig, request(3900, 0)), 3900 / PAGE_LEN * PAGE_LEN);
}

#[test]
fn a_prompt_that_arrives_many_times_at_once_is_restored_once() {
    let shelf = Shelf::default();
    shelf.rig(LONG).run(request(2000, 0));
    let mut rig = shelf.rig(LONG);
    (0..4).for_each(|_| _ = rig.add(request(2000, 0)));
    assert_eq!((0..5).map(|_| rig.step().restored_rows).sum::<usize>(), 1984);
    assert!(rig.engine.is_idle());
}
