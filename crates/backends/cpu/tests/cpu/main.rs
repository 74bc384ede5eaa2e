//! Every instruction set that this processor has, against the scalar interpreter and against itself.

mod adapters;
mod block_types;
mod decoder;
mod encoder;
mod hybrid;

use chaski_cpu::{Isa, Options, repacking_growth};
use chaski_gguf::BlockType;
use chaski_graph::cases::{self, Device, Random, Tally};
use chaski_graph::{Builder, OpKind};
use pollster::block_on;
use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[test]
fn every_op_matches_the_interpreter() {
    let device = |isa: Isa| {
        Device::new(isa.to_string(), move |graph, cache_types| {
            isa.load(graph, Options { cache_types, ..Options::with_threads(2)? })
        })
    };
    let (cases, devices) = (cases::all(), Vec::from_iter(Isa::available().into_iter().map(device)));
    let tally = block_on(cases::report(&cases, &devices, |line| println!("{line}")));
    let computed = cases.iter().filter(|case| case.op != OpKind::TopK).count();
    assert_eq!(tally, Tally { passed: computed * devices.len(), failed: 0, unsupported: 0 });
}

#[test]
fn a_step_in_parts_gives_the_bits_of_a_whole_one() {
    for case in cases::all().into_iter().filter(|case| case.op != OpKind::TopK) {
        let options = Options { cache_types: case.cache_types, ..Options::with_threads(1).unwrap() };
        let load = || Isa::available()[0].load(&case.graph, options.clone()).unwrap();
        let [parts, whole] = [1, u64::MAX].map(|budget| block_on(case.run_in_parts(&mut *load(), budget)).unwrap());
        assert!(parts == whole, "{} {}", case.op, case.name);
    }
}

#[test]
fn weights_that_stay_in_their_file_give_the_bits_of_repacked_ones() {
    let has_weights = [OpKind::Embed, OpKind::Linear, OpKind::HeadLinear, OpKind::Experts];
    let options = Options::with_threads(2).unwrap();
    for case in cases::all().into_iter().filter(|case| has_weights.contains(&case.op)) {
        let load = |repacks| Isa::available()[0].load(&case.graph, Options { repacks, ..options.clone() }).unwrap();
        let [repacked, mapped] = [true, false].map(|repacks| block_on(case.run(&mut *load(repacks))).unwrap());
        assert!(repacked == mapped, "{} {}", case.op, case.name);
    }
}

#[test]
fn repacking_says_how_much_weights_grow() {
    // In sixteenths of a bit for a weight, as docs/models.md has them.
    for (block_type, growth) in [(BlockType::Q4_K, 0), (BlockType::IQ2_XXS, 18), (BlockType::F8_E4M3, 128)] {
        let g = Builder::default();
        let x = g.embed(Random::new(1).matrix(block_type, 5, 1024));
        assert_eq!(repacking_growth(&g.finish([x])), 5 * 1024 * growth / 128, "{block_type}");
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
