//! chaski as its users meet it: the command, the server, the Rust API, and whole models against transformers.

mod api;
mod bad_input;
mod commands;
mod common;
mod fixtures;
mod real_model;
mod run;
mod serve;
#[cfg(unix)]
mod terminal;
