//! The WebGPU driver for [`chaski_gpu`]: natively through `wgpu`, on Vulkan, Metal or DX12. The kernels are in
//! `kernels/`, and a browser's own WebGPU runs the same ones.
//!
//! Internal to chaski: this API may change in any release.

mod bindings;
#[cfg(target_family = "wasm")]
mod browser;
#[cfg(not(target_family = "wasm"))]
mod native;
mod source;

#[cfg(target_family = "wasm")]
pub use browser::device;
#[cfg(not(target_family = "wasm"))]
pub use native::devices;
