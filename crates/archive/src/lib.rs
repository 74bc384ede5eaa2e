//! Keeps the prompt cache's pages in files, one for each. `docs/prompt-cache.md` describes them.
//!
//! Internal to chaski: this API may change in any release.

mod files;
mod folder;
mod ledger;
mod page;
mod setup;
#[cfg(test)]
mod tests;
mod writer;

pub use files::Files;
pub use setup::Setup;
