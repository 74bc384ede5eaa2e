//! A GLUE session in a browser's worker. `web/src/runtime/worker` runs it, and `web/scripts` builds it. On any other
//! target this crate is empty.
//!
//! Internal to chaski: this API may change in any release.

#![cfg(target_family = "wasm")]

mod allocator;
mod exports;
mod host;
mod imports;
mod log;
