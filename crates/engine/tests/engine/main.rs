//! The scheduler and the page pool, on a back end whose outputs are a hash of what it reads from its pages.

mod hashing;
mod mixes;
mod readings;
mod replies;
mod scheduling;
