//! The OpenCL driver for [`chaski_gpu`]. The library is loaded at run time, and the kernels are in `kernels/`.
//!
//! Internal to chaski: this API may change in any release.

mod device;
mod error;
mod language;
mod programs;
mod queue;
mod session;
mod source;

pub use device::devices;
