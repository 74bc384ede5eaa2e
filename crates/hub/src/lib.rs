//! Finds, downloads and imports models. `docs/downloads.md` describes the names and the caches.
//!
//! Internal to chaski: this API may change in any release.

mod api;
pub mod convert;
mod disk;
mod download;
mod error;
mod folder;
mod http;
mod hub;
mod listing;
mod manage;
mod name;
mod partial;
mod pending;
mod pick;
mod refusal;
mod repo;
mod repo_cache;
mod settings;
mod store;
mod web;

pub use error::{Error, Result};
pub use hub::{Hub, Progress, Stage};
pub use manage::CachedModel;
pub use settings::Settings;
