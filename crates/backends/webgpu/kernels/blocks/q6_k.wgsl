fn q6_k_run(row: Row, index: u32) -> Run {
    let part = index % 8;
    let body = row.bodies + 13 * (index / 8);
    let nibbles = body + part / 4 * 4 + part % 2 * 2;
    let tops = body + 8 + part / 4 * 2;
    let low = field(quads[nibbles], part % 4 / 2 * 4, 4) | (field(quads[tops], part % 4 * 2, 2) << vec4(4u));
    let high = field(quads[nibbles + 1], part % 4 / 2 * 4, 4) | (field(quads[tops + 1], part % 4 * 2, 2) << vec4(4u));
    let step = rest_float(row, index / 8) * (vec2f(byte_pair(body + 12, part) ^ vec2(128u)) - 128);
    return scaled(low, high, step, 32 * step);
}
