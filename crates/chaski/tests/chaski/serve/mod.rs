//! `chaski serve`, as a process that is asked over HTTP. No test reads a clock: they wait for what `/metrics` shows.

mod access;
mod cache;
pub mod client;
mod connections;
mod constraints;
mod describing;
mod embeddings;
mod errors;
mod flags;
mod generating;
mod leaving;
mod life_cycle;
mod limits;
mod load;
mod logprobs;
mod mangled;
mod media;
mod openapi;
mod openvino;
mod process;
mod prompts;
pub mod requests;
mod rerank;
mod streams;
mod transcriptions;
