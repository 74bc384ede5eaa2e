//! Every instruction set that this processor has, against the scalar interpreter and against itself.

mod decoder;
mod encoder;

use chaski_cpu::{Isa, Options};
use chaski_graph::cases;
use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[test]
fn every_op_matches_the_interpreter() {
    let mut failures = Vec::new();
    for case in cases::all() {
        let expected = case.expected().unwrap();
        for isa in Isa::available() {
            let found = case
                .run(
                    &mut *isa
                        .load(
                            &case.graph,
                            Options { cache_types: case.cache_types, ..Options::with_threads(2).unwrap() },
                        )
                        .unwrap(),
                )
                .unwrap();
            failures.extend(case.mismatch(&expected, &found).map(|mismatch| format!("{isa}: {mismatch}")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_step_in_parts_gives_the_bits_of_a_whole_one() {
    for case in cases::all() {
        let options = Options { cache_types: case.cache_types, ..Options::with_threads(1).unwrap() };
        let load = || Isa::available()[0].load(&case.graph, options.clone()).unwrap();
        assert!(case.run_in_parts(&mut *load(), 1).unwrap() == case.run(&mut *load()).unwrap(), "{}", case.name);
    }
}

#[test]
fn an_instruction_set_is_chosen_by_name() {
    for isa in Isa::available() {
        assert_eq!(isa.to_string().to_uppercase().parse::<Isa>().unwrap().to_string(), isa.to_string());
    }
    let error = "sse9".parse::<Isa>().unwrap_err().to_string();
    assert!(error.contains("sse9") && error.contains("portable"), "{error}");
}
