//! The scheduler and the page pool, on a back end whose outputs are a hash of what it reads from its pages.

mod adapters;
mod archive;
mod drafters;
mod drafts;
mod hashing;
mod media;
mod mixes;
mod readings;
mod replies;
mod rig;
mod scheduling;
mod shelf;
mod snapshots;
mod unpaged;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
