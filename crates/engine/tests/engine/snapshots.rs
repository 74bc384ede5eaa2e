//! What models with windows or a recurrent state compute again. That it changes no result is also shown for any
//! [mix](crate::mixes).

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use chaski_engine::{DraftModel, Drafting, Limits, Readout, Request, StateLimits, Task};
use chaski_graph::{Error, Layout, PAGE_LEN, Token};

use crate::drafters::*;
use crate::hashing::*;
use crate::media::{self, Part};
use crate::shelf::Shelf;

const LONG: Limits = Limits { context_len: 4000, cache_len: 40_000, spare_len: 40_000, ..LIMITS };
const REPLY_LEN: usize = 40;
const OPENING: [Token; 4] = [0, 1, 2, 3];

fn models() -> [Limits; 3] {
    STATEFUL.map(|states| Limits { states, ..LONG })
}

/// A text that differs from those of the other seeds below 7 at its first token.
fn message(len: usize, seed: usize) -> Vec<Token> {
    [vec![(seed % VOCAB) as Token], text(len - 1, seed)].concat()
}

/// The messages, and the opening of the reply.
fn chat(messages: &[&[Token]]) -> Request {
    let ends = (1..=messages.len()).map(|count| messages[..count].concat().len());
    Request { boundaries: ends.collect(), ..raw(&[&messages.concat()[..], &OPENING].concat()) }
}

fn raw(prompt: &[Token]) -> Request {
    Request { logprobs: Some(2), ..greedy(prompt, REPLY_LEN) }
}

/// The tokens of a prompt that are computed, and the reply with its opening. The outcome is that of a cold run.
fn ask(rig: &mut Rig, task: impl Into<Task>) -> (usize, Vec<Token>) {
    let task = task.into();
    let id = rig.add(task.clone());
    rig.finish();
    assert_eq!(rig.outcomes[&id], Rig::new(LONG).run(task.clone()));
    (task.tokens().len() - rig.tallies[&id].cached, [&OPENING[..], &rig.outcomes[&id].tokens].concat())
}

#[test]
fn a_chat_costs_only_its_new_tokens_however_it_goes_on() {
    for limits in models() {
        let (mut rig, system, first) = (Rig::new(limits), message(700, 0), message(600, 1));
        let (_, reply) = ask(&mut rig, chat(&[&system, &first]));
        assert_eq!(ask(&mut rig, chat(&[&system, &first])).0, 1, "repeated");
        let (cost, _) = ask(&mut rig, chat(&[&system, &first, &reply, &message(600, 2)]));
        assert_eq!(cost, 1 + 600 + 4, "the next turn, and the reply's last token");
        assert_eq!(ask(&mut rig, chat(&[&system, &first, &reply, &message(50, 3)])).0, 50 + 4, "edited");
        let history = [&system[..], &first, &reply, &message(50, 3)];
        let rendered = chat(&[&history[..], &[&message(20, 4), &message(30, 5)]].concat());
        assert_eq!(ask(&mut rig, rendered).0, 20 + 30 + 4, "a reply that is rendered without its opening");
        assert_eq!(ask(&mut rig, chat(&[&system, &message(30, 6)])).0, 30 + 4, "another chat");
    }
}

#[test]
fn a_raw_prompt_goes_on_from_an_interval_and_then_from_where_prompts_part() {
    for limits in models() {
        let mut rig = Rig::new(limits);
        let mut cost = |seed| ask(&mut rig, raw(&[text(1300, 0), message(900, seed)].concat())).0;
        // A window serves up to the end of the page.
        assert!(matches!([1, 2, 3].map(&mut cost), [2200, 1176 | 1200, 900]));
    }
}

#[test]
fn a_fork_outlasts_the_turns_of_the_chat_that_found_it() {
    for limits in models() {
        let mut rig = Rig::new(Limits { states: StateLimits { snapshots: 12, ..limits.states }, ..limits });
        let system = |seed| [text(900, 0), message(100, seed)].concat();
        ask(&mut rig, chat(&[&system(1)]));
        converse(&mut rig, &mut vec![system(2)], 10);
        assert_eq!(ask(&mut rig, chat(&[&system(3)])).0, 100 + 4);
    }
}

/// Adds turns to a chat, and returns what the first of them cost.
fn converse(rig: &mut Rig, messages: &mut Vec<Vec<Token>>, turns: usize) -> usize {
    let turn = |_| {
        messages.push(message(30, messages.len()));
        let (cost, reply) = ask(rig, chat(&Vec::from_iter(messages.iter().map(Vec::as_slice))));
        messages.push(reply);
        cost
    };
    Vec::from_iter((0..turns).map(turn))[0]
}

#[test]
fn a_busy_agent_and_short_requests_do_not_displace_the_chats_that_wait() {
    for limits in models() {
        let mut rig = Rig::new(Limits { states: StateLimits { snapshots: 32, ..limits.states }, ..limits });
        let mut chats = [0, 1, 2].map(|seed| vec![message(1500, seed)]);
        chats.iter_mut().for_each(|messages| _ = converse(&mut rig, messages, 2));
        converse(&mut rig, &mut chats[0], 25);
        assert_eq!(chats.each_mut().map(|messages| converse(&mut rig, messages, 1)), [1 + 30 + 4; 3]);
        // These take more snapshots than there are, and leave each chat the one that saves the most.
        (0..16).for_each(|seed| _ = ask(&mut rig, chat(&[&text(20, 10 + seed)])));
        let costs = chats.each_mut().map(|messages| converse(&mut rig, messages, 1));
        assert!(costs.iter().all(|&cost| cost < 300), "{costs:?}");
    }
}

#[test]
fn chats_that_are_over_make_way_for_a_new_one() {
    for limits in models() {
        let mut rig = Rig::new(Limits { states: StateLimits { snapshots: 6, ..limits.states }, ..limits });
        (0..6).for_each(|seed| _ = converse(&mut rig, &mut vec![message(2000, seed)], 1));
        let mut messages = vec![message(100, 6)];
        converse(&mut rig, &mut messages, 3);
        assert_eq!(converse(&mut rig, &mut messages, 1), 1 + 30 + 4);
    }
}

#[test]
fn without_snapshots_a_sequence_still_goes_on_from_its_end() {
    for limits in models() {
        let mut rig = Rig::new(Limits { states: StateLimits { snapshots: 0, ..limits.states }, ..limits });
        let mut messages = vec![message(900, 0)];
        converse(&mut rig, &mut messages, 1);
        assert_eq!(converse(&mut rig, &mut messages, 1), 1 + 30 + 4);
        assert!(rig.engine.occupancy().pages_committed[2] <= 1);
    }
}

#[test]
fn a_long_context_takes_few_window_pages_unless_windows_are_full() {
    let committed = |window| {
        let mut rig = Rig::new(Limits { states: StateLimits { window, ..LONG.states }, batch_len: 64, ..LONG });
        ask(&mut rig, greedy(&text(2000, 0), 1900));
        (rig.engine.occupancy().pages_committed, ask(&mut rig, raw(&[text(777, 0), message(1, 1)].concat())).0)
    };
    let ([tokens, window, _], _) = committed(40);
    assert!(tokens == 122 && window <= 32, "{tokens}, {window}");
    assert_eq!(committed(usize::MAX), ([122, 122, 0], 1));
}

#[test]
fn replies_take_turns_for_a_small_pool_of_windows() {
    let states = StateLimits { window: 300, sequences: 1, snapshots: 2, ..LONG.states };
    let mut rig = Rig::new(Limits { states, ..LONG });
    let requests = [0, 1, 2, 3, 4, 5].map(|seed| greedy(&message(100 + 60 * seed, seed), 300));
    let ids = requests.clone().map(|request| rig.add(request));
    rig.finish();
    assert!(rig.engine.occupancy().preemptions > 0);
    for (id, request) in ids.iter().zip(requests) {
        assert_eq!(rig.outcomes[id], Rig::new(LONG).run(request));
    }
}

#[test]
fn a_span_is_refused_only_if_the_window_s_pool_cannot_hold_it() {
    let states = StateLimits { window: 40, sequences: 1, snapshots: 0, ..LONG.states };
    let mut rig = Rig::new(Limits { states, ..LONG });
    let request =
        |len| media::request(&[Part::Text(text(95, 0)), Part::Media(0, len, Layout::Span), Part::Text(vec![1])], 2);
    ask(&mut rig, request(544));
    assert!(rig.engine.add(request(545)).unwrap_err().to_string().contains("545 tokens"));
}

#[test]
fn prompts_that_arrive_together_compute_what_they_share_once() {
    for limits in models() {
        let mut rig = Rig::new(limits);
        (0..12).for_each(|seed| _ = rig.add(greedy(&[text(500, 0), message(50, seed % 3)].concat(), 1)));
        rig.finish();
        assert_eq!(rig.rows_run, 500 + 3 * 50 + 9);

        let mut rig = Rig::new(limits);
        let documents = (0..7).map(|seed| reading(&[text(100, 0), message(50, seed)].concat(), Readout::Last).into());
        rig.engine.add_all(documents.collect()).unwrap();
        rig.finish();
        assert_eq!(rig.rows_run, 100 + 7 * 50);
    }
}

#[test]
fn a_reply_that_is_preempted_or_cancelled_goes_on_from_where_it_was() {
    for limits in models() {
        // The first reply takes the second's last page, with two tokens. A state goes back to the prompt's end.
        let mut rig = Rig::new(Limits { context_len: 200, cache_len: 7 * PAGE_LEN, ..limits });
        [greedy(&message(90, 0), 20), greedy(&message(92, 1), 60)].into_iter().for_each(|request| _ = rig.add(request));
        rig.finish();
        let again = if limits.states.is_recurrent { 98 - 91 } else { 2 };
        assert_eq!((rig.engine.occupancy().preemptions, rig.rows_run), (1, 90 + 19 + 92 + 59 + again));

        let mut rig = Rig::new(limits);
        let id = rig.add(raw(&text(1000, 0)));
        (0..3).for_each(|_| _ = rig.step());
        rig.engine.cancel(|other| other == id);
        assert_eq!(ask(&mut rig, raw(&text(1000, 0))).0, 1000 - 3 * LONG.batch_len);
    }
}

#[test]
fn after_a_failed_step_a_state_comes_back_from_its_snapshot() {
    for limits in models() {
        let mut steps = 0..;
        let fail = move |_: &_, _: &mut _| if steps.next() == Some(5) { Err(Error::OutOfMemory(1)) } else { Ok(()) };
        let mut rig = Rig::wrapping(limits, |inner| meddling(inner, fail));
        let id = rig.add(raw(&text(100, 0)));
        (0..5).for_each(|_| _ = rig.step());
        pollster::block_on(rig.engine.step(|_, event| panic!("{event:?}"))).unwrap_err();
        rig.finish();
        assert_eq!(rig.outcomes[&id], Rig::new(LONG).run(raw(&text(100, 0))));
        assert_eq!(rig.rows_run, 100 + REPLY_LEN - 1 + if limits.states.is_recurrent { 5 } else { 0 });
    }
}

#[test]
fn a_rejected_draft_costs_neither_model_a_row_again() {
    for limits in models() {
        let rows = Arc::new(AtomicUsize::new(0));
        let (counted, model) = (rows.clone(), erring(limits, |step| step % 5 == 0));
        let backend = meddling(model.backend, move |batch, _| {
            counted.fetch_add(batch.tokens().len(), Relaxed);
            Ok(())
        });
        let options = Drafting { min_len: 4, max_len: 4, ..by_model(DraftModel { backend, ..model }) };
        let (mut rig, mut messages) = (drafting(Rig::new(limits), options), vec![message(900, 0)]);
        converse(&mut rig, &mut messages, 3);
        let (len, rejected) = (messages.concat().len(), rig.rows_rejected);
        assert!(rejected > 20 && rig.rows_run == len - 1, "{rejected}, {}", rig.rows_run);
        assert!((len - 10..=len + rejected).contains(&rows.load(Relaxed)), "{rows:?}, {len}, {rejected}");
    }
}

#[test]
fn drafts_leave_a_reply_s_snapshots_where_they_are() {
    let (limits, prompt) = (Limits { states: StateLimits { min_distance: 200, ..STATEFUL[1] }, ..LONG }, text(50, 0));
    let costs = |mut rig: Rig| {
        let reply = ask(&mut rig, greedy(&prompt, 1500)).1.split_off(OPENING.len());
        [1400, 1100, 800, 500].map(|len| ask(&mut rig, greedy(&[&prompt, &reply[..len]].concat(), 1)).0)
    };
    let plain = costs(Rig::new(limits));
    for period in [2, 3, 5, usize::MAX] {
        let options = Drafting { min_len: 4, max_len: 4, ..by_model(erring(limits, move |step| step % period == 0)) };
        assert_eq!(costs(drafting(Rig::new(limits), options)), plain, "{period}");
    }
}

#[test]
fn after_a_restart_a_chat_costs_only_its_new_tokens() {
    for limits in models() {
        let (shelf, system, first) = (Shelf::default(), message(700, 0), message(600, 1));
        let (_, reply) = ask(&mut shelf.rig(limits), chat(&[&system, &first]));
        let cost = |messages: &[&[Token]]| ask(&mut shelf.rig(limits), chat(messages)).0;
        assert_eq!(cost(&[&system, &first]), 4, "no snapshot is stored just after another");
        assert_eq!(cost(&[&system, &first, &reply, &message(60, 2)]), 1 + 60 + 4);
        assert_eq!(cost(&[&system, &message(50, 3)]), 50 + 4);

        // Memory has what was restored.
        let mut rig = shelf.rig(limits);
        ask(&mut rig, chat(&[&system, &message(50, 4)]));
        shelf.get().pages.clear();
        assert_eq!(ask(&mut rig, chat(&[&system, &message(50, 5)])).0, 50 + 4);
    }
}

#[test]
fn a_damaged_snapshot_gives_way_to_an_earlier_one_and_is_stored_anew() {
    for limits in models() {
        let (shelf, prompt) =
            (Shelf::default(), Request { max_tokens: Some(1), ..chat(&[&text(100, 0), &text(200, 1)]) });
        ask(&mut shelf.rig(limits), prompt.clone());
        let last = shelf.get().stored.last().unwrap().0;
        shelf.get().pages.insert(last, vec![0]);
        assert_eq!([(); 2].map(|()| ask(&mut shelf.rig(limits), prompt.clone()).0), [204, 4]);
        shelf.get().pages.insert(last, vec![UNFIT; PAGE_BYTES]);
        assert_eq!(ask(&mut shelf.rig(limits), prompt.clone()).0, 304);
    }
}
