// What dequantizers are made of. Each yields one run of a row.

@group(0) @binding(3) var<storage> quads: array<vec4u>;

// The quads at which a row's bodies and its rests start.
struct Row {
    bodies: u32,
    rests: u32,
}

alias Run = array<vec4f, 8>;

// The offsets count from the end of the table.
fn row_at(bodies: u32, rests: u32) -> Row {
    return Row(TABLE_QUADS + bodies, TABLE_QUADS + rests);
}

// The row's rests, in units of 16 bits.
fn rest(row: Row, index: u32) -> u32 {
    return (quads[row.rests + index / 8][index / 2 % 4] >> (index % 2 * 16)) & 0xffff;
}

// Scales are often subnormal in f16, and `unpack2x16float` may make those zero.
fn two_scales(word: u32) -> vec2f {
    let bits = vec2(word, word >> 16);
    let signs = select(vec2f(1), vec2f(-1), (bits & vec2(0x8000u)) != vec2u());
    return select(unpack2x16float(word), signs * vec2f(bits & vec2(0x3ffu)) / 16777216, (bits & vec2(0x7c00u)) == vec2u());
}

fn rest_float(row: Row, index: u32) -> f32 {
    return two_scales(rest(row, index)).x;
}

fn rest_byte(row: Row, index: u32) -> u32 {
    return bytes_of(rest(row, index / 2))[index % 2];
}

fn rest_word(row: Row, index: u32) -> u32 {
    return rest(row, index) | (rest(row, index + 1) << 16);
}

fn body_word(row: Row, index: u32) -> u32 {
    return quads[row.bodies + index / 4][index % 4];
}

fn bytes_of(word: u32) -> vec4u {
    return (vec4(word) >> vec4u(0, 8, 16, 24)) & vec4(255u);
}

// A field of each of 16 bytes.
fn field(quad: vec4u, shift: u32, bits: u32) -> vec4u {
    return (quad >> vec4(shift)) & vec4(((1u << bits) - 1) * 0x01010101);
}

// Each of 16 bits, as the fifth bit of a byte.
fn fifth_bits(bits: u32) -> vec4u {
    return (((vec4(bits) >> vec4u(0, 4, 8, 12)) & vec4(15u)) * 0x02040810) & vec4(0x10101010u);
}

// The two bytes of a quad that are for a run's two halves.
fn byte_pair(quad: u32, part: u32) -> vec2u {
    return (vec2(quads[quad][part / 2]) >> (vec2u(0, 8) + part % 2 * 16)) & vec2(255u);
}

// A run's step and offset, from the first quad of a block with 6-bit scales and minimums.
fn six_bit_levels(header: vec4u, part: u32) -> vec2f {
    let bytes = (header.yzw >> vec3(part % 4 * 8)) & vec3(255u);
    let later = ((bytes.xy >> vec2(6u)) << vec2(4u)) | vec2(bytes.z & 15, bytes.z >> 4);
    return two_scales(header.x) * vec2f(select(bytes.xy & vec2(63u), later, part >= 4));
}

fn levels(codes: u32, step: f32, offset: f32) -> vec4f {
    return vec4f(bytes_of(codes)) * step - offset;
}

// The values of two halves of 16 codes, each code in a byte.
fn scaled(low: vec4u, high: vec4u, step: vec2f, offset: vec2f) -> Run {
    return Run(
        levels(low.x, step.x, offset.x), levels(low.y, step.x, offset.x),
        levels(low.z, step.x, offset.x), levels(low.w, step.x, offset.x),
        levels(high.x, step.y, offset.y), levels(high.y, step.y, offset.y),
        levels(high.z, step.y, offset.y), levels(high.w, step.y, offset.y),
    );
}

fn run_dot(a: Run, b: Run) -> f32 {
    let sums = a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3] + a[4] * b[4] + a[5] * b[5] + a[6] * b[6] + a[7] * b[7];
    return dot(sums, vec4(1.0));
}
