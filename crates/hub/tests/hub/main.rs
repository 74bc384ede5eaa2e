//! Tests of finding, downloading and importing models.

mod adapters;
mod cache;
mod convert;
mod embedders;
mod faults;
mod files;
mod imports;
mod interruptions;
mod mirrors;
mod names;
mod projectors;
mod protocol;
mod server;
mod urls;
mod world;
