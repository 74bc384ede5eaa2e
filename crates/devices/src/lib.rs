//! Finds GPUs, takes the one that the user chooses, and decides what of a model goes on it.
//!
//! Internal to chaski: this API may change in any release.

mod choice;
mod drivers;
mod offload;
mod portion;

pub use chaski_gpu::{Info, Kind, Options, Pools, copy_bandwidth};
pub use choice::{Api, DeviceChoice, Layers, UnknownDevice};
pub use drivers::{Gpu, HAS_GPUS};
pub use offload::Offload;
pub use portion::{Demand, Portion};
