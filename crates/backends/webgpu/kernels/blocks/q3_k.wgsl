fn q3_k_run(row: Row, index: u32) -> Run {
    let block = index / 8;
    let part = index % 8;
    let body = row.bodies + 6 * block;
    let codes = body + 2 + part / 4 * 2;
    let low = field(quads[codes], part % 4 * 2, 2) | (field(quads[body], part, 1) << vec4(2u));
    let high = field(quads[codes + 1], part % 4 * 2, 2) | (field(quads[body + 1], part, 1) << vec4(2u));
    let nibbles = (rest(row, 7 * block + part % 4) >> (part / 4 * 4)) & 0x0f0f;
    let scales = nibbles | (((rest(row, 7 * block + 4 + part % 2) >> (part / 2 * 2)) & 0x0303) << 4);
    let step = rest_float(row, 7 * block + 6) * (vec2f(vec2(scales & 255, scales >> 8)) - 32);
    return scaled(low, high, step, 4 * step);
}
