//! The arithmetic. Each kernel is written once, over [`Simd`](crate::simd::Simd).
//!
//! A result's bits must not depend on which tile, task or thread computed it. So vector lanes run across outputs, sums
//! go in one fixed order, and a sum is cut only at fixed places.

pub mod adapters;
pub mod attention;
pub mod conv;
pub mod copies;
pub mod delta;
pub mod experts;
mod floats;
pub mod linear;
pub mod math;
mod quantized;
pub mod rounded;
pub mod route;
pub mod rowwise;
mod scan;
pub mod stacks;

/// One input row's products with a panel.
type Products = [f32; crate::matrix::PANEL_ROWS];
