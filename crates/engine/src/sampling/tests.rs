use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::MirostatVersion::{Off, One, Two};
use super::*;

const MASKED: f32 = f32::NEG_INFINITY;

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

#[test]
fn the_probabilities_are_those_of_the_last_draw() {
    let mut sampler = Sampler::new(Sampling { top_k: 3, ..unfiltered() });
    assert_eq!(sampler.probabilities(2), Probabilities::default());
    let shares = [0.125, 0.625, 0.01, 0.25];
    let token = sampler.sample(&mut shares.map(f32::ln), &[]).unwrap();
    let Probabilities { chosen, top } = sampler.probabilities(2);
    assert_eq!(Vec::from_iter(top.iter().map(|&(token, _)| token)), [1, 3]);
    for (token, found) in top.into_iter().chain([(token, chosen)]) {
        assert!((found - shares[token as usize]).abs() < 1e-6, "{token}: {found}");
    }
}

#[test]
fn xtc_acts_as_often_as_asked() {
    let tokens = draws(Sampling { xtc_probability: 0.25, ..unfiltered() }, &[0.8f32.ln(), 0.2f32.ln()], 20_000);
    let found = tokens.iter().filter(|&&token| token == 0).count() as f64 / 20_000.0;
    assert!((found - 0.75 * 0.8).abs() < 0.014, "{found}");
}

#[test]
fn dry_takes_a_long_run_in_its_stride() {
    let dry = Dry { multiplier: 0.8, window: usize::MAX, ..Dry::default() };
    let mut sampler = Sampler::new(Sampling { dry, ..unfiltered() });
    let history = vec![0; 1 << 19];
    assert_eq!(sampler.sample(&mut [50.0, 0.0], &history), Some(1));
    // The penalty overflows, but a grammar may allow nothing else.
    assert_eq!(sampler.sample(&mut [50.0, f32::NEG_INFINITY], &history), Some(0));
}

fn extreme() -> impl Strategy<Value = f32> {
    let sizes = vec![0.0, f32::MIN_POSITIVE, 0.05, 0.5, 1.0, 3.0, 1e20, f32::MAX, f32::INFINITY];
    (prop::sample::select(sizes), prop::bool::weighted(0.3)).prop_map(|(size, flip)| if flip { -size } else { size })
}

prop_compose! {
    fn extreme_settings()(
        mut numbers in prop::collection::vec(extreme(), 17),
        mut counts in prop::collection::vec(prop::sample::select(vec![0, 1, 3, usize::MAX]), 5),
        stages in prop::collection::vec(prop::sample::select(&Stage::ALL[..]), 0..12),
        version in prop::sample::select(vec![Off, Off, Off, Off, One, Two]),
        seed: u64,
    ) -> Sampling {
        let mut within = |low: f32, high: f32| numbers.pop().unwrap().clamp(low, high);
        let mut count = || counts.pop().unwrap();
        let (max, infinity) = (f32::MAX, f32::INFINITY);
        Sampling {
            temperature: within(-max, max),
            dynatemp_range: within(-infinity, infinity),
            dynatemp_exponent: within(-infinity, infinity),
            top_k: count(),
            top_p: within(0.0, 1.0),
            min_p: within(0.0, 1.0),
            typical_p: within(-infinity, infinity),
            top_n_sigma: within(-infinity, infinity),
            xtc_probability: within(0.0, 1.0),
            xtc_threshold: within(0.0, 1.0),
            min_keep: count(),
            repeat_penalty: within(f32::MIN_POSITIVE, max),
            presence_penalty: within(-max, max),
            frequency_penalty: within(-max, max),
            penalty_window: count(),
            dry: Dry {
                multiplier: within(-infinity, infinity),
                base: within(1.0, infinity),
                allowed_length: count(),
                window: count(),
                breakers: Default::default(),
            },
            mirostat: Mirostat { version, tau: within(-infinity, infinity), eta: within(-infinity, infinity) },
            stages,
            logit_bias: Vec::new(),
            seed,
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 10_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn extreme_settings_draw_a_possible_token(
        settings in extreme_settings(),
        logits in prop::collection::vec(prop_oneof![4 => extreme(), 1 => Just(f32::NAN), 1 => Just(MASKED)], 3..9),
        history in prop::collection::vec(0..3 as Token, 0..12),
    ) {
        settings.check().unwrap();
        let mut sampler = Sampler::new(settings);
        let is_possible = |token: usize| logits[token] > f32::NEG_INFINITY;
        for history in [&history[..], &history[history.len() / 2..], &history[..]] {
            let token = sampler.sample(&mut logits.clone(), history);
            prop_assert_eq!(token.is_some(), (0..logits.len()).any(is_possible));
            let Some(token) = token else { continue };
            let Probabilities { chosen, top } = sampler.probabilities(usize::MAX);
            prop_assert!(top.contains(&(token, chosen)) && top.iter().all(|&(token, _)| is_possible(token as usize)));
            prop_assert!((top.iter().map(|(_, probability)| probability).sum::<f32>() - 1.0).abs() < 1e-5);
        }
    }
}

#[test]
fn a_seed_draws_what_it_did_in_the_first_release() {
    let logits = Vec::from_iter((0..5000).map(|token| (token * 7919 % 5003) as f32 / 100.0));
    let penalised = Sampling { temperature: 1.3, top_k: 0, repeat_penalty: 1.1, seed: 2, ..Sampling::default() };
    let replies = [Sampling { seed: 1, ..Sampling::default() }, penalised].map(|settings| {
        let (mut sampler, mut reply) = (Sampler::new(settings), Vec::new());
        (0..10).for_each(|_| reply.extend(sampler.sample(&mut logits.clone(), &reply)));
        reply
    });
    assert_eq!(replies[0], [3977, 12, 525, 4840, 4315, 2251, 863, 1738, 2589, 2426]);
    assert_eq!(replies[1], [235, 2136, 1309, 4363, 2287, 2999, 4387, 1647, 4001, 525]);
}
