Run q5_k_run(Row row, uint index) {
    uint part = index % 8;
    global const uint4 *body = row.bodies + 11 * (index / 8), *codes = body + 3 + part / 2 * 2;
    uint4 low = field(codes[0], part % 2 * 4, 4) | field(body[1], part, 1) << 4;
    uint4 high = field(codes[1], part % 2 * 4, 4) | field(body[2], part, 1) << 4;
    float2 levels = six_bit_levels(body, part);
    return scaled(low, high, levels.x, levels.y);
}
