//! Tests of finding, downloading and importing models.

mod adapters;
mod cache;
mod convert;
mod embedders;
mod faults;
mod imports;
mod mirrors;
mod names;
mod projectors;
mod server;
mod urls;
