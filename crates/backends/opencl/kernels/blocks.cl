// What dequantizers are made of. Each yields one run of a row.

typedef struct {
    global const uint4 *table, *bodies;
    global const ushort *rests;
} Row;

typedef struct {
    float16 low, high;
} Run;

// The offsets count from the end of the table.
Row row_at(global const uint4 *quads, uint bodies, uint rests) {
    return (Row){quads, quads + TABLE_QUADS + bodies, (global const ushort *)(quads + TABLE_QUADS + rests)};
}

float rest_float(Row row, uint index) {
    return vload_half(index, (global const half *)row.rests);
}

uint rest_byte(Row row, uint index) {
    return ((global const uchar *)row.rests)[index];
}

// Two of the rests' units of 16 bits.
uint rest_word(Row row, uint index) {
    return upsample(row.rests[index + 1], row.rests[index]);
}

uint body_word(Row row, uint index) {
    return ((global const uint *)row.bodies)[index];
}

uint4 bytes_of(uint word) {
    return convert_uint4(as_uchar4(word));
}

// A field of each of 16 bytes.
uint4 field(uint4 quad, uint shift, uint bits) {
    return quad >> shift & ((1u << bits) - 1) * 0x01010101u;
}

// Each of 16 bits, as the fifth bit of a byte.
uint4 fifth_bits(uint bits) {
    return ((uint4)bits >> (uint4)(0, 4, 8, 12) & 15u) * 0x02040810u & 0x10101010u;
}

// A run's step and offset, from the first quad of a block with 6-bit scales and minimums.
float2 six_bit_levels(global const uint4 *body, uint part) {
    uint4 bytes = *body >> part % 4 * 8 & 255u;
    uint2 integers = part < 4 ? bytes.yz & 63u : bytes.yz >> 6 << 4 | (uint2)(bytes.w & 15, bytes.w >> 4);
    return vload_half2(0, (global const half *)body) * convert_float2(integers);
}

// The values of two halves of 16 codes, each code in a byte.
Run scaled(uint4 low, uint4 high, float2 steps, float2 offsets) {
    return (Run){
        convert_float16(as_uchar16(low)) * steps.x - offsets.x,
        convert_float16(as_uchar16(high)) * steps.y - offsets.y,
    };
}

float run_dot(Run a, Run b) {
    float4 sums = a.low.s0123 * b.low.s0123 + a.low.s4567 * b.low.s4567 + a.low.s89ab * b.low.s89ab
        + a.low.scdef * b.low.scdef + a.high.s0123 * b.high.s0123 + a.high.s4567 * b.high.s4567
        + a.high.s89ab * b.high.s89ab + a.high.scdef * b.high.scdef;
    return sums.x + sums.y + sums.z + sums.w;
}
