Run q3_k_run(Row row, uint index) {
    uint block = index / 8, part = index % 8;
    global const uint4 *body = row.bodies + 6 * block, *codes = body + 2 + part / 4 * 2;
    uint4 low = field(codes[0], part % 4 * 2, 2) | field(body[0], part, 1) << 2;
    uint4 high = field(codes[1], part % 4 * 2, 2) | field(body[1], part, 1) << 2;
    uint nibbles = row.rests[7 * block + part % 4] >> part / 4 * 4 & 0x0f0f;
    uint scales = nibbles | (row.rests[7 * block + 4 + part % 2] >> part / 2 * 2 & 0x0303) << 4;
    float2 steps = rest_float(row, 7 * block + 6) * ((float2)(scales & 255, scales >> 8) - 32);
    return scaled(low, high, steps, 4 * steps);
}
