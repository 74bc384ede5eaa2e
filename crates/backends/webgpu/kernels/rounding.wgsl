// Correctly rounded arithmetic, which WGSL does not promise. The last bit decides the codes in a cache.

const F16_MAX = 65504.0;

// Two floats as the nearest f16, with ties to even. They saturate. `pack2x16float` may round otherwise, and may make zeros
// of subnormals, which scales often are.
fn pack_nearest(pair: vec2f) -> u32 {
    let sizes = min(abs(pair), vec2(F16_MAX));
    let bits = bitcast<vec2u>(sizes);
    let normal = ((bits + 0xfff + ((bits >> vec2(13u)) & vec2(1u))) >> vec2(13u)) - (112u << 10);
    let signs = (bitcast<vec2u>(pair) >> vec2(16u)) & vec2(0x8000u);
    let halves = signs | (select(normal, vec2u(round(sizes * 0x1p24)), sizes < vec2(0x1p-14)) & vec2(0x7fffu));
    return halves.x | (halves.y << 16);
}

// a / b, or zero if either is too small to matter. The remainder of an estimate is small, so it survives overflow.
fn quotient(a: f32, b: f32) -> f32 {
    if min(abs(a), abs(b)) < 0x1p-100 {
        return 0;
    }
    let bits = bitcast<vec3u>(vec3(a, b, a / b));
    let exponents = (bits >> vec3(23u)) & vec3(255u);
    let mantissas = (bits & vec3(0x7fffffu)) | vec3(0x800000u);
    let remainder = (mantissas.x << (exponents.x + 150 - exponents.y - exponents.z)) - mantissas.y * mantissas.z;
    let correction = round(f32(bitcast<i32>(remainder)) / f32(mantissas.y));
    return bitcast<f32>(bitcast<i32>(bits.z) + i32(correction));
}
