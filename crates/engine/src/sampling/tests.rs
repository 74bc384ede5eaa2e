use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn unfiltered() -> Sampling {
    Sampling { temperature: 1.0, top_k: 0, top_p: 1.0, min_p: 0.0, ..Sampling::default() }
}

fn draws(settings: Sampling, logits: &[f32], count: usize) -> Vec<Token> {
    let mut sampler = Sampler::new(settings);
    (0..count).map(|_| sampler.sample(&mut logits.to_vec(), &[]).unwrap()).collect()
}

/// The textbook way: sort everything, then cut three times.
fn kept_by_sorting(logits: &[f32], settings: &Sampling) -> Vec<Token> {
    let mut order = Vec::from_iter((0..logits.len()).filter(|&token| logits[token] > f32::NEG_INFINITY));
    order.sort_by(|&a, &b| logits[b].partial_cmp(&logits[a]).unwrap());
    order.truncate(if settings.top_k == 0 { usize::MAX } else { settings.top_k });
    let weights = Vec::from_iter(order.iter().map(|&token| f64::from(logits[token] - logits[order[0]]).exp()));
    let wanted = f64::from(settings.top_p) * weights.iter().sum::<f64>();
    let in_nucleus = |rank: usize| rank == 0 || settings.top_p == 1.0 || weights[..rank].iter().sum::<f64>() < wanted;
    let kept = (0..order.len()).filter(|&rank| in_nucleus(rank) && weights[rank] >= settings.min_p.into());
    let mut kept = Vec::from_iter(kept.map(|rank| order[rank] as Token));
    kept.sort();
    kept
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_filters_keep_what_a_full_sort_would(
        logits in prop::collection::vec(
            prop_oneof![
                20 => (-40..40).prop_map(|step| step as f32 / 8.0),
                1 => prop::sample::select(vec![f32::NAN, f32::NEG_INFINITY, -0.0]),
            ],
            1..500,
        ),
        top_k in prop_oneof![Just(0), 1..8usize, 1..600usize],
        top_p in prop_oneof![Just(0.0), Just(1.0), 0.0..1f32],
        min_p in prop_oneof![Just(0.0), Just(1.0), 0.0..0.5f32],
    ) {
        let settings = Sampling { top_k, top_p, min_p, ..unfiltered() };
        let mut sampler = Sampler::new(settings.clone());
        sampler.sample(&mut logits.clone(), &[]);
        let kept = Vec::from_iter(sampler.memory.list.iter().map(|candidate| candidate.token));
        prop_assert_eq!(kept, kept_by_sorting(&logits, &settings));
    }
}

#[test]
fn draws_follow_the_softmax_at_the_temperature() {
    let logits = [1.0, 2.0, 3.0, 4.0].map(f32::ln);
    for (temperature, shares) in [(1.0, [0.1, 0.2, 0.3, 0.4]), (0.5, [1.0, 4.0, 9.0, 16.0].map(|square| square / 30.0))]
    {
        let tokens = draws(Sampling { temperature, ..unfiltered() }, &logits, 20_000);
        for (token, share) in (0..).zip(shares) {
            let found = tokens.iter().filter(|&&drawn| drawn == token).count() as f64 / 20_000.0;
            // Four standard deviations.
            assert!((found - share).abs() < 0.014, "token {token} at {temperature}: {found} instead of {share}");
        }
    }
}

#[test]
fn a_seed_fixes_the_draws() {
    let [first, again, other] = [1, 1, 2].map(|seed| draws(Sampling { seed, ..unfiltered() }, &[0.0; 50], 20));
    assert_eq!(first, again);
    assert_ne!(first, other);
}

#[test]
fn greedy_takes_the_first_of_the_best() {
    assert_eq!(draws(Sampling { temperature: 0.0, ..unfiltered() }, &[f32::NAN, 2.0, 7.0, 7.0], 3), [2; 3]);
}

#[test]
fn bias_and_penalties_change_only_their_tokens() {
    let mut sampler = Sampler::new(Sampling {
        repeat_penalty: 2.0,
        presence_penalty: 0.5,
        frequency_penalty: 0.25,
        penalty_window: 3,
        logit_bias: vec![(3, 1.5), (4, f32::NEG_INFINITY)],
        ..unfiltered()
    });
    let mut logits = [4.0, -4.0, 1.0, 1.0, 9.0];
    sampler.sample(&mut logits, &[2, 0, 1, 0]);
    assert_eq!(logits, [1.0, -8.75, 1.0, 2.5, f32::NEG_INFINITY]);
}

#[test]
fn nothing_is_drawn_from_logits_that_are_all_impossible() {
    assert_eq!(Sampler::new(unfiltered()).sample(&mut [f32::NAN, f32::NEG_INFINITY], &[]), None);
}

#[test]
fn meaningless_settings_are_named() {
    for (settings, name) in [
        (Sampling { temperature: f32::NAN, ..unfiltered() }, "temperature"),
        (Sampling { top_p: 1.5, ..unfiltered() }, "top-p"),
        (Sampling { min_p: -0.1, ..unfiltered() }, "min-p"),
        (Sampling { repeat_penalty: 0.0, ..unfiltered() }, "repeat penalty"),
        (Sampling { logit_bias: vec![(0, f32::INFINITY)], ..unfiltered() }, "logit bias"),
    ] {
        assert!(settings.check().unwrap_err().to_string().contains(name));
    }
}
