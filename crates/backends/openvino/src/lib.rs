//! Translates a whole graph into an OpenVINO model, has OpenVINO compile it, and runs it.
//!
//! A browser's build has only the choices, so that it can refuse them by name.
//!
//! Internal to chaski: this API may change in any release.

mod choices;
#[cfg(not(target_family = "wasm"))]
mod ir;
#[cfg(not(target_family = "wasm"))]
mod run;
#[cfg(not(target_family = "wasm"))]
mod runtime;
#[cfg(not(target_family = "wasm"))]
mod translate;
#[cfg(not(target_family = "wasm"))]
mod weights;

pub use choices::{Mode, Plugin, Requant, Settings, Target, ZeroPoints};
#[cfg(not(target_family = "wasm"))]
pub use {
    run::{Options, load},
    runtime::{Device, devices},
};
