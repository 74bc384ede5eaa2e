Run q4_k_run(Row row, uint index) {
    uint part = index % 8;
    global const uint4 *body = row.bodies + 9 * (index / 8), *codes = body + 1 + part / 2 * 2;
    float2 levels = six_bit_levels(body, part);
    return scaled(field(codes[0], part % 2 * 4, 4), field(codes[1], part % 2 * 4, 4), levels.x, levels.y);
}
