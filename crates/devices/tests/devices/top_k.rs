//! Radix selection against the interpreter's sort.

use chaski_devices::Gpu;
use chaski_graph::cases::{Case, Random};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::{assert_pass, on_each_api, under_test};

on_each_api!(top_k_equals_a_sort);

const MAX_LEN: usize = 262_144;
const SPECIAL: [f32; 9] =
    [0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, -f32::NAN, f32::MAX, f32::MIN, f32::MIN_POSITIVE];

/// Each makes a value of an evenly spread one.
const KINDS: [fn(f32) -> f32; 7] = [
    |x| 30.0 * x,
    |x| (3.0 * x).round(),
    |_| 1.5,
    |_| f32::NAN,
    // These differ only in their last bits.
    |x| f32::from_bits(0x4000_0000 + (x.abs() * 600.0) as u32),
    |x| SPECIAL[(x.abs() * 1000.0) as usize % SPECIAL.len()],
    |x| if x.abs() < 0.01 { SPECIAL[(x.abs() * 1e5) as usize % SPECIAL.len()] } else { x },
];

fn top_k_equals_a_sort(gpu: &'static Gpu) {
    let lens = prop_oneof![3 => 1..40usize, 3 => 1000..9000usize, 2 => 9000..MAX_LEN, 1 => select(&[8193, 12_288])];
    let inputs = (lens, prop::collection::vec(0..KINDS.len(), 1..4), 1..300usize, any::<Index>(), any::<u64>());
    let config = Config {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let check = |len: usize, kinds: &[usize], counts: &[usize], seed| {
        let random = &mut Random::new(seed);
        let rows =
            Vec::from_iter(kinds.iter().map(|&kind| random.values(len, 1.0).into_iter().map(KINDS[kind]).collect()));
        assert_pass(&[Case::selecting(format!("{counts:?} of {len}"), random, &rows, counts)], under_test(gpu));
    };
    check(MAX_LEN, &Vec::from_iter(0..KINDS.len()), &[1, 40, MAX_LEN], 0);
    let outcome = TestRunner::new(config).run(&inputs, |(len, kinds, few, any, seed)| {
        check(len, &kinds, &[1, few.min(len), 1 + any.index(len), len], seed);
        Ok(())
    });
    outcome.unwrap();
}
