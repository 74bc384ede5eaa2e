//! Runs a graph on the CPU, with results that do not depend on the batch, the chunking or the number of threads.
//!
//! Internal to chaski: this API may change in any release.

mod backend;
mod cache;
mod disjoint;
mod isa;
mod kernels;
mod machine;
mod matrix;
mod memory;
mod placement;
mod pool;
#[cfg(not(target_family = "wasm"))]
mod room;
mod simd;
mod worker;

pub use backend::Options;
pub use isa::Isa;
pub use placement::{page_bytes, repacking_growth};
pub use pool::Threads;
#[cfg(not(target_family = "wasm"))]
pub use room::{free_memory, repacked_bytes, total_memory};
#[cfg(target_family = "wasm")]
pub use worker::lend_thread;
