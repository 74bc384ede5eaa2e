//! Runs a graph on a GPU. This crate lays out the memory and turns each step into [`Command`]s; a driver's crate brings
//! the kernels in its language, and a [`Queue`] that runs the commands.
//!
//! Internal to chaski: this API may change in any release.

mod backend;
mod bandwidth;
mod cache;
mod command;
mod device;
mod footprint;
mod kernel;
mod params;
mod placed;
mod placement;
mod pool;
mod readback;
mod record;
mod session;
mod tape;
mod weights;

pub use backend::{Options, load};
pub use bandwidth::copy_bandwidth;
pub use command::{Binding, BufferId, Command, Dispatch, MAX_INPUTS};
pub use device::{Device, Info, Kind, Queue, uses_subgroups};
pub use footprint::Footprint;
pub use kernel::{Kernel, Recipe};
pub use params::{Field, PARAM_WORDS};
pub use pool::Pools;
pub use session::SharedSession;
