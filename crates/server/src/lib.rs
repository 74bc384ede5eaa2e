//! HTTP over [`chaski_api::Service`]: one thread drives the engine, and a few others talk to clients.
//!
//! Internal to chaski: this API may change in any release.

mod access;
mod answer;
mod connections;
mod driver;
mod fetch;
mod intake;
mod media;
mod metrics;
mod openapi;
mod page;
mod render;
mod response;
mod routes;
mod server;
mod signals;
mod unread;
mod upload;

pub use access::Access;
pub use answer::arrival;
pub use fetch::Reach;
pub use server::{Options, Server};
