//! One reply at a time.

use chaski_engine::{FinishReason, Limits, Request, Sampling, Shift};
use chaski_graph::Token;

use crate::hashing::*;

fn best_after(tokens: &[Token]) -> Token {
    let logits = output_after::<VOCAB>(tokens);
    logits.iter().position(|logit| logits.iter().all(|other| other <= logit)).unwrap() as Token
}

#[test]
fn a_reply_and_its_scores_follow_the_logits() {
    let mut tokens = text(70, 0);
    let outcome = Rig::new(Limits { batch_len: 9, ..LIMITS }).run(Request { scored_tokens: 20, ..greedy(&tokens, 40) });
    assert_eq!((outcome.scores.len(), outcome.tokens.len()), (20, 40));
    for (index, score) in (50..).zip(outcome.scores) {
        let weights = output_after::<VOCAB>(&tokens[..index]).map(f32::exp);
        assert!((score.chosen - (weights[tokens[index] as usize] / weights.iter().sum::<f32>()).ln()).abs() < 1e-5);
    }
    for token in outcome.tokens {
        assert_eq!(token, best_after(&tokens));
        tokens.push(token);
    }
}

#[test]
fn a_reply_says_why_it_ended() {
    let mut rig = Rig::new(LIMITS);
    let mut ending = |request: Request| {
        let outcome = rig.run(request);
        (outcome.tokens.len(), outcome.reason.unwrap())
    };
    assert_eq!(ending(greedy(&[1], 0)), (0, FinishReason::MaxTokens));
    assert_eq!(ending(greedy(&[1], 5)), (5, FinishReason::MaxTokens));
    assert_eq!(ending(greedy(&text(CONTEXT - 2, 0), 50)), (3, FinishReason::ContextFull));
    assert_eq!(ending(Request { stop_tokens: Vec::from_iter(0..7), ..greedy(&[1], 5) }), (1, FinishReason::Stop));
}

#[test]
fn after_a_shift_the_reply_is_that_of_the_shortened_context() {
    for (context_len, keep, discard, kept, dropped) in [
        (100, 10, None, 10, 44),
        (100, 0, Some(3), 0, 3),
        (100, 500, None, 96, 1),
        (100, 5, Some(500), 5, 93),
        (2, 9, None, 0, 1),
    ] {
        let mut tokens = text(context_len / 2, 0);
        let request = Request { shift: Some(Shift { keep, discard }), ..greedy(&tokens, 150) };
        let outcome = Rig::new(Limits { context_len, batch_len: 7, ..LIMITS }).run(request);
        assert_eq!((outcome.tokens.len(), outcome.reason), (150, Some(FinishReason::MaxTokens)));
        for token in outcome.tokens {
            assert_eq!(token, best_after(&tokens));
            tokens.push(token);
            if tokens.len() == context_len {
                tokens.drain(kept..kept + dropped);
            }
        }
    }
}

#[test]
fn a_constraint_decides_the_tokens_and_not_their_logprobs() {
    let constraint = Some(Box::new(Dictation(vec![3, 1, 6])) as _);
    let request = Request { constraint, stop_tokens: vec![6], logprobs: Some(VOCAB), ..greedy(&[1], 9) };
    let outcome = Rig::new(LIMITS).run(request.clone());
    assert_eq!((&outcome.tokens[..], outcome.reason), (&[3, 1, 6][..], Some(FinishReason::Stop)));
    assert!(outcome.logprobs.iter().all(|logprobs| logprobs.top.len() == VOCAB && logprobs.chosen < 0.0));

    let banning = |token| Sampling { logit_bias: vec![(token, f32::NEG_INFINITY)], ..Sampling::default() };
    assert_eq!(Rig::new(LIMITS).run(Request { sampling: banning(6), ..request.clone() }).tokens, [3, 1, 6]);
    assert!(
        Rig::new(LIMITS).run(Request { sampling: banning(1), ..request.clone() }).failure.unwrap().contains("bias")
    );
    assert_eq!(Rig::new(LIMITS).run(Request { stop_tokens: vec![], ..request }).failure.unwrap(), "nothing is left");
}

#[test]
fn requests_that_cannot_run_are_refused() {
    let refusal = |request: Request| Rig::new(LIMITS).engine.add(request).unwrap_err().to_string();
    assert!(refusal(greedy(&[], 1)).contains("empty"));
    assert!(refusal(greedy(&text(201, 0), 1)).contains("201 tokens, but the context holds 200"));
    assert!(refusal(greedy(&[7], 1)).contains("token 7"));
    let sampling = Sampling { logit_bias: vec![(99, 1.0)], ..Sampling::default() };
    assert!(refusal(Request { sampling, ..greedy(&[1], 1) }).contains("token 99"));
    let encoder = &mut Rig::new(Limits { is_encoder: true, ..LIMITS }).engine;
    assert!(encoder.add(greedy(&[1], 1)).unwrap_err().to_string().contains("does not generate"));
}
