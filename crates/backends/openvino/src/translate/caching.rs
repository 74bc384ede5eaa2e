//! Rounds keys and values as their [`CacheType`] says, and joins them with those in the planes.
//!
//! All of them are `[1, heads, rows, len]`. New rows are seen as they will be stored, so that it does not matter in which
//! step they came.

use chaski_graph::{Attention, CacheType};
use half::f16;

use super::{Context, Feed, Plane};
use crate::ir::{Kind, Port};
use crate::weights::Element;

const BLOCK_LEN: usize = 32;

/// The planes' rows, with the new `rows` in their places. Those of a quantized type are left [rotated](rotate).
pub fn in_planes(c: &Context, attention: &Attention, rows: Port, len: usize, cache_type: CacheType) -> Port {
    let (heads, reach) = (attention.kv_heads, attention.reach);
    // Hands back what is to be stored, and gives all that is stored with it.
    let exchange = |new, element, width| {
        let index = c.session.feeds.borrow().iter().filter(|(feed, _)| matches!(feed, Feed::Plane(_))).count();
        let stored = c.convert(c.feed(Feed::Plane(Plane { index, reach, element, heads, width })), Element::F32);
        c.result(c.convert(new, element));
        c.layer(Kind("ScatterUpdate", 3), "", &[stored, c.feed(Feed::Places(reach)), new, c.integers(&[2])])
    };
    if !cache_type.is_quantized() {
        let element = if cache_type == CacheType::F16 { Element::F16 } else { Element::F32 };
        return exchange(as_floats(c, rows, cache_type), element, len);
    }

    let blocks = len.div_ceil(BLOCK_LEN);
    let shaped = |x, width| c.reshape(x, &[1, heads, 0, width]);
    let margins = [[0; 4], [0, 0, 0, (blocks * BLOCK_LEN - len) as i32]].map(|margin| c.integers(&margin));
    let rotated = rotate(c, rows, heads, len, cache_type);
    let padded = c.layer(Kind("Pad", 1), r#"pad_mode="constant""#, &[rotated, margins[0], margins[1], c.scalar(0.0)]);
    let padded = shaped(padded, BLOCK_LEN);
    let (codes, scales) = if cache_type == CacheType::Q8_0 {
        let (codes, scales) = in_8_bits(c, padded);
        (shaped(exchange(shaped(codes, blocks * BLOCK_LEN), Element::I8, blocks * BLOCK_LEN), BLOCK_LEN), scales)
    } else {
        let ((codes, scales), half) = (in_4_bits(c, padded), BLOCK_LEN / 2);
        let bytes = c.add(c.slice(codes, 3, 0..half), c.scale(c.slice(codes, 3, half..BLOCK_LEN), 16.0));
        let bytes = shaped(exchange(shaped(bytes, blocks * half), Element::U8, blocks * half), half);
        let high = c.op("Floor", &[c.scale(bytes, 1.0 / 16.0)]);
        (c.subtract(c.concat(&[c.subtract(bytes, c.scale(high, 16.0)), high], 3), c.scalar(8.0)), scales)
    };
    let scales = exchange(shaped(as_floats(c, scales, CacheType::F16), blocks), Element::F16, blocks);
    c.slice(shaped(c.multiply(codes, shaped(scales, 1)), blocks * BLOCK_LEN), 3, 0..len)
}

/// `rows` as a type that is not quantized holds them.
pub fn as_floats(c: &Context, rows: Port, cache_type: CacheType) -> Port {
    if cache_type == CacheType::F32 {
        return rows;
    }
    let rows = c.clamp(rows, f16::MIN.into(), f16::MAX.into());
    if c.session.recipe.policy.float == Element::F16 {
        return rows;
    }
    // A plugin that computes in f32 drops conversions to f16. Veltkamp's splitting rounds off the same 13 bits.
    let spread = c.add(c.scale(rows, 8192.0), rows);
    c.subtract(spread, c.subtract(spread, rows))
}

/// [`CacheType::rotate`], operation for operation.
pub fn rotate(c: &Context, rows: Port, heads: usize, len: usize, cache_type: CacheType) -> Port {
    if !cache_type.is_quantized() {
        return rows;
    }
    let levels = len.trailing_zeros();
    let mixed = (0..levels).fold(rows, |rows, level| {
        let pairs = c.reshape(rows, &[0, 2, 1 << level]);
        let [a, b] = [0..1, 1..2].map(|side| c.slice(pairs, 1, side));
        c.concat(&[c.add(a, b), c.subtract(a, b)], 1)
    });
    c.reshape(c.scale(mixed, ((1usize << levels) as f32).sqrt().recip()), &[1, heads, 0, len])
}

/// Q8_0's codes and scales.
fn in_8_bits(c: &Context, blocks: Port) -> (Port, Port) {
    let largest = c.reduce("ReduceMax", c.op("Abs", &[blocks]), -1);
    // OpenVINO divides by multiplying, which may be a bit off. The exact remainder corrects that.
    let near = c.scale(largest, 1.0 / 127.0);
    let remainder = c.add(c.subtract(largest, c.scale(c.op("Abs", &[near]), 128.0)), near);
    let scales = c.add(near, c.scale(remainder, 1.0 / 127.0));
    let steps = c.multiply(blocks, inverse(c, scales));
    (c.layer(Kind("Round", 5), r#"mode="half_away_from_zero""#, &[steps]), scales)
}

/// Q4_0's.
fn in_4_bits(c: &Context, blocks: Port) -> (Port, Port) {
    let [min, max] = ["ReduceMin", "ReduceMax"].map(|name| c.reduce(name, blocks, -1));
    let scales = c.scale(c.op("Select", &[c.op("Greater", &[max, c.op("Abs", &[min])]), max, min]), -1.0 / 8.0);
    // Clamping in between also keeps the product from being fused with the sum, which would round otherwise.
    let steps = c.clamp(c.multiply(blocks, inverse(c, scales)), -8.0, 7.0);
    (c.op("Floor", &[c.add(steps, c.scalar(8.5))]), scales)
}

/// That of zero is zero.
fn inverse(c: &Context, x: Port) -> Port {
    c.op("Select", &[c.op("Equal", &[x, c.scalar(0.0)]), x, c.op("Power", &[x, c.scalar(-1.0)])])
}
