const SIGN = 0x80000000u;

// Integers that sort as the floats do, with -0 as 0 and NaN lowest.
fn keys_of(bits: vec4u) -> vec4u {
    let keys = select(bits | vec4(SIGN), ~bits, bits > vec4(SIGN));
    return select(keys, vec4u(), (bits & vec4(~SIGN)) > vec4(0x7f800000u));
}
