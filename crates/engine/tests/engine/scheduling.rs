//! What is computed, and in which order.

use std::cell::Cell;
use std::mem::take;
use std::time::Duration;

use chaski_engine::{Constraint, Limits, Occupancy, Request, Task};
use chaski_graph::Token;

use crate::hashing::*;

#[test]
fn only_new_tokens_are_computed() {
    let mut rig = Rig::new(Limits { batch_len: 64, ..LIMITS });
    let mut cost = |prompt: &[Token]| (rig.run(greedy(prompt, 10)).tokens, take(&mut rig.rows_run));
    let first_turn = text(70, 0);
    let (reply, rows) = cost(&first_turn);
    assert_eq!(rows, 70 + 9);
    assert_eq!(cost(&[&first_turn[..], &reply, &text(20, 1)].concat()).1, 1 + 20 + 9);
    assert_eq!(cost(&text(50, 2)).1, 50 + 9);
    assert_eq!(cost(&first_turn), (reply, 1 + 9));
    assert_eq!(cost(&[&first_turn[..45], &[(first_turn[45] + 1) % 7; 5]].concat()).1, 5 + 9);
    rig.run(Request { ignores_cache: true, ..greedy(&first_turn, 10) });
    assert_eq!(rig.rows_run, 70 + 9);
}

#[test]
fn a_prompt_that_arrives_many_times_at_once_is_computed_once() {
    let mut rig = Rig::new(Limits { batch_len: 1000, ..LIMITS });
    (0..8).for_each(|_| _ = rig.add(greedy(&text(130, 0), 5)));
    rig.finish();
    // The last two tokens lie on a page that is not full.
    assert_eq!(rig.rows_run, 128 + 8 * (2 + 4));
}

#[test]
fn the_least_recently_used_prompt_is_forgotten_first() {
    // Room for three prompts, and for the copy of a page in which a repeated prompt computes its last token.
    let mut rig = Rig::new(Limits { cache_len: 3 * 96 + 32, ..LIMITS });
    let costs = [0, 1, 2, 0, 3, 0, 2, 1].map(|seed| {
        rig.run(greedy(&[vec![seed as Token], text(95, seed)].concat(), 1));
        take(&mut rig.rows_run)
    });
    assert_eq!(costs, [96, 96, 96, 1, 96, 1, 1, 96]);
}

#[test]
fn finished_requests_do_not_grow_the_cache_past_its_spare_room() {
    let mut rig = Rig::new(Limits { cache_len: 100_000, spare_len: 64, ..LIMITS });
    (0..50).for_each(|seed| assert_eq!(rig.run(greedy(&text(90, seed), 3)).tokens.len(), 3));
    // Three for a request, two spare, and the one that exceeds them.
    assert!(rig.engine.occupancy().pages_committed[0] <= 6);
}

#[test]
fn a_long_prompt_takes_short_steps_while_a_reply_is_under_way() {
    let mut rig = Rig::new(Limits { batch_len: 512, ..LIMITS });
    let streaming = rig.add(greedy(&[1], 100));
    rig.step();
    rig.add(greedy(&text(CONTEXT, 0), 1));
    for (steps, prompt_rows) in (2..).zip([64, 64, 64, 8, 0]) {
        assert_eq!((rig.step().prompt_rows, rig.outcomes[&streaming].tokens.len()), (prompt_rows, steps));
    }
}

#[test]
fn a_short_prompt_passes_a_long_one_which_does_not_starve() {
    let mut rig = Rig::new(Limits { batch_len: 20, ..LIMITS });
    let long = rig.add(greedy(&text(CONTEXT, 0), 1));
    for seed in 1..=20 {
        let short = rig.add(greedy(&[vec![seed as Token % 7, seed as Token / 7], text(8, seed)].concat(), 1));
        rig.step();
        assert_eq!(rig.outcomes[&short].tokens.len(), 1);
    }
    assert_eq!(rig.outcomes[&long].tokens.len(), 1);
}

#[test]
fn replies_that_fill_a_batch_starve_neither_each_other_nor_a_prompt() {
    let mut rig = Rig::new(Limits { batch_len: 2, ..LIMITS });
    let ids = [0, 1, 2, 3, 4].map(|token| rig.add(greedy(&[token], 100)));
    (0..10).for_each(|_| _ = rig.step());
    assert_eq!(ids.map(|id| rig.outcomes[&id].tokens.len()), [10, 10, 9, 8, 7]);
}

#[test]
fn a_client_with_many_tasks_does_not_keep_another_waiting() {
    let mut rig = Rig::new(Limits { parallel: 2, ..LIMITS });
    rig.engine.add_all(vec![Task::from(greedy(&[1], 3)); 100]).unwrap();
    rig.step();
    let other = rig.add(greedy(&[2], 1));
    (0..3).for_each(|_| assert_eq!(rig.step().tasks, 2));
    assert_eq!(rig.outcomes[&other].tokens.len(), 1);
}

#[test]
fn a_cancelled_task_costs_no_further_row_whether_it_waits_reads_or_replies() {
    let mut rig = Rig::new(Limits { batch_len: 16, parallel: 2, ..LIMITS });
    let ids = [greedy(&[1], 100), greedy(&text(150, 0), 100), greedy(&[2], 100)].map(|request| rig.add(request));
    rig.step();
    assert!(matches!(rig.engine.occupancy(), Occupancy { running: 2, waiting: 1, .. }));
    rig.engine.cancel(|id| ids.contains(&id));
    assert!(matches!(rig.engine.occupancy(), Occupancy { running: 0, waiting: 0, pages_in_use: [0, 0, 0], .. }));
    assert_eq!(rig.step().tasks, 0);
}

#[test]
fn replies_that_outgrow_the_cache_take_turns() {
    let mut rig = Rig::new(Limits { cache_len: CONTEXT, ..LIMITS });
    let requests = [0, 1, 2, 3].map(|seed| greedy(&text(20, seed), 150));
    let ids = requests.clone().map(|request| rig.add(request));
    rig.finish();
    assert!(rig.engine.occupancy().preemptions > 0);
    for (id, request) in ids.iter().zip(requests) {
        assert_eq!(rig.outcomes[id], Rig::new(LIMITS).run(request));
    }
}

thread_local!(static NOW: Cell<Duration> = Cell::default());

/// Moves a made-up clock on.
fn spend(milliseconds: u64) -> Duration {
    NOW.replace(NOW.get() + Duration::from_millis(milliseconds))
}

struct Dawdling;

impl Constraint for Dawdling {
    fn mask(&mut self, _: &mut [f32]) -> Result<(), String> {
        spend(29);
        Ok(())
    }

    fn accept(&mut self, _: Token) -> Result<(), String> {
        Ok(())
    }

    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(Self)
    }
}

#[test]
fn a_costly_constraint_slows_only_its_own_reply() {
    let mut rig = Rig::new(LIMITS);
    // Each step then takes a millisecond, and the constraint is 20 over what is free. Ten tokens use up its grace.
    rig.engine = rig.engine.with_clock(|| spend(1));
    let slow = rig.add(Request { constraint: Some(Box::new(Dawdling)), ..greedy(&[1], 50) });
    let other = rig.add(greedy(&[2], 100));
    (0..100).for_each(|_| _ = rig.step());
    assert_eq!([slow, other].map(|id| rig.outcomes[&id].tokens.len()), [15, 100]);
    assert_eq!(rig.finish(), 35);
    assert_eq!(rig.outcomes[&slow], Rig::new(LIMITS).run(greedy(&[1], 50)));
}
