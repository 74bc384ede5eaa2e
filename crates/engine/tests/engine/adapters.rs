//! Tasks with different scales share a batch, and no page.

use std::mem::take;

use chaski_engine::{Limits, Reading, Readout, Request};

use crate::hashing::*;

fn scaled(scales: &[f32]) -> Request {
    Request { adapters: scales.to_vec(), logprobs: Some(VOCAB), ..greedy(&text(70, 0), 1) }
}

#[test]
fn a_prompt_with_one_adapter_and_then_another_equals_a_cold_run() {
    for new_rig in [Rig::new, crate::unpaged::rig] {
        let mut rig = new_rig(LIMITS);
        let first = rig.run(Request { prompt: text(69, 0), ..scaled(&[1.0]) });
        for scales in [&[0.0, 1.0][..], &[0.5], &[]] {
            rig.rows_run = 0;
            assert_eq!(rig.run(scaled(scales)), Rig::new(LIMITS).run(scaled(scales)));
            assert_eq!(rig.rows_run, 70);
        }
        assert_ne!(first, rig.run(Request { prompt: text(69, 0), ..scaled(&[]) }));
    }
}

#[test]
fn zeros_at_the_end_and_their_signs_make_no_difference_to_the_cache() {
    let mut rig = Rig::new(LIMITS);
    let costs = [&[][..], &[0.0, -0.0], &[0.0, 2.0], &[-0.0, 2.0, 0.0]].map(|scales| {
        rig.run(scaled(scales));
        take(&mut rig.rows_run)
    });
    assert_eq!(costs, [70, 1, 70, 1]);
}

#[test]
fn a_prompt_does_not_wait_for_the_same_one_with_another_adapter() {
    let mut rig = Rig::new(Limits { batch_len: 1000, ..LIMITS });
    rig.add(scaled(&[1.0]));
    rig.add(Reading { adapters: vec![2.0], ..reading(&text(70, 0), Readout::Last) });
    assert_eq!(rig.step().tasks, 2);
}

#[test]
fn a_scale_that_is_not_finite_is_refused() {
    let error = Rig::new(LIMITS).engine.add(scaled(&[1.0, f32::NAN])).unwrap_err();
    assert_eq!(error.to_string(), "an adapter's scale is NaN, but must be a finite number");
}
