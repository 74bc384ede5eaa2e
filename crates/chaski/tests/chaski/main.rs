//! chaski as its users meet it: the command, the server, the Rust API, and whole models against transformers.

mod adapters;
mod agents;
mod api;
mod api_media;
mod bad_input;
mod commands;
mod common;
mod drafts;
mod fixtures;
mod full_disk;
mod glue;
mod gpus;
#[cfg(target_os = "linux")]
mod mapped;
mod op_tests;
mod openvino;
mod prompt_cache;
mod real_model;
mod run;
mod run_media;
mod serve;
mod shell;
mod t5;
#[cfg(unix)]
mod terminal;
mod transcribe;
