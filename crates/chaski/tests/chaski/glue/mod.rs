//! `chaski glue`, and through it the session that a browser has too.

pub mod client;
mod completions;
mod fields;
mod gpus;
mod loading;
mod media;
mod memory;
mod readings;
mod resources;
mod stdio;
