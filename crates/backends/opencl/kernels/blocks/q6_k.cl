Run q6_k_run(Row row, uint index) {
    uint part = index % 8;
    global const uint4 *body = row.bodies + 13 * (index / 8);
    global const uint4 *nibbles = body + part / 4 * 4 + part % 2 * 2, *tops = body + 8 + part / 4 * 2;
    uint4 low = field(nibbles[0], part % 4 / 2 * 4, 4) | field(tops[0], part % 4 * 2, 2) << 4;
    uint4 high = field(nibbles[1], part % 4 / 2 * 4, 4) | field(tops[1], part % 4 * 2, 2) << 4;
    float2 steps = rest_float(row, index / 8) * convert_float2(((global const char2 *)(body + 12))[part]);
    return scaled(low, high, steps, 32 * steps);
}
